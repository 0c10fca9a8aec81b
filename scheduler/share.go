package scheduler

import (
	"cmp"
	"math"
	"slices"
)

// entitlement is what a Schedulable brings to the sharing out of cores.
type entitlement struct {
	weight, minShare, demand float64
}

func (m *TaskSetManager) entitlement() entitlement {
	tasks := m.occupying()
	if m.live && !m.dry && m.runnable() {
		tasks += m.queued + m.waiting
		if m.spec.MaxRunning > 0 {
			tasks = min(tasks, max(m.spec.MaxRunning-m.vacated, 0))
		}
		tasks = min(tasks, m.alternatives().slots)
	}
	return entitlement{weight: 1, demand: float64(tasks) * float64(m.need.cpus)}
}

func (p *Pool) entitlement() entitlement {
	e := entitlement{weight: float64(p.config.Weight), minShare: float64(p.config.MinShare)}
	for _, m := range p.members {
		e.demand += m.entitlement().demand
	}
	return e
}

// shareOut divides cores as the fair order does in the long run: minimum shares
// first, then in proportion to weight, and to none more than it wants.
func shareOut[T Schedulable](cores float64, among []T) []float64 {
	claims := make([]entitlement, len(among))
	var highest float64
	for i, member := range among {
		claims[i] = member.entitlement()
		highest = max(highest, claims[i].demand)
	}
	// Below level 1 the minimum shares fill, and above it the weights count.
	shares := make([]float64, len(among))
	fill := func(level float64) (total float64) {
		for i, c := range claims {
			shares[i] = min(c.demand, max(c.minShare*min(level, 1), c.weight*(level-1)))
			total += shares[i]
		}
		return total
	}
	low, high := 0.0, highest+1
	for range 64 {
		if middle := (low + high) / 2; fill(middle) > cores {
			high = middle
		} else {
			low = middle
		}
	}
	fill(high)
	return shares
}

// dueShares returns the cores that each set is entitled to.
func (s *TaskScheduler) dueShares() map[*TaskSetManager]float64 {
	due := map[*TaskSetManager]float64{}
	for i, cores := range shareOut(float64(s.cluster.cores), s.pools.sorted) {
		p := s.pools.sorted[i]
		sets := slices.SortedFunc(slices.Values(p.members), func(a, b *TaskSetManager) int {
			if p.config.Mode == FIFO {
				return byRank(a, b)
			}
			return cmp.Compare(b.spec.Priority, a.spec.Priority)
		})
		for len(sets) > 0 {
			peers := 1
			for p.config.Mode == FAIR && peers < len(sets) && sets[peers].spec.Priority == sets[0].spec.Priority {
				peers++
			}
			for j, share := range shareOut(max(cores, 0), sets[:peers]) {
				due[sets[j]] = share
				cores -= share
			}
			sets = sets[peers:]
		}
	}
	return due
}

// shareSlack absorbs the rounding in shares.
const shareSlack = 1e-6

func roundShare(cores float64) float64 { return math.Round(cores*1000) / 1000 }
