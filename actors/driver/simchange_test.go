package driver

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// simChanges is what users have asked of a job while it ran, and what they have been told.
type simChanges struct {
	// open counts the requests that have no answer yet.
	open int
	// granted has the outcome of each request that has changed the job.
	granted map[uint64]control.Outcome
	// rules, if not nil, is what launches must obey: the job as the last change left it, while no other is open.
	rules *launchRules
	// appends counts those that were granted. appending and retried are set once one has been asked for.
	appends            uint64
	appending, retried bool
}

type launchRules struct {
	paused    bool
	run       uint64
	cancelled []task.Index
}

// steer has users change jobs at random times.
func (s *simulation) steer() {
	for range s.IntN(24) {
		change := pick(s, s.pauseJob, s.resumeJob, s.updateJob, s.cancelTasks, s.requeueTasks, s.retryJob, s.retryTasks, s.appendTasks, s.retryDownstream)
		s.after(s.upTo(faultyTime), change)
	}
}

// change makes a request about a random job. prepare may refuse the job.
func (s *simulation) change(kind messages.ChangeKind, prepare func(*simJob, *messages.ChangeRequest) bool) {
	if len(s.jobs) == 0 {
		return
	}
	if job, request := pick(s, s.jobs...), s.newChange(kind); prepare(job, request) {
		s.request(job, request)
	}
}

func (s *simulation) newChange(kind messages.ChangeKind) *messages.ChangeRequest {
	return &messages.ChangeRequest{Change: messages.JobChange{Kind: kind, Request: s.Uint64() | api.FirstRequest}}
}

func anyJob(*simJob, *messages.ChangeRequest) bool { return true }

func (s *simulation) pauseJob() { s.change(messages.ChangePause, anyJob) }

func (s *simulation) resumeJob() { s.change(messages.ChangeResume, anyJob) }

func (s *simulation) resumePaused() {
	for _, job := range s.jobs {
		if s.driver.dead || job.changes.open > 0 {
			continue
		}
		if stored := s.driver.store.Job(uint64(job.id)); stored != nil && stored.Summary().Paused && stored.Summary().End == nil {
			s.request(job, s.newChange(messages.ChangeResume))
		}
	}
}

func (s *simulation) updateJob() {
	s.change(messages.ChangeUpdate, func(job *simJob, request *messages.ChangeRequest) bool {
		request.Scheduling = messages.Scheduling{Pool: pick(s, "", "third"), Priority: s.Int32N(3), Preemptible: s.chance(0.3), MaxRunning: pick[int32](s, 0, 2, 5)}
		request.Unset = []string{pick(s, "pool", "jobs", "preemptible", "retry-delay")}
		if job.spec.Work.Command != nil {
			request.Env = []string{fmt.Sprint("X=", s.IntN(2))}
		}
		// A released executor does not say what its attempts hold, so a restarted driver assumes the job's latest needs.
		if !s.mixed && !job.spec.Scheduling.Gang {
			request.Scheduling.CPUs = s.Int32N(3)
		}
		return true
	})
}

func (s *simulation) someTasks(job *simJob) (ranges []messages.TaskRange) {
	for range 1 + s.IntN(3) {
		first := 1 + s.IntN(len(job.tasks)+1)
		ranges = append(ranges, messages.TaskRange{First: uint64(first), Last: uint64(max(first, min(first+s.IntN(20), len(job.tasks))))})
	}
	return ranges
}

func (s *simulation) cancelTasks() {
	s.change(messages.ChangeCancelTasks, func(job *simJob, request *messages.ChangeRequest) bool {
		if job.disturbed, request.Waiting = true, s.chance(0.3); !request.Waiting {
			request.Change.Tasks = s.someTasks(job)
		}
		return true
	})
}

func (s *simulation) requeueTasks() {
	s.change(messages.ChangeRequeue, func(job *simJob, request *messages.ChangeRequest) bool {
		if request.Running = s.Uint64N(4); request.Running == 0 {
			request.Change.Tasks = s.someTasks(job)
		}
		return true
	})
}

