package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/stats"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/messages"
)

const (
	executorsPerPage = 60
	// recentLoss is how long the overview tells of a lost executor while others work. On a cluster of short-lived hosts, none comes back.
	recentLoss = time.Hour
)

func executorStates() []string {
	return []string{"active", "joining", "draining", "sick", "excluded", "unreachable", stats.StateLost}
}

// fleet is a page of executors, with sums over them all.
type fleet struct {
	States map[string]int `json:"states"`
	Racks  []rack         `json:"racks"`
	// Total counts the executors that match, on all pages.
	Total     int                       `json:"total"`
	PerPage   int                       `json:"per_page"`
	Executors []messages.ExecutorStatus `json:"executors"`
}

type rack struct {
	Name      string `json:"name"`
	Executors int    `json:"executors"`
	// Troubled counts those that are sick, excluded, unreachable or lost.
	Troubled int   `json:"troubled"`
	CPUs     int64 `json:"cpus"`
	CPUsUsed int64 `json:"cpus_used"`
}

// allExecutors lists the members, and then the executors that were lost.
func (s *Server) allExecutors(ctx context.Context) ([]messages.ExecutorStatus, error) {
	return service.Ask(ctx, s.Service, func(c *control.Control) []messages.ExecutorStatus { return append(c.Executors(), c.Lost()...) })
}

func (s *Server) fleet(r *http.Request) (*fleet, error) {
	all, err := s.allExecutors(r.Context())
	if err != nil {
		return nil, err
	}
	q := queryOf(r)
	page := pageOfFleet(all, q)
	return page, q.err
}

// trouble is the executors that are out, or that some job avoids for a fault.
type trouble struct {
	Count int `json:"count"`
	// Executors has the first few.
	Executors []messages.ExecutorStatus `json:"executors"`
}

func (s *Server) trouble(ctx context.Context) (trouble, error) {
	const listed = 4
	all, err := s.allExecutors(ctx)
	anyLeft := len(all) > 0 && all[0].Lost == nil
	all = slices.DeleteFunc(all, func(e messages.ExecutorStatus) bool {
		return !isOut(&e) && len(e.Faults) == 0 || anyLeft && e.Lost != nil && time.Since(*e.Lost) > recentLoss
	})
	return trouble{len(all), list(all[:min(len(all), listed)])}, err
}

func pageOfFleet(all []messages.ExecutorStatus, q *query) *fleet {
	state, order, offset := q.choice("state", executorStates()...), q.choice("order", digest.ByHost, digest.ByFailures, digest.BySlowness), int(q.count("offset"))
	slices.SortStableFunc(all, func(a, b messages.ExecutorStatus) int {
		return cmp.Or(cmp.Compare(a.Rack, b.Rack), cmp.Compare(a.Host, b.Host))
	})
	f := &fleet{States: map[string]int{}, Racks: []rack{}, PerPage: executorsPerPage}
	for i := range all {
		f.count(&all[i])
	}
	matching := slices.DeleteFunc(all, func(e messages.ExecutorStatus) bool {
		return state != "" && e.State != state || q.Has("rack") && e.Rack != q.Get("rack") || q.Has("host") && e.Host != q.Get("host") ||
			!digest.Matches(q.Get("match"), e.ID, e.Host, e.Rack)
	})
	switch order {
	case digest.ByFailures:
		slices.SortStableFunc(matching, func(a, b messages.ExecutorStatus) int { return cmp.Compare(b.Failed, a.Failed) })
	case digest.BySlowness:
		slices.SortStableFunc(matching, func(a, b messages.ExecutorStatus) int { return cmp.Compare(a.Speed, b.Speed) })
	}
	f.Total, f.Executors = len(matching), list(matching[min(offset, len(matching)):min(offset+executorsPerPage, len(matching))])
	return f
}

func isOut(e *messages.ExecutorStatus) bool {
	return e.State == "sick" || e.State == "excluded" || e.State == "unreachable" || e.State == stats.StateLost
}

// count takes the executors in the order of their racks.
func (f *fleet) count(e *messages.ExecutorStatus) {
	f.States[e.State]++
	if len(f.Racks) == 0 || f.Racks[len(f.Racks)-1].Name != e.Rack {
		f.Racks = append(f.Racks, rack{Name: e.Rack})
	}
	r := &f.Racks[len(f.Racks)-1]
	if isOut(e) {
		r.Troubled++
	}
	if r.Executors++; e.State != stats.StateLost {
		r.CPUs, r.CPUsUsed = r.CPUs+int64(e.CPUs), r.CPUsUsed+int64(e.CPUsUsed)
	}
}
