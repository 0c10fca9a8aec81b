package joblist

import (
	"slices"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/messages"
)

// maxNeighbours bounds the jobs of a pipeline that are shown.
const maxNeighbours = 24

// A Link says that one job runs after another. Kind is the option that asked for it.
type Link struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
	Kind string `json:"kind"`
}

func linksOf(id uint64, spec *messages.JobSpec) (links []Link) {
	add := func(kind string, before ...uint64) {
		for _, from := range before {
			if from != 0 {
				links = append(links, Link{from, id, kind})
			}
		}
	}
	add("after", control.MustSucceed(spec)...)
	add("after-any", spec.AfterAny...)
	add("after-each", spec.AfterEach)
	return links
}

// Pipeline is the jobs that are linked to one, directly or through others.
type Pipeline struct {
	// IDs is in rising order. It has the job itself, and may name jobs that have been removed.
	IDs   []uint64
	Links []Link
	// Omitted counts the farther jobs that are left out.
	Omitted int
}

// Pipeline finds a job's neighbours, the nearest first.
func (x *Index) Pipeline(id uint64) (p Pipeline) {
	x.mu.Lock()
	defer x.mu.Unlock()
	touching := map[uint64][]Link{}
	for _, e := range x.update(false) {
		if e.brief == nil && e.id == id {
			e.brief = briefOf(x.Store.Job(id))
		}
		if e.brief != nil {
			for _, link := range e.brief.after {
				touching[link.From], touching[link.To] = append(touching[link.From], link), append(touching[link.To], link)
			}
		}
	}
	reached, seen := []uint64{id}, map[uint64]bool{id: true}
	for at := 0; at < len(reached); at++ {
		for _, link := range touching[reached[at]] {
			if other := link.From + link.To - reached[at]; !seen[other] {
				reached, seen[other] = append(reached, other), true
			}
		}
	}
	p.IDs = slices.Sorted(slices.Values(reached[:min(len(reached), maxNeighbours)]))
	p.Omitted = len(reached) - len(p.IDs)
	for _, to := range p.IDs {
		for _, link := range touching[to] {
			if link.To == to && slices.Contains(p.IDs, link.From) {
				p.Links = append(p.Links, link)
			}
		}
	}
	return p
}
