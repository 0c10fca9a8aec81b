package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// seatable tries every way to give each member one of its hosts.
func seatable(members [][]Location, free map[string]int) bool {
	if len(members) == 0 {
		return true
	}
	for host := range free {
		if free[host] > 0 && (len(members[0]) == 0 || slices.Contains(members[0], Location{Host: host})) {
			free[host]--
			found := seatable(members[1:], free)
			if free[host]++; found {
				return true
			}
		}
	}
	return false
}

func TestGangStartsWheneverItsRequiredHostsCanHoldIt(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		free := map[string]int{"h0": 2, "h1": 2, "h2": 2}
		members := make([][]Location, 4+random.IntN(3))
		for i := range members {
			for _, host := range random.Perm(3)[:random.IntN(3)] {
				members[i] = append(members[i], Location{Host: fmt.Sprint("h", host)})
			}
		}
		h := newHarness(t).cluster(3, 2)
		launches := h.submit(TaskSet{ID: 1, Tasks: len(members), Gang: true, Require: true, Prefer: members}, forever)
		if !seatable(members, free) {
			is(t, fmt.Sprint("launches of ", members), len(launches), 0)
			is(t, "launches of another set", len(h.submit(TaskSet{ID: 2, Tasks: 9}, forever)), 6)
			continue
		}
		is(t, fmt.Sprint("launches of ", members), len(launches), len(members))
		for i, l := range launches {
			host := h.hosts[l.Executor]
			if free[host]--; l.Index != i || free[host] < 0 || len(members[i]) > 0 && !slices.Contains(members[i], Location{Host: host}) {
				t.Fatalf("%v: launch %d is task %d on %s", members, i, l.Index, host)
			}
		}
	}
}
