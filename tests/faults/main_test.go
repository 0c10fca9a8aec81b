// Package faults runs jobs on real processes while it kills, pauses and partitions them and harms
// their disk. What ran is read from ledgers that the tasks write themselves.
package faults

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/muster/muster/tests/harness"
)

var (
	faultCount = flag.Int("faults", 2*faultsPerStorm, "how many faults of every kind to inject in all; a quarter as many restarts are added")
	firstSeed  = flag.Uint64("seed", 1, "the seed of the first storm; the others count on from it")
)

// faultsPerStorm is how many faults one cluster takes before its jobs are checked.
const faultsPerStorm = 40

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // storms mostly sleep; the command line is read later and wins
	harness.Main(m)
}

func TestNothingIsLostThroughFaults(t *testing.T) {
	runStorms(t, *faultCount, weather{faults: everyFault, executorTimeout: "1s"})
}

func TestDriverRestartsAloneRunNoTaskTwice(t *testing.T) {
	runStorms(t, *faultCount/4, weather{faults: driverFaults, executorTimeout: "60s", exactlyOnce: true})
}

func runStorms(t *testing.T, faults int, w weather) {
	t.Parallel()
	totals := &tally{counts: map[string]int{}}
	t.Cleanup(func() {
		for _, name := range slices.Sorted(maps.Keys(totals.counts)) {
			t.Logf("%7d %s", totals.counts[name], name)
		}
	})
	for seed := *firstSeed; faults > 0; seed, faults = seed+1, faults-faultsPerStorm {
		count := min(faults, faultsPerStorm)
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := newStorm(t, seed, w, totals)
			s.rage(count)
			s.check()
		})
	}
}

// tally counts what the storms of one test did and found.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[name] += n
}