func (s *simulation) retryJob() {
	s.change(messages.ChangeRetry, func(job *simJob, _ *messages.ChangeRequest) bool {
		job.disturbed, job.changes.retried = true, true
		return true
	})
}

func (s *simulation) retryTasks() {
	s.change(messages.ChangeRetry, func(job *simJob, request *messages.ChangeRequest) bool {
		job.disturbed, job.changes.retried, job.redoneAlone, request.Change.Tasks = true, true, true, s.someTasks(job)
		return true
	})
}

func (s *simulation) appendTasks() {
	s.change(messages.ChangeAppend, func(job *simJob, _ *messages.ChangeRequest) bool {
		ready := job.accepted && job.leader == nil && job.changes.open == 0 && job.sendsOnly > len(job.tasks) && len(job.tasks)+10 <= cap(job.tasks)
		job.changes.appending = job.changes.appending || ready
		return ready
	})
}

// request sends a change as a client does: again and again until a driver answers. Some answers get lost too.
func (s *simulation) request(job *simJob, request *messages.ChangeRequest) {
	s.requestThen(job, control.Change{Request: request}, func(error) {})
}

func (s *simulation) requestThen(job *simJob, event control.Change, then func(error)) {
	request := event.Request
	job.changes.open++
	job.changes.rules = nil
	var asked *simDriver
	var send func()
	done := false
	answered := func(reply control.Reply) {
		if reply.Err == nil && !event.Follows {
			s.changeGranted(job, request, reply.Outcome)
		}
		if errors.Is(reply.Err, rpc.ErrUnavailable) || store.Passing(reply.Err) || reply.Err == nil && s.chance(0.2) {
			asked = nil
			return
		}
		if job.changes.open, done = job.changes.open-1, true; reply.Err == nil && job.changes.open == 0 {
			s.noteRules(job)
		}
		then(reply.Err)
	}
	send = func() {
		if done {
			return
		}
		s.after(s.upTo(2*time.Second), send)
		if d := s.driver; !d.dead && d != asked {
			asked = d
			caller := make(chan control.Reply)
			s.callers[caller] = simCall{d, answered}
			event.Job, event.Recorded, event.Caller = job.id, s.recorded(job, request.Change.Request), caller
			d.tell(event)
		}
	}
	send()
}

func (s *simulation) recorded(job *simJob, request uint64) *control.Outcome {
	stored := s.driver.store.Job(uint64(job.id))
	if stored == nil {
		return nil
	}
	outcome, done, err := stored.Requested(request)
	if s.check(err); !done {
		return nil
	}
	return (*control.Outcome)(&outcome)
}

func (s *simulation) changeGranted(job *simJob, request *messages.ChangeRequest, outcome control.Outcome) {
	c, kind, number := &job.changes, request.Change.Kind, request.Change.Request
	if earlier, repeated := c.granted[number]; repeated {
		if outcome.Tasks != earlier.Tasks {
			s.failf("a %v of job %d gave %+v, and %+v when it was sent again", kind, job.id, earlier, outcome)
		}
		return
	}
	if s.recorded(job, number) == nil {
		if concernsNoTask := kind == messages.ChangeCancelTasks || kind == messages.ChangeRequeue; !job.removed && (!concernsNoTask || outcome.Tasks > 0) {
			s.failf("a %v of job %d was granted, and is not recorded", kind, job.id)
		}
		return
	}
	if s.changes++; c.granted == nil {
		c.granted = map[uint64]control.Outcome{}
	}
	if c.granted[number] = outcome; kind != messages.ChangeAppend {
		return
	}
	if c.appends++; outcome.Append != c.appends || outcome.Tasks > uint64(len(job.tasks)) {
		s.failf("append %d of job %d, which has %d tasks, gave %+v", c.appends, job.id, len(job.tasks), outcome)
	}
	job.tasks, job.accepted = job.tasks[:int(outcome.Tasks)+s.IntN(10)], false
	job.fillTasks(s, int(outcome.Tasks), 200*time.Millisecond, job.spec.Scheduling.RequireHosts)
	s.extendFollowers(job)
	s.driver.tell(control.SubmitterJoined{Job: job.id})
	job.send(s.driver, s.driver.store.Job(uint64(job.id)))
}

