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

// faultsPerStorm is for a cluster with one driver.
const faultsPerStorm = 40

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "5") // storms mostly sleep; the command line is read later and wins
	harness.Main(m)
}

func TestNothingIsLostThroughFaults(t *testing.T) {
	runStorms(t, *faultCount, weather{setUp: startOneDriver, faults: everyFault, faultsPerStorm: faultsPerStorm, executorTimeout: "1s"})
}

func TestDriverRestartsAloneRunNoTaskTwice(t *testing.T) {
	runStorms(t, *faultCount/4, weather{setUp: startOneDriver, faults: driverFaults, faultsPerStorm: faultsPerStorm, executorTimeout: "60s", exactlyOnce: true})
}

func runStorms(t *testing.T, faults int, w weather) *tally {
	t.Parallel()
	totals := &tally{counts: map[string]int{}}
	t.Cleanup(func() {
		for _, name := range slices.Sorted(maps.Keys(totals.counts)) {
			t.Logf("%7d %s", totals.counts[name], name)
		}
	})
	for seed := *firstSeed; faults > 0; seed, faults = seed+1, faults-w.faultsPerStorm {
		count := min(faults, w.faultsPerStorm)
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := newStorm(t, seed, w, totals)
			s.rage(count)
			s.check()
		})
	}
	return totals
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
