package control

import (
	"math"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// phase is where a job stands. A run moves down this list and may skip steps.
type phase uint8

const (
	// blocked waits for the job that must succeed first.
	blocked phase = iota
	// recovering adopts attempts but launches none, until the executors of the last driver are back.
	recovering
	running
	// halting has met a halt rule. It launches no more, and ends when its running attempts have.
	halting
	// stopping has killed its attempts, and waits a moment for what they have printed.
	stopping
	// ending has handed its end to the journal, which has not synced it yet.
	ending
	// ended has its end on disk.
	ended

	// An ended job is not kept in memory. When a request or another job needs it, it goes through these.

	// lookingUp waits for LookedUp, and is then ended or missing.
	lookingUp
	missing
	// reopening waits for its next run, and removing for Removed.
	reopening
	removing
)

// job is one run of a job. One that was looked up has only its phase, StoredJob, requests and dependents.
type job struct {
	// The counts of StoredJob are kept up to date as results are handed to the journal. End is set
	// as soon as it is decided.
	StoredJob
	phase  phase
	origin Origin
	// requests wait for a later phase, in the order of their arrival.
	requests []request
	// change is the one among them that the journal is working on, or nil.
	change *changeRequest
	// dependents are the jobs that wait for this one, and blockers those that this one waits for.
	dependents []*job
	blockers   []JobID
	// followers are the jobs that run after each of its tasks.
	followers []*job
	// upstreamRan says that a job which it runs after has run a task, and doneEnv describes that job's end.
	upstreamRan bool
	doneEnv     []string

	// set is its name in the scheduler, and 0 once it has left the scheduler.
	set scheduler.SetID
	// openSets counts that one and those of its stages.
	openSets int
	// graph is nil for a job whose tasks are all alike and wait for no other task.
	graph    *graph
	template messages.JobTemplate
	source   source
	window   window
	share    windowShare
	// history lists the ended attempts of the tasks that must run again.
	history map[position][]messages.AttemptID
	// retrying has those of these tasks of which an attempt has failed.
	retrying map[position]failedAttempts
	// before has the number of the last attempt of each task that a user has retried.
	before map[position]int32
	// requeuedEarlier is Opened.Requeued as a set.
	requeuedEarlier map[messages.AttemptID]bool
	// attempts counts those that live, and started those of them that are not queued.
	attempts, started int
	// executors may hold its template or its results.
	executors []*fleet.Executor
	storage   jobStorage
	faults    *jobFaults
	timing    timing
	// freed is the part of Output that no longer counts towards the cap; see python.go.
	freed uint64

	// submitters counts the clients that are sending its input, and watchers those that follow its running tasks.
	submitters, watchers int
	// horizon is the first position that a local job's reader holds back.
	horizon int
	// These deadlines are 0 unless they apply; see deadlinesPassed.
	abandonAt, stopBy, readAgainAt time.Duration
	// endSerial is the batch that has its end, and awaitedSerial the last that awaitSync was asked about.
	endSerial, awaitedSerial uint64
	// slot is its place in Control.unfinished.
	slot    int
	touched bool
}

func (j *job) isGang() bool { return j.Spec.Scheduling.Gang }

// unfinishedTasks counts those that wait or run.
func (j *job) unfinishedTasks() uint64 { return j.Input.Tasks - j.Succeeded - j.Failed - j.Cancelled }

// takesTasks reports whether the job may load and adopt tasks.
func (j *job) takesTasks() bool { return j.phase == recovering || j.phase == running }

// takesResults reports whether the end of an attempt can still give its task a result.
func (j *job) takesResults() bool { return j.phase < stopping }

// Opened starts a run of a job.
func (c *Control) Opened(m Opened) {
	j := &job{StoredJob: m.StoredJob, origin: m.Origin, horizon: scheduler.MaxTasks, slot: len(c.unfinished)}
	if earlier := c.jobs[j.ID]; earlier != nil {
		j.requests, j.dependents, j.followers = earlier.requests, earlier.dependents, earlier.followers
		if r := earlier.change; r != nil {
			r.step, r.reply.Outcome = written, m.Outcome
		}
	}
	j.setTemplate()
	j.timing.history, j.requeuedEarlier = m.Lengths, attemptSet(m.Requeued)
	j.forgiveOutput()
	j.window.total = &c.budget.held
	if s := &j.Spec.Scheduling; usesGraph(j.Spec) {
		j.graph = newGraph(j.Spec)
	} else if s.RequireHosts && !s.Gang && !c.config.Local {
		j.source.lanes = newHostLanes()
	}
	c.jobs[j.ID], c.unfinished = j, append(c.unfinished, j)
	for _, run := range j.Runs {
		c.byRun[run] = j
	}
	if m.Attended {
		j.submitters = 1
	}
	c.startAbandonTimer(j)
	if c.wakeFollowers(j, true); j.Spec.AfterEach != 0 {
		c.joinLeader(j)
	}

	if err := c.submitSet(j); err != nil {
		c.stop(j, brokenBy(err.Error()))
	} else {
		c.failIfHopeless(j)
	}
	if j.phase == blocked {
		c.awaitDependencies(j, m.Dependencies, m.First)
	}
	c.serveRequests(j)
	c.applyDecisions()
	c.reviveOffers()
}

// submitSet gives a job a set in the scheduler, with no tasks yet.
func (c *Control) submitSet(j *job) error {
	c.lastSet++
	j.set, j.openSets = c.lastSet, 1
	set := c.taskSet(j)
	set.ID = j.set
	err := c.scheduler.SubmitTasks(c.now, set, &c.decisions)
	if err == nil {
		c.bySet[set.ID] = j
	} else {
		j.set, j.openSets = 0, 0
	}
	return err
}

// setTemplate makes what executors are sent from now on.
func (j *job) setTemplate() {
	s := &j.Spec.Scheduling
	j.template = messages.JobTemplate{
		Run: j.Runs[len(j.Runs)-1], Job: uint64(j.ID), Work: j.Spec.Work, CPUs: max(s.CPUs, 1), Memory: s.Memory,
		Needs: needsOf(j.Spec), Watched: j.watchers > 0,
	}
}

// taskSet describes a job to the scheduler, with no tasks yet.
func (c *Control) taskSet(j *job) scheduler.TaskSet {
	s := &j.Spec.Scheduling
	set := scheduler.TaskSet{
		Pool: s.Pool, User: j.Spec.User, Preemptible: s.Preemptible, Unstoppable: j.Spec.Work.Function != nil,
		Priority: int(s.Priority), Open: true, Request: schedulerRequest(needsOf(j.Spec)),
		MaxAttempts: int(s.MaxAttempts), RetryDelay: s.RetryDelay, LocalityWait: max(s.LocalityWait, scheduler.NoLocalityWait),
		Require: s.RequireHosts, Speculate: s.Speculate, Gang: s.Gang,
		MaxRunning: int(s.MaxRunning), LaunchGap: s.LaunchGap, Estimate: s.Estimate,
		// A queued task would start before the halt that should have stopped it is known.
		NoPipelining: s.NoPipelining || j.Spec.Halt != nil,
	}
	// The executor of a local run learns each function as it is used.
	switch f := j.Spec.Work.Function; {
	case c.config.Local:
	case j.Spec.Work.Python != nil:
		set.Request.Capability = api.FeaturePython
	case j.graph != nil || j.declaresFiles():
		set.Request.Capability = api.FeatureTerms
	case f != nil:
		set.Request.Capability = f.Capability()
	case j.Spec.Work.Grace != 0:
		set.Request.Capability = api.FeatureGrace
	}
	if j.graph != nil { // its stages have the needs
		set.Group, set.Request = j.set, scheduler.Request{Capability: set.Request.Capability}
	}
	return set
}

func needsOf(spec *messages.JobSpec) *messages.AttemptNeeds {
	s := &spec.Scheduling
	return &messages.AttemptNeeds{CPUs: s.CPUs, Memory: s.Memory, GPUs: s.GPUs, Resources: s.Resources}
}

func schedulerRequest(needs *messages.AttemptNeeds) scheduler.Request {
	request := scheduler.Request{CPUs: int(needs.CPUs), Memory: int64(min(needs.Memory, math.MaxInt64)), Counted: messages.Amounts(needs.Resources)}
	if needs.GPUs > 0 {
		request.Devices = map[string]float64{messages.GPU: needs.GPUs}
	}
	return request
}

// start lets a job that nothing blocks load its tasks. first may be nil.
func (c *Control) start(j *job, first *Loaded) {
	j.phase = running
	if c.awaitsExecutors(j) {
		j.phase = recovering
	}
	c.updateHorizon(j)
	if first != nil && j.graph == nil {
		c.takeFirstLoad(j, first)
	}
	c.inputChanged(j)
}

// awaitsExecutors reports whether the job may have attempts that this driver has not heard of yet.
func (c *Control) awaitsExecutors(j *job) bool { return j.origin == Recovered && len(c.awaited) > 0 }

// executorsAccountedFor moves on the jobs that waited for the executors of the last driver.
func (c *Control) executorsAccountedFor() {
	for _, j := range slices.Clone(c.unfinished) {
		if j.phase == recovering && j.graph != nil {
			c.settleOrphans(j)
		}
		switch {
		case j.phase == recovering && j.End != nil:
			c.halt(j, j.End)
		case j.phase == recovering:
			j.phase = running
			c.updateHorizon(j)
		case j.phase == stopping:
			c.endIfStopped(j)
		}
		c.serveRequests(j)
	}
}

// updateHorizon tells the scheduler which of a job's loaded tasks it may launch.
func (c *Control) updateHorizon(j *job) {
	for set := range j.sets() {
		c.scheduler.SetHorizon(c.now, set, c.horizonOf(j))
	}
	c.reviveOffers()
}

func (c *Control) horizonOf(j *job) int {
	switch {
	case j.phase == recovering || j.Paused || j.storage.pause() != "":
		return 0
	case j.graph != nil: // it holds tasks back by not admitting them
		return scheduler.MaxTasks
	}
	return j.horizon
}

// Watch tells a job's executors whether anyone follows its running tasks.
func (c *Control) Watch(m Watch) {
	if j := c.byRun[m.Run]; j != nil && j.set != 0 {
		j.watchers += m.Change
		j.template.Watched = j.watchers > 0
		c.updateExecutors(j)
	}
}