func (s *simulation) tasksOf(stored *store.Job, filter store.Filter) []store.Task {
	tasks, err := stored.Tasks(filter, 0, 0)
	s.check(err)
	return tasks
}

func (s *simulation) noteRules(job *simJob) {
	stored := s.driver.store.Job(uint64(job.id))
	if stored == nil || len(job.spec.AfterAny) > 0 || job.leader != nil || stored.Spec().Gate != messages.GateAutomatic { // the control changes such a job by itself
		return
	}
	runs := stored.Runs()
	job.changes.rules = &launchRules{paused: stored.Summary().Paused, run: runs[len(runs)-1]}
	for _, cancelled := range s.tasksOf(stored, store.Cancelled) {
		job.changes.rules.cancelled = append(job.changes.rules.cancelled, cancelled.Index)
	}
}

// checkLaunches checks that a change holds from the moment at which its user is told so.
func (s *simulation) checkLaunches(m *messages.LaunchTask) {
	for job, stored := range s.stored {
		for _, launch := range m.Tasks {
			switch rules := job.changes.rules; {
			case rules == nil || !slices.Contains(stored.Runs(), launch.Ref.Run):
			case rules.paused:
				s.failf("job %d is paused, and %v was launched", job.id, launch.Ref)
			case launch.Ref.Run != rules.run:
				s.failf("job %d was updated, and %v was launched under the old options", job.id, launch.Ref)
			case slices.Contains(rules.cancelled, task.Index(launch.Ref.Index)):
				s.failf("%v of job %d was launched although it is cancelled", launch.Ref, job.id)
			}
		}
	}
}

func (s *simulation) noteKill(m *messages.KillTask) {
	if !m.Requeued {
		return
	}
	for _, id := range m.Attempts {
		s.requeuedBy[id] = s.driver.epoch
	}
	for _, job := range s.jobs {
		job.interrupted = true // a launch that is lost on its way does not say whose the attempt is
	}
}

// checkAgainstChanges checks a success or a counted failure.
func (s *simulation) checkAgainstChanges(job *simJob, r *messages.TaskResult) {
	if r.Outcome.Cause == messages.Exited && s.requeuedBy[r.ID] == s.driver.epoch {
		s.failf("attempt %v was requeued, and has cost its task a failure", r.ID)
	}
	if r.Superseded {
		return
	}
	results, t := s.driver.audit.results, &job.tasks[r.Index]
	if earlier, redone := results[t]; redone && (r.Attempt <= earlier.Attempt || r.ID == earlier.ID) {
		s.failf("task %d of job %d was retried after %v, and has the result %v", r.Index, job.id, earlier, r)
	}
	results[t] = *r
}

func (s *simulation) checkChangesKept(job *simJob) {
	for request, outcome := range job.changes.granted {
		if kept := s.recorded(job, request); kept == nil || kept.Tasks != outcome.Tasks {
			s.failf("a change of job %d that gave %+v is now %+v", job.id, outcome, kept)
		}
	}
}

// checkInputs checks that each input that was sent, first or appended, is in the job once.
func (s *simulation) checkInputs(job *simJob, stored *store.Job) {
	if job.leader != nil {
		return
	}
	tasks, end := s.tasksOf(stored, store.Any), stored.Summary().End
	if len(tasks) > len(job.tasks) || len(tasks) < len(job.tasks) && end.Reason == "" {
		s.failf("job %d was sent %d tasks, and has %d", job.id, len(job.tasks), len(tasks))
	}
	for i := range tasks {
		if sent, _ := job.tasks[i].input.Marshal(); !bytes.Equal(sent, tasks[i].Input) {
			s.failf("task %d of job %d has another input than it was sent", i, job.id)
		}
	}
}
