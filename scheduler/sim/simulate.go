package sim

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster/scheduler"
)

// Result sums up one run of a workload.
type Result struct {
	Policy string `json:"policy"`
	Jobs   int    `json:"jobs"`
	// FailedJobs counts the jobs in which a task failed for good.
	FailedJobs int `json:"failed_jobs"`
	Attempts   int `json:"attempts"`
	// MeanSlowdown is the mean over jobs of the time taken over the ideal time.
	MeanSlowdown float64 `json:"mean_slowdown"`
	MeanJobMs    float64 `json:"mean_job_ms"`
	MaxJobMs     float64 `json:"max_job_ms"`
	// LocalShare is the share of attempts that ran on a preferred host, among
	// those of tasks that prefer any; 1 if there are none.
	LocalShare float64 `json:"local_share"`
	// Preemptions counts the attempts that were killed to make room, and WastedShare
	// is their share of the core time of all attempts.
	Preemptions int     `json:"preemptions"`
	WastedShare float64 `json:"wasted_share"`
}

// Simulate runs a workload through the core. The seed orders the offers and draws the errors.
func Simulate(w *Workload, policy scheduler.Policy, seed uint64) (Result, error) {
	return newSimulation(w, policy, seed).run()
}

// sparkRevive is the interval of Spark's offers of all executors, and of its search for stragglers.
const sparkRevive = time.Second

// policyConfig is a driver's settings, or Spark's at its best.
func policyConfig(policy scheduler.Policy, pools []scheduler.PoolConfig) scheduler.Config {
	cfg := scheduler.DefaultConfig()
	cfg.Policy, cfg.Pools = policy, pools
	if policy == scheduler.PolicySpark {
		cfg.Speculation.Quantile, cfg.Speculation.Multiplier = 0.9, 3
		cfg.Exclusion, cfg.CheckInterval = scheduler.ExclusionConfig{}, 0
	}
	return cfg
}

type simulation struct {
	w      *Workload
	spark  bool
	core   *scheduler.TaskScheduler
	out    scheduler.Decisions
	errors *rand.Rand
	events eventQueue
	now    time.Duration

	offers  []*scheduler.WorkerOffer // by host; nil while it is down
	outages []int                    // by host: faults in force
	joins   int
	running map[scheduler.AttemptID]runningAttempt
	stages  []*stage     // see newSetID
	failed  map[int]bool // by job
	active  int          // jobs

	result          Result
	preferring, hit int
	used, wasted    float64 // core seconds
	// observe, if set, sees the decisions of each step before they take effect.
	observe func()
}

type runningAttempt struct {
	host   int
	cpus   int
	since  time.Duration
	length time.Duration
	fate   fate
}

type fate uint8

const (
	succeeds fate = iota
	fails
	isKilled
	isPreempted
)

func newSimulation(w *Workload, policy scheduler.Policy, seed uint64) *simulation {
	s := &simulation{
		w: w, spark: policy == scheduler.PolicySpark, errors: rand.New(rand.NewPCG(seed, 1)),
		offers: make([]*scheduler.WorkerOffer, len(w.hosts)), outages: make([]int, len(w.hosts)),
		running: map[scheduler.AttemptID]runningAttempt{}, failed: map[int]bool{},
		result: Result{Policy: policy.String()},
	}
	pools, named := slices.Clone(w.pools), map[string]bool{"": true}
	for _, p := range pools {
		named[p.Name] = true
	}
	for i, h := range w.hosts {
		s.outages[i] = 1
		s.events.plan(0, hostComesUp, w.byName[h.Name])
	}
	for _, f := range w.faults {
		s.events.plan(f.At.duration(), hostGoesDown, w.byName[f.Host])
		s.events.plan((f.At + f.Down).duration(), hostComesUp, w.byName[f.Host])
	}
	for i, j := range w.jobs {
		s.events.plan(j.At.duration(), jobArrives, i)
		for _, name := range []string{j.Pool, scheduler.DefaultPool} {
			if !named[name] { // Spark would make it FIFO
				named[name] = true
				pools = append(pools, scheduler.PoolConfig{Name: name, Mode: scheduler.FAIR, Weight: 1})
			}
		}
	}
	cfg := policyConfig(policy, pools)
	cfg.Seed = seed
	s.core = scheduler.New(cfg)
	return s
}

