package driver

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

const (
	// simTaskBytes is the limit on a task's size.
	simTaskBytes = 200
	// simMaxTasks lets a job grow without moving its tasks.
	simMaxTasks = 256
)

type simTask struct {
	input  messages.TaskInput
	length time.Duration
	// flakiness is how many of its runs fail, and printed how much each prints.
	flakiness, printed int
	starts, failures   int
	publisher          messages.AttemptID
	// memory is the limit that it needs.
	memory  uint64
	parents []messages.TaskRange
}

// simJob is a job and the user who submits and changes it.
type simJob struct {
	// charged is set once a fault of a host has cost one of its tasks an attempt.
	charged   bool
	id        control.JobID
	spec      messages.JobSpec
	tasks     []simTask
	publishes bool
	// sendsOnly is where a submitter that vanishes stops; otherwise it is past the last task.
	sendsOnly int
	// accepted is set once the submitter knows that the whole job is on disk.
	accepted bool

	// disturbed is set once something has happened that may stop or repeat its tasks.
	disturbed, retried, removed bool
	// interrupted is set once one of its attempts has been requeued or preempted.
	interrupted bool
	// succeeded and ended are set once its success, or any end, is on disk.
	succeeded, ended bool
	// promisedEnd is what the driver has told a user who cancelled it.
	promisedEnd bool
	changes     simChanges

	leader *simJob
	// redoneAlone is set once successes may have been redone without what depends on them, and
	// missedRedo once the job has refused to be redone with its leader.
	redoneAlone, missedRedo bool
}

func (s *simulation) newJob() *simJob {
	job := &simJob{id: control.JobID(len(s.jobs) + 1), publishes: s.chance(0.3), tasks: make([]simTask, s.IntN(pick(s, 10, 60)), simMaxTasks)}
	job.spec.Work.Command, job.spec.User = &messages.Command{}, pick(s, "one", "two")
	scheduling := &job.spec.Scheduling
	*scheduling = messages.Scheduling{
		CPUs: pick[int32](s, 1, 1, 2), MaxAttempts: 1 + s.Int32N(3), MaxRunning: pick[int32](s, 0, 0, 3),
		Speculate: s.chance(0.2), RetryDelay: pick(s, 0, 0, time.Second), Pool: pick(s, "", "other"), RequireHosts: s.chance(0.15),
	}
	usual, prefers := pick(s, 200*time.Microsecond, 50*time.Millisecond, 2*time.Second), scheduling.RequireHosts || s.chance(0.2)
	if s.chance(0.1) {
		*scheduling, job.tasks = messages.Scheduling{Gang: true, MaxAttempts: 2}, make([]simTask, 2)
	}
	scheduling.Preemptible, scheduling.Priority = s.chance(0.3), s.Int32N(2)
	if s.chance(0.25) {
		onSuccess := s.chance(0.5)
		job.spec.Halt = &messages.Halt{Now: s.chance(0.5), OnSuccess: onSuccess, OnFailure: !onSuccess || s.chance(0.3), Count: pick[uint64](s, 0, 1, 3), Percent: 20}
	}
	if len(s.jobs) > 0 && s.chance(0.3) {
		if before := pick(s, s.jobs...); !before.removed {
			job.spec.After = uint64(before.id)
		}
		if before := pick(s, s.jobs...); !before.removed && s.chance(0.3) {
			job.spec.AlsoAfter = []uint64{uint64(before.id)}
		}
	}
	if len(s.jobs) > 0 && s.chance(0.1) {
		if before := pick(s, s.jobs...); !before.removed {
			job.spec.AfterAny = []uint64{uint64(before.id)}
		}
	}
	job.fillTasks(s, 0, usual, prefers)
	if job.sendsOnly = math.MaxInt; s.chance(0.05) {
		job.sendsOnly = s.IntN(len(job.tasks) + 1)
	}
	s.shapeJob(job)
	return job
}

func (job *simJob) fillTasks(s *simulation, from int, usual time.Duration, prefers bool) {
	for i := from; i < len(job.tasks); i++ {
		task := &job.tasks[i]
		*task = simTask{length: s.upTo(2 * usual), flakiness: pick(s, 0, 0, 0, 0, 0, 0, 0, 0, 1, 3), printed: s.IntN(20)}
		task.input.Args = []string{fmt.Sprint(i), strings.Repeat("x", s.IntN(pick(s, 1, 1, 150)))}
		if prefers && s.chance(0.9) {
			task.input.Prefer = []string{pick(s, s.hosts...).name, "absent"}[:1+s.IntN(2)]
		}
		if s.chance(0.05) {
			task.length = s.upTo(8 * time.Second)
		}
	}
}

func (s *simulation) submit() {
	d := s.driver
	if d.dead || d.paused || !s.diskIsSound() {
		s.after(time.Second, s.submit)
		return
	}
	job := s.newJob()
	stored, _, err := d.store.Create(job.spec)
	s.check(err)
	s.check(d.store.Sync()) // so that no power loss gives its id to another
	s.jobs = append(s.jobs, job)
	if job.leader != nil {
		d.tell(journal.Open(d.store, stored, control.Submitted, d.tell))
		return
	}
	s.check(job.addInput(s, stored))
	opened := journal.Open(d.store, stored, control.Submitted, d.tell)
	opened.Attended = true
	d.tell(opened)
	job.send(d, stored)
}

