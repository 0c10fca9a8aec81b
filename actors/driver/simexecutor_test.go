package driver

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/messages"
)

// simHost is an address, at which one executor after another lives.
type simHost struct {
	name     string
	cores    int32
	up, down simWire
	executor *simExecutor
	faults   simFaults
}

// simExecutor is an executor's real side of the protocol over simulated slots.
type simExecutor struct {
	simProcess
	sim     *simulation
	session *session.Executor

	free              int32
	jobs              map[uint64]*messages.JobTemplate
	attempts          []*simAttempt
	reports           []messages.TaskStatus
	probed            []messages.ProbeResult
	faults            *simFaults
	draining, leaving bool
	// released says less of its attempts, as an executor of the first release does.
	released bool
}

type simAttempt struct {
	messages.TaskLaunch
	job     *simJob
	cores   int32
	state   messages.TaskState
	started time.Duration
	// requeued makes whatever ends it count as a kill.
	requeued bool
	// returned is what a function has given.
	returned []byte
}

func (s *simulation) startExecutor(host *simHost) {
	e := &simExecutor{simProcess: simProcess{clock: &s.simClock}, sim: s, free: host.cores, jobs: map[uint64]*messages.JobTemplate{}}
	e.released, e.faults = s.mixed && s.chance(0.5), &host.faults
	spec := messages.ExecutorSpec{ID: fmt.Sprint(host.name, "-", len(s.executors)), Address: host.name, Host: host.name, CPUs: host.cores, Memory: 1 << 30}
	if !e.released {
		spec.Features, spec.Functions = api.ExecutorFeatures, []messages.Function{simFunction}
	}
	hello := func() *messages.RegisterExecutor { return &messages.RegisterExecutor{Executor: spec} }
	e.session = session.NewExecutor(e, hello, func(m messages.Message) {
		if update, ok := m.(*messages.StatusUpdate); ok && update.Leaving {
			e.leaving = true
		}
		m = s.overWire(m)
		host.up.carry(e.clock, s.mischief, func() { s.driver.post(0, m) })
	})
	host.executor, s.executors[spec.ID] = e, e
	e.session.Register()
	e.after(e.session.Interval(), e.beat)
}

func (e *simExecutor) beat() {
	e.after(e.session.Beat(), e.beat)
	e.exitIfDone()
}

func (e *simExecutor) handle(m messages.Message) {
	e.session.Handle(m)
	e.exitIfDone()
}

func (e *simExecutor) exitIfDone() {
	done, err := e.session.Done()
	if e.dead = done; err != nil || done && len(e.attempts) > 0 {
		e.sim.failf("an executor left with %d attempts and the error %v", len(e.attempts), err)
	}
}

func (e *simExecutor) Introduce(job *messages.JobTemplate, _ uint64) { e.jobs[job.Run] = job }

func (e *simExecutor) Update(m *messages.UpdateJob) {
	if m.Ended {
		delete(e.jobs, m.Run)
	}
}

func (e *simExecutor) ForgetJobs() { clear(e.jobs) }

func (e *simExecutor) Launch(tasks []messages.TaskLaunch) {
	for _, task := range tasks {
		job := e.jobs[task.Ref.Run]
		if job == nil || e.sim.launched[task.Ref.ID] {
			e.sim.failf("attempt %v was launched twice, or without its template", task.Ref)
		}
		e.sim.launched[task.Ref.ID] = true
		a := &simAttempt{TaskLaunch: task, job: e.sim.jobs[job.Job-1], cores: job.CPUs, state: messages.TaskQueued}
		if a.Terms != nil && a.Terms.Needs != nil {
			a.cores = max(a.Terms.Needs.CPUs, 1)
		}
		if !a.Queued && a.cores > e.free {
			e.sim.failf("attempt %v was given cores that other attempts still use", task.Ref)
		}
		if e.attempts = append(e.attempts, a); e.draining {
			e.end(a, messages.Returned)
		} else if a.Queued {
			e.while(a, messages.TaskQueued, 20*time.Millisecond, func() { e.end(a, messages.Returned) })
		}
	}
	e.dispatch()
}

// while runs something after a delay, if the attempt is still in a given state.
func (e *simExecutor) while(a *simAttempt, state messages.TaskState, delay time.Duration, run func()) {
	e.after(delay, func() {
		if a.state == state {
			run()
			e.dispatch()
		}
	})
}

func (e *simExecutor) dispatch() {
	for _, a := range e.attempts {
		if a.state != messages.TaskQueued {
			continue
		}
		if a.cores > e.free {
			return
		}
		e.free -= a.cores
		if !e.failsToStart(a) {
			e.start(a)
		}
	}
}