func (s *simulation) run() (Result, error) {
	const endOfTime = 2 * maxMillis * time.Millisecond
	var lastEvent time.Duration
	for s.result.Jobs < len(s.w.jobs) {
		s.out.Reset()
		wake := s.nextWake()
		if s.events.Len() > 0 && s.events.events[0].at <= wake {
			e := s.events.next()
			s.now, lastEvent = e.at, e.at
			if err := s.handle(e); err != nil {
				return Result{}, err
			}
		} else {
			s.now = wake
			s.core.Tick(s.now, &s.out)
			s.offer(everyHost)
		}
		// With nothing running or to come, only a wait can end, and none is so long.
		if s.events.Len() == 0 && s.now-lastEvent > longestAttempt.duration() {
			return Result{}, fmt.Errorf("under policy %s, %d jobs never end", s.result.Policy, s.active)
		}
		if s.now > endOfTime {
			return Result{}, errors.New("the workload runs for over 250 years; shorten it")
		}
		s.carryOut()
	}
	r := s.result
	r.MeanSlowdown /= float64(r.Jobs)
	r.MeanJobMs, r.MaxJobMs = math.Round(r.MeanJobMs/float64(r.Jobs)), math.Round(r.MaxJobMs)
	if r.LocalShare = 1; s.preferring > 0 {
		r.LocalShare = float64(s.hit) / float64(s.preferring)
	}
	if s.wasted > 0 {
		r.WastedShare = s.wasted / s.used
	}
	return r, nil
}

func (s *simulation) nextWake() time.Duration {
	if s.spark && s.active > 0 {
		return s.now.Truncate(sparkRevive) + sparkRevive
	}
	if at, ok := s.core.NextWake(); ok && !s.spark {
		return max(at, s.now)
	}
	return math.MaxInt64
}

const everyHost = -1

// offer runs a round. Spark offers the host that an event concerns; a driver lets the core choose.
func (s *simulation) offer(host int) {
	switch {
	case !s.spark:
		s.core.Tick(s.now, &s.out)
		offers, all := s.core.MakeOffers(s.now)
		s.core.ResourceOffers(s.now, offers, all, &s.out)
	case host == everyHost:
		up := slices.DeleteFunc(slices.Clone(s.offers), func(o *scheduler.WorkerOffer) bool { return o == nil })
		s.core.ResourceOffers(s.now, up, true, &s.out)
	default:
		s.core.ResourceOffers(s.now, s.offers[host:host+1], false, &s.out)
	}
}

func (s *simulation) handle(e event) error {
	var err error
	switch e.kind {
	case attemptEnds:
		return s.endAttempt(scheduler.AttemptID(e.subject))
	case jobArrives:
		err = s.submit(e.subject)
	case hostGoesDown:
		s.takeDown(e.subject)
		_, err = s.advanceGraphs(0)
	case hostComesUp:
		err = s.bringUp(e.subject)
	}
	if s.active > 0 {
		s.offer(everyHost)
	}
	return err
}

func (s *simulation) submit(index int) error {
	j := &s.w.jobs[index]
	if s.active++; j.graph {
		return s.submitGraph(index)
	}
	all := make([]int, len(j.Tasks))
	for i := range all {
		all[i] = i
	}
	return s.core.SubmitTasks(s.now, s.setOf(j, scheduler.SetID(index), all), &s.out)
}

// setOf returns a set with some of a job's tasks.
func (s *simulation) setOf(j *job, id scheduler.SetID, tasks []int) scheduler.TaskSet {
	return scheduler.TaskSet{
		ID: id, Pool: j.Pool, Priority: j.Priority, Tasks: len(tasks), Prefer: j.preferences(tasks),
		Request: scheduler.Request{CPUs: j.cpus()}, MaxAttempts: orDefault(j.Attempts, defaultAttempts),
		Gang: j.Gang, Speculate: j.Speculate || s.spark, User: j.User, Preemptible: j.Preemptible,
	}
}