// rejoin takes up a submission that the last driver did not acknowledge.
func (job *simJob) rejoin(d *simDriver) {
	if stored := d.store.Job(uint64(job.id)); !job.accepted && stored != nil {
		job.disturbed = true // tasks whose input was lost run again
		d.tell(control.SubmitterJoined{Job: job.id})
		job.send(d, stored)
	}
}

func (job *simJob) send(d *simDriver, stored *store.Job) {
	d.after(d.sim.upTo(pick(d.sim, time.Millisecond, 500*time.Millisecond)), func() {
		if stored.Summary().Appends != job.changes.appends { // a later append has the job
			d.tell(control.SubmitterLeft{Job: job.id})
			return
		}
		err := job.addInput(d.sim, stored)
		d.tell(journal.InputOf(stored))
		summary := stored.Summary()
		if job.accepted = summary.End != nil || summary.Sealed; job.accepted && d.store.Sync() != nil {
			job.accepted = false
		}
		if job.accepted || err == nil && int(summary.Tasks-summary.Spawned) == job.sendsOnly {
			d.tell(control.SubmitterLeft{Job: job.id})
		} else {
			job.send(d, stored)
		}
	})
}

func (job *simJob) addInput(s *simulation, stored *store.Job) error {
	chunk := &messages.TaskChunk{First: stored.Summary().Tasks - stored.Summary().Spawned}
	for n := s.IntN(pick(s, 20, 100)); n > 0 && int(chunk.Next()) < min(len(job.tasks), job.sendsOnly); n-- {
		chunk.Add(&job.tasks[chunk.Next()].input)
	}
	err := stored.AppendTasks(context.Background(), chunk)
	if err == nil && int(chunk.Next()) == len(job.tasks) && job.sendsOnly > len(job.tasks) {
		err = stored.SealAfter(job.changes.appends, "")
	}
	return err
}

// ask sends the driver a request about a random job, and calls granted if the answer is yes.
func (s *simulation) ask(request func(*simJob, control.Caller) any, granted func(*simJob, *store.Job)) {
	if len(s.jobs) > 0 {
		s.askAbout(pick(s, s.jobs...), request, granted)
	}
}

func (s *simulation) askAbout(job *simJob, request func(*simJob, control.Caller) any, granted func(*simJob, *store.Job)) {
	d, caller := s.driver, make(chan control.Reply)
	s.callers[caller] = simCall{d, func(reply control.Reply) {
		if reply.Err == nil {
			granted(job, d.store.Job(uint64(job.id)))
		}
	}}
	d.tell(request(job, caller))
}

type simCall struct {
	driver   *simDriver
	answered func(control.Reply)
}

func (s *simulation) answered(answer control.Answer) {
	call, waits := s.callers[answer.To]
	if delete(s.callers, answer.To); !waits {
		s.failf("a request was answered twice")
	}
	call.answered(answer.Reply)
}

func (s *simulation) cancellation(job *simJob, caller control.Caller) any {
	job.disturbed = true
	return control.Cancel{Job: job.id, Reason: "cancelled", Kill: s.chance(0.5), Caller: caller}
}

func (s *simulation) cancelled(job *simJob, stored *store.Job) {
	if job.promisedEnd = job.changes.open == 0; job.promisedEnd && stored.Summary().End == nil {
		s.failf("job %d was cancelled, and has not ended", job.id)
	}
}

func (s *simulation) cancelJob() { s.ask(s.cancellation, s.cancelled) }

func (job *simJob) reopened() {
	job.disturbed, job.retried, job.promisedEnd = true, true, false
}

func (s *simulation) removeJob() {
	s.ask(func(job *simJob, caller control.Caller) any { return control.Remove{Job: job.id, Caller: caller} },
		func(job *simJob, stored *store.Job) {
			if stored != nil {
				s.failf("job %d was removed, and is still there", job.id)
			}
		})
}

// needs lists the jobs that must succeed, as a whole or task by task.
func (job *simJob) needs() []uint64 {
	return slices.DeleteFunc(append(slices.Clone(control.MustSucceed(&job.spec)), job.spec.AfterEach), func(id uint64) bool { return id == 0 })
}

// cancelHopeless cancels the jobs that wait for one which has ended badly, as their users would.
func (s *simulation) cancelHopeless() {
	for _, job := range s.jobs {
		if s.driver.dead {
			break
		}
		endedBadly := func(id uint64) bool {
			before := s.driver.store.Job(id)
			return before != nil && before.Summary().End != nil && before.Summary().End.State != messages.JobSucceeded
		}
		if stored := s.driver.store.Job(uint64(job.id)); stored != nil && stored.Summary().End == nil && (slices.ContainsFunc(job.needs(), endedBadly) || s.heldByLeader(job)) {
			s.askAbout(job, s.cancellation, s.cancelled)
		}
	}
}
