package faults

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

var takeoverCount = flag.Int("takeovers", takeoversPerDeck, "at least how many takeovers each test of standbys is to see")

const (
	takeovers = "takeovers"
	// takeoversPerDeck is how many of them standbyFaults causes.
	takeoversPerDeck = 9
)

func driversFault(name string, start func(*drivers) (heal func())) fault {
	return fault{name, []string{theDriver}, func(s *storm, _ *executor) func() {
		heal := start(s.drivers)
		return func() {
			heal()
			s.drivers.restore()
		}
	}}
}

var standbyFaults = []fault{
	driversFault("kill -9 of the leader", func(d *drivers) func() {
		d.leader.Kill()
		return func() {}
	}),
	driversFault("SIGTERM of the leader", func(d *drivers) func() {
		terminateDriver(d.storm, nil)
		return func() {}
	}),
	driversFault("SIGSTOP of the leader", func(d *drivers) func() { return pause(d.Driver) }),
	driversFault("SIGSTOP of the leader, then kill -9", func(d *drivers) func() {
		pause(d.Driver)
		return d.Driver.Kill
	}),
	driversFault("partition of the leader", func(d *drivers) func() { return partition(d.storm, d.leader.front) }),
	driversFault("partition of the leader, and kill -9", killBehindPartition),
	driversFault("kill -9 of the leader while a standby is paused", func(d *drivers) func() {
		resume := pause(d.standbys()[0].Process)
		d.leader.Kill()
		return resume
	}),
	driversFault("kill -9 of the leader, and of a standby as it takes over", killTwo),
	driversFault("locks that do not exclude, beside a live leader", func(d *drivers) func() {
		intruder := d.intrude()
		return func() { d.expectRefusal(intruder) }
	}),
	driversFault("locks that do not exclude, and kill -9 of the leader", func(d *drivers) func() {
		intruder := d.intrude()
		d.leader.Kill()
		return func() { d.expectRefusal(intruder) }
	}),
	driversFault("locks that do not exclude, and SIGSTOP of the leader past its lease", outlastLease),
}

func TestTakeoversAloneRunNoTaskTwice(t *testing.T) {
	runTakeovers(t, weather{faults: standbyFaults, executorTimeout: "60s", exactlyOnce: true})
}

func TestNothingIsLostThroughTakeoversWhileMembersFailToo(t *testing.T) {
	runTakeovers(t, weather{faults: slices.Concat(standbyFaults, memberFaults), executorTimeout: "2s"})
}

func runTakeovers(t *testing.T, w weather) {
	w.setUp, w.faultsPerStorm = startWithStandbys, len(w.faults)
	storms := (*takeoverCount + takeoversPerDeck - 1) / takeoversPerDeck
	totals := runStorms(t, storms*len(w.faults), w)
	t.Cleanup(func() {
		if seen := totals.counts[takeovers]; seen > 0 && seen < *takeoverCount && !t.Failed() {
			t.Errorf("there were only %d takeovers", seen)
		}
	})
}

// killBehindPartition is a host that dies: members hear nothing of it until the takeover is over.
func killBehindPartition(d *drivers) func() {
	front := d.leader.front
	front.Set(harness.HoldRequests | harness.HoldReplies)
	d.leader.Kill()
	return func() {
		d.awaitSuccessor()
		front.Set(harness.Refuse)
		front.Set(0)
	}
}

// killTwo has the second victim get the lock, since the other standby is paused meanwhile.
func killTwo(d *drivers) func() {
	victim, last := d.standbys()[0], d.standbys()[1]
	resume := pause(last.Process)
	d.leader.Kill()
	time.Sleep(time.Duration(600+d.details.IntN(300)) * time.Millisecond) // around the time at which it starts to write
	resume()
	time.Sleep(time.Duration(d.details.IntN(200)) * time.Millisecond)
	victim.Kill()
	return func() {}
}

// intrude replaces a standby with one whose locks keep nobody out.
func (d *drivers) intrude() *driverHost {
	h := d.standbys()[0]
	h.Kill()
	d.start(h, true)
	return h
}

func (d *drivers) expectRefusal(h *driverHost) {
	if result := h.Wait(); result.Exit != 255 || !strings.Contains(result.Stderr, "on host head") || !strings.Contains(result.Stderr, "locks do not reach") {
		d.T.Errorf("%s, with a lock that another driver had too, ended with %+v", h.name, result)
	}
}

// outlastLease is the one case in which two drivers run at once. The first wakes amid its work, and must not write.
func outlastLease(d *drivers) func() {
	first, other := d.Driver, d.standbys()[1]
	wake := pause(first)
	d.intrude()
	return func() {
		d.awaitSuccessor()
		wake()
		if result := first.Wait(); result.Exit != 255 || !strings.Contains(result.Stderr, "another driver has taken over") {
			d.T.Errorf("the leader that was replaced ended with %+v", result)
		}
		// The last standby now gets the first leader's lock, and must not trust it.
		d.expectRefusal(other)
		terminateDriver(d.storm, nil)
	}
}