func (s *simulation) bringUp(index int) (err error) {
	if s.outages[index]--; s.outages[index] > 0 {
		return nil
	}
	h := &s.w.hosts[index]
	s.joins++
	s.offers[index], err = s.core.AddExecutor(s.now, scheduler.Executor{
		ID: scheduler.ExecutorID(index), Name: fmt.Sprint("e", s.joins), Host: h.Name, Rack: h.Rack,
		Capacity: scheduler.Capacity{Cores: h.CPUs},
	}, &s.out)
	return err
}

func (s *simulation) takeDown(index int) {
	s.outages[index]++
	s.offers[index] = nil
	s.core.ExecutorLost(s.now, scheduler.ExecutorID(index), scheduler.LossCrashed, &s.out)
	for _, id := range slices.Sorted(maps.Keys(s.running)) { // a sum of floats depends on its order
		if s.running[id].host == index {
			s.remove(id)
		}
	}
}

// remove ends an attempt and counts its core time.
func (s *simulation) remove(id scheduler.AttemptID) {
	a := s.running[id]
	delete(s.running, id)
	coreTime := float64(a.cpus) * (s.now - a.since).Seconds()
	if s.used += coreTime; a.fate == isPreempted {
		s.wasted += coreTime
	}
}

func (s *simulation) endAttempt(id scheduler.AttemptID) error {
	a, ok := s.running[id]
	if !ok {
		return nil
	}
	s.remove(id)
	switch a.fate {
	case succeeds:
		s.core.Finish(s.now, id, a.length, &s.out)
	case fails:
		s.core.Fail(s.now, id, scheduler.FailError, &s.out)
	case isKilled, isPreempted:
		s.core.Fail(s.now, id, scheduler.FailKilled, &s.out)
	}
	started, err := s.advanceGraphs(a.length)
	if started { // Spark offers all hosts to a new stage
		a.host = everyHost
	}
	s.offer(a.host)
	return err
}

// carryOut does what the core decided.
func (s *simulation) carryOut() {
	if s.observe != nil {
		s.observe()
	}
	for _, l := range s.out.Launches {
		s.start(l)
	}
	for _, k := range s.out.Kills {
		if a, ok := s.running[k.ID]; ok {
			if a.fate = isKilled; k.Preempted {
				a.fate = isPreempted
				s.result.Preemptions++
			}
			s.running[k.ID] = a
			s.events.plan(s.now, attemptEnds, int(k.ID))
		}
	}
	for _, end := range s.out.Ended {
		if end.Cause != scheduler.CauseSucceeded {
			job, _ := s.locate(end.Set, end.Index)
			s.failed[job] = true
		}
	}
	for _, id := range s.out.Completed {
		job, ends := s.endsJob(id)
		if !ends {
			continue
		}
		j, r := &s.w.jobs[job], &s.result
		taken := float64(s.now-j.At.duration()) / float64(time.Millisecond)
		s.active--
		r.Jobs, r.FailedJobs = r.Jobs+1, len(s.failed)
		r.MeanSlowdown += taken / float64(s.w.ideal(j))
		r.MeanJobMs += taken
		r.MaxJobMs = max(r.MaxJobMs, taken)
	}
}

func (s *simulation) start(l scheduler.TaskDescription) {
	job, index := s.locate(l.Set, l.Index)
	t, h := &s.w.jobs[job].Tasks[index], &s.w.hosts[l.Executor]
	length, local := s.w.length(t, h)
	a := runningAttempt{host: int(l.Executor), cpus: s.w.jobs[job].cpus(), since: s.now, length: length.duration()}
	if s.errors.Float64() < h.ErrorRate {
		a.fate, a.length = fails, time.Duration(s.errors.Float64()*float64(a.length))
	}
	s.running[l.ID] = a
	s.events.plan(s.now+a.length, attemptEnds, int(l.ID))
	s.result.Attempts++
	if len(t.Prefer) > 0 {
		s.preferring++
	}
	if local {
		s.hit++
	}
}
