package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

const (
	executorCount = 3
	// maxOverlap is how many faults may last at once.
	maxOverlap = 3
	// maxGap bounds the time between two faults.
	maxGap = 300 * time.Millisecond
	// maxOutage is well past the executor timeout, so that some outages end before it and some after.
	maxOutage = 1800 * time.Millisecond
)

// weather says which faults a storm has and what must hold despite them.
type weather struct {
	setUp  func(s *storm, shell *harness.Shell, seed uint64)
	faults []fault
	// faultsPerStorm is how many faults one cluster takes before its jobs are checked.
	faultsPerStorm  int
	executorTimeout string
	exactlyOnce     bool
}

// storm is one cluster with its jobs. The seed fixes the faults, their victims and their pace.
type storm struct {
	*harness.Cluster
	weather
	totals *tally
	// random chooses faults; details chooses what depends on how far the jobs have come.
	random, details *rand.Rand

	disk      *harness.Disk
	executors []*executor
	// clientsDial is the clients' --driver. With one driver it is the address of front, and otherwise drivers is set.
	clientsDial string
	front       *harness.Proxy
	drivers     *drivers
	jobs        []*job
	helm        *helm

	now     time.Duration
	outages []outage
	story   []string
}

// outage is a fault that has not healed. No other fault touches its victims meanwhile.
type outage struct {
	victims []string
	until   time.Duration
	heal    func()
}

type executor struct {
	*harness.Process
	args []string
	// out carries the connections that it dials, and in what the driver sends. They are one proxy if it is not dialled.
	out, in *harness.Proxy
}

func newStorm(t *testing.T, seed uint64, w weather, totals *tally) *storm {
	shell := harness.NewShell(t)
	s := &storm{weather: w, totals: totals, random: rand.New(rand.NewPCG(seed, 0)), details: rand.New(rand.NewPCG(seed, 1))}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the faults were:\n" + strings.Join(s.story, "\n"))
		}
	})
	shell.Write("task", taskScript)
	w.setUp(s, shell, seed)
	s.helm = startHelm(s)
	return s
}

// startOneDriver sets a storm up with a small disk, and a proxy on every connection.
func startOneDriver(s *storm, shell *harness.Shell, seed uint64) {
	s.disk = shell.NewDisk("48m")
	s.Cluster = shell.StartCluster(filepath.Join(s.disk.Dir, "state"), "--executor-timeout", s.executorTimeout, "--abandon-after", "3s")
	s.front = harness.NewProxy(s.T, s.Address)
	s.clientsDial = s.front.Address
	for i := range executorCount {
		out := harness.NewProxy(s.T, s.Address)
		e := newExecutor(s.T, fmt.Sprint("host", i), out.Address, (uint64(i)+seed)%2 == 0)
		e.out, e.in, e.Process = out, cmp.Or(e.in, out), s.Start(e.args...)
		s.executors = append(s.executors, e)
	}
}

// newExecutor prepares an executor. One that is not dialled advertises a closed port, and so has only its own connection.
func newExecutor(t testing.TB, host, driver string, dialled bool) *executor {
	e := new(executor)
	listen, advertise := harness.FreeAddress(t), harness.FreeAddress(t)
	if dialled {
		e.in = harness.NewProxy(t, listen)
		advertise = e.in.Address
	}
	e.args = []string{"executor", "--host", host, "--cpus", "2", "--driver", driver, "--listen", listen, "--advertise", advertise}
	return e
}

// rage injects so many faults while it keeps the cluster busy, and then heals them all.
func (s *storm) rage(count int) {
	var deck []fault
	for count > 0 {
		if len(s.outages) == 0 && s.random.IntN(4) > 0 || s.random.IntN(4) == 0 {
			s.lull()
		}
		s.keepBusy()
		s.pass(time.Duration(s.random.Int64N(int64(maxGap))))
		if len(deck) == 0 {
			deck = slices.Clone(s.faults)
			s.random.Shuffle(len(deck), func(i, k int) { deck[i], deck[k] = deck[k], deck[i] })
		}
		if at := slices.IndexFunc(deck, s.inject); at >= 0 {
			deck, count = slices.Delete(deck, at, at+1), count-1
		}
	}
	s.lull()
}

// lull heals all faults and waits until tasks start again, so that the next fault finds work under way.
func (s *storm) lull() {
	for len(s.outages) > 0 {
		s.pass(maxGap / 4)
	}
	before := len(s.Read("starts"))
	harness.Eventually(s.T, "tasks start again", func() bool {
		s.superviseExecutors()
		s.keepBusy()
		return len(s.Read("starts")) >= before+2*executorCount
	})
}

func (s *storm) suffers(victim string) bool {
	return slices.ContainsFunc(s.outages, func(o outage) bool { return slices.Contains(o.victims, victim) })
}

// inject starts a fault, unless its victims are taken.
func (s *storm) inject(f fault) bool {
	chosen := s.random.IntN(executorCount)
	victims := slices.Clone(f.victims)
	if at := slices.Index(victims, anExecutor); at >= 0 {
		victims[at] = executorName(chosen)
	}
	if len(s.outages) == maxOverlap || slices.ContainsFunc(victims, s.suffers) {
		return false
	}
	// Squaring favours short outages, which leave the cluster time to work.
	share := s.random.Float64()
	length := time.Duration(share * share * float64(maxOutage))
	s.story = append(s.story, fmt.Sprintf("%s %s %v for %v", time.Now().Format(time.TimeOnly+".000"), f.name, victims, length.Round(time.Millisecond)))
	s.totals.add("faults", 1)
	s.totals.add("faults: "+f.name, 1)
	s.outages = append(s.outages, outage{victims: victims, until: s.now + length, heal: f.start(s, s.executors[chosen])})
	return true
}

func executorName(i int) string { return fmt.Sprint("executor", i) }

// pass lets time go by, healing each outage when it is due.
func (s *storm) pass(span time.Duration) {
	end := s.now + span
	slices.SortStableFunc(s.outages, func(a, b outage) int { return int(a.until - b.until) })
	for len(s.outages) > 0 && s.outages[0].until <= end {
		time.Sleep(s.outages[0].until - s.now)
		s.outages[0].heal()
		s.now, s.outages = s.outages[0].until, s.outages[1:]
	}
	time.Sleep(end - s.now)
	s.now = end
	if !s.suffers(theDriver) && s.Driver.Ended() {
		s.T.Fatalf("the driver ended by itself: %s", s.Driver.Stderr())
	}
	s.superviseExecutors()
}

// superviseExecutors fails the test if an executor has given up.
func (s *storm) superviseExecutors() {
	for i, e := range s.executors {
		if !s.suffers(executorName(i)) && e.Ended() {
			s.T.Fatalf("executor %d ended by itself: %s", i, e.Stderr())
		}
	}
}