func (e *simExecutor) start(a *simAttempt) {
	job := a.job
	e.sim.checkStart(job)
	task := job.taskOf(&a.TaskLaunch)
	task.starts++
	a.state, a.started = messages.TaskRunning, e.Clock()
	if a.Queued {
		e.while(a, messages.TaskRunning, 5*time.Millisecond, func() { e.report(a, messages.Outcome{}) })
	}
	e.while(a, messages.TaskRunning, task.length, func() {
		switch {
		case task.memory > 0 && task.memory > a.Terms.Needs.Memory:
			e.end(a, messages.OutOfMemory)
		case task.failures < task.flakiness:
			task.failures++
			e.end(a, messages.Exited)
		case job.spec.Graph == messages.GrowingGraph:
			e.call(a)
		case job.publishes && !a.requeued:
			a.state = messages.TaskCommitting
			e.report(a, messages.Outcome{})
		default:
			e.end(a, messages.Succeeded)
		}
	})
}

// call ends a function once it has its values.
func (e *simExecutor) call(a *simAttempt) {
	cause, returned, ready := e.sim.call(a.job, &a.TaskLaunch)
	if a.returned = returned; ready {
		e.end(a, cause)
	} else {
		e.while(a, messages.TaskRunning, 100*time.Millisecond, func() { e.call(a) })
	}
}

func (e *simExecutor) end(a *simAttempt, cause messages.Cause) {
	if a.state != messages.TaskQueued {
		e.free += a.cores
	}
	if a.requeued {
		cause = messages.Killed
	}
	a.state = messages.TaskEnded
	e.attempts = slices.DeleteFunc(slices.Clone(e.attempts), func(other *simAttempt) bool { return other == a })
	e.sim.ended[a.Ref.ID] = simEnd{a.job, a.Ref, cause, a.started, e.Clock()}
	task, outcome := a.job.taskOf(&a.TaskLaunch), messages.Outcome{Cause: cause}
	if cause != messages.Returned {
		outcome.Duration, outcome.Stdout = task.length, &messages.Data{Inline: make([]byte, task.printed)}
	}
	if a.returned != nil {
		outcome.Stdout.Inline = a.returned
	}
	e.report(a, outcome)
}

func (e *simExecutor) report(a *simAttempt, outcome messages.Outcome) {
	e.reports = append(e.reports, messages.TaskStatus{Ref: a.Ref, State: a.state, Outcome: outcome, Started: a.started})
	e.after(e.sim.upTo(time.Millisecond), func() {
		e.session.Report()
		e.exitIfDone()
	})
}

func (e *simExecutor) Kill(m *messages.KillTask) {
	for _, a := range e.attempts {
		switch {
		case !slices.Contains(m.Attempts, a.Ref.ID):
		case a.state == messages.TaskQueued:
			e.end(a, messages.Returned)
		case a.state == messages.TaskCommitting:
			e.end(a, messages.Killed)
		default: // it may yet end by itself within its grace period
			a.requeued = a.requeued || m.Requeued && !e.released
			e.after(e.sim.upTo(100*time.Millisecond), func() {
				if a.state != messages.TaskEnded {
					e.end(a, messages.Killed)
					e.dispatch()
				}
			})
		}
	}
	e.dispatch()
}

func (e *simExecutor) Commit(id messages.AttemptID) {
	for _, a := range e.attempts {
		if a.Ref.ID == id && a.state == messages.TaskCommitting {
			a.job.tasks[a.Ref.Index].publisher = id
			e.end(a, messages.Succeeded)
		}
	}
	e.dispatch()
}

func (e *simExecutor) Drain() {
	e.draining = true
	for _, a := range e.attempts {
		if a.state == messages.TaskQueued {
			e.end(a, messages.Returned)
		}
	}
}

func (e *simExecutor) Collect(all bool) []messages.TaskStatus {
	reports := e.reports
	if e.reports = nil; all {
		reports = slices.DeleteFunc(reports, func(r messages.TaskStatus) bool { return r.State != messages.TaskEnded })
		for _, a := range e.attempts {
			status := messages.TaskStatus{Ref: a.Ref, State: a.state}
			if !e.released {
				status.Started, status.Needs = a.started, &messages.AttemptNeeds{CPUs: a.cores}
			}
			reports = append(reports, status)
		}
	}
	return reports
}

func (e *simExecutor) Clock() time.Duration { return e.clock.now + 1 }

func (e *simExecutor) Idle() bool { return len(e.attempts)+len(e.reports) == 0 }
