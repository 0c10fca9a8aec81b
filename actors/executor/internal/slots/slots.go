// Package slots runs an executor's attempts in order as cores come free. A worker that ends an
// attempt starts the next itself, so queued tasks do not wait for an actor's mailbox.
package slots

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/actors/executor/internal/work"
	"github.com/muster/muster/messages"
)

const (
	// queueSweeps is how many sweeps a queued attempt waits for a core before it is handed back.
	// They are counted, not timed, so that a pause of the whole process does not empty the queue.
	queueSweeps = 3
	// sweepInterval bounds how long a report waits while attempts are queued.
	sweepInterval = 15 * time.Millisecond
)

// Slots implements session.Slots. It is safe for concurrent use.
type Slots struct {
	env   *work.Environment
	cores int
	// notify asks for a call of Collect. It is not called again until that has come.
	notify func()

	mu   sync.Mutex
	free int
	// busy counts the attempts that hold cores: those in running that have not begun to wait for room for their output.
	busy     int
	jobs     map[uint64]*job // by run
	numbers  slotNumbersByJob
	queue    []*attempt
	running  map[messages.AttemptID]*attempt
	reports  []messages.TaskStatus
	probed   []messages.ProbeResult
	duration movingMean
	notified bool
	sweeping bool
	sweeps   int
	// roundTrip is 0 while the driver is near. sending counts the attempts that have left their cores to others
	// because of it.
	roundTrip time.Duration
	sending   int
	draining  bool
	// blocked is set from a hand-back until the driver launches on a free core. Attempts that are
	// queued meanwhile would overtake those that were handed back.
	blocked bool
	// commands counts running commands and Python calls, which Close waits for; a Go function may never return.
	commands sync.WaitGroup
	spare    *spareWorker
}

type job struct {
	*work.Job
	slots    *Slots
	attempts int
	ended    bool
	duration movingMean
	numbers  *slotNumbers
	// probes have no answer yet. The first is under way.
	probes []messages.Probe
}

type attempt struct {
	work.Attempt
	job *job
	// batchLive counts the live attempts of its job that came in the same launch, itself included.
	batchLive *int
	// arrived is how many sweeps there had been when it was queued.
	arrived int
	// startUnreported is set while the driver believes that the attempt is still queued.
	startUnreported bool
	// released is set once it has given up its cores and its slot number.
	released bool
	// sending is set if it counts among Slots.sending.
	sending bool
	// An attempt is either requeued or committed, whichever order came first. One that is requeued will run
	// again, so it ends as Killed and publishes nothing. One that is committed may have published already.
	requeued, committed bool
	// state is where it stands until it has ended.
	state   messages.TaskState
	granted chan struct{}
}

func (a *attempt) cores() int { return a.job.CoresOf(&a.Attempt) }

// New returns idle slots.
func New(env *work.Environment, cores int, notify func()) *Slots {
	return &Slots{env: env, notify: notify, cores: cores, free: cores, spare: newSpareWorker(), jobs: map[uint64]*job{}, numbers: slotNumbersByJob{}, running: map[messages.AttemptID]*attempt{}}
}

// Introduce makes a job known.
func (s *Slots) Introduce(template *messages.JobTemplate, outputLimit uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j := s.jobs[template.Run]
	if j == nil {
		j = &job{Job: s.env.NewJob(template, outputLimit), slots: s, numbers: s.numbers.join(template.Job)}
		s.jobs[template.Run] = j
	}
	j.ended = false
	j.Watch(template.Watched)
}

// Update ends a job, or changes whether its output is followed.
func (s *Slots) Update(m *messages.UpdateJob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.jobs[m.Run]; j != nil {
		j.ended = m.Ended
		j.Watch(m.Watched)
		s.dropIfUnused(j)
	}
}

// ForgetJobs drops each job once it has no attempt, unless it is introduced again.
func (s *Slots) ForgetJobs() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.jobs {
		j.ended = true
		s.dropIfUnused(j)
	}
}

func (s *Slots) dropIfUnused(j *job) {
	if j.ended && j.attempts == 0 {
		delete(s.jobs, j.Run)
		s.numbers.leave(j.JobTemplate.Job)
		j.Release()
	}
}

// Launch queues attempts and starts those that have cores.
func (s *Slots) Launch(tasks []messages.TaskLaunch) {
	s.env.Records.Expire()
	batch := make([]attempt, len(tasks))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range tasks {
		a := &batch[i]
		if i > 0 && tasks[i].Ref.Run == tasks[i-1].Ref.Run {
			a.batchLive = batch[i-1].batchLive
		} else {
			a.batchLive = new(int)
		}
		a.TaskLaunch, a.job, a.arrived, a.startUnreported = &tasks[i], s.jobs[tasks[i].Ref.Run], s.sweeps, tasks[i].Queued
		switch s.blocked = s.blocked && a.Queued; {
		case s.draining || s.blocked:
			s.reportEnd(a, &messages.Outcome{Cause: messages.Returned})
		case a.job == nil:
			s.reportEnd(a, work.Broken(fmt.Errorf("executor %s was not sent the job's template", s.env.Executor)))
		default:
			a.state = messages.TaskQueued
			a.job.attempts++
			*a.batchLive++
			s.queue = append(s.queue, a)
		}
	}
	s.dispatch()
	for i := range batch {
		if a := &batch[i]; a.state == messages.TaskQueued {
			a.job.FetchAhead(a.Input)
		}
	}
	if len(s.queue) == 0 {
		s.notifyOnce()
	}
}

// dispatch gives a worker to each attempt that can start.
func (s *Slots) dispatch() {
	for a := s.next(); a != nil; a = s.next() {
		s.start(a)
	}
	if len(s.queue) > 0 {
		s.armSweep()
	}
}

func (s *Slots) start(a *attempt) {
	if !s.spare.offer(a) {
		go s.work(a)
	}
}

// next takes the first attempt of the queue, if there are cores for it.
func (s *Slots) next() *attempt {
	if len(s.queue) == 0 || s.queue[0].cores() > s.free {
		return nil
	}
	a := s.queue[0]
	s.queue[0], s.queue = nil, s.queue[1:]
	s.busy++
	s.free -= a.cores()
	s.running[a.Ref.ID], a.state = a, messages.TaskRunning
	a.Slot = a.job.numbers.take()
	if a.job.Work.InProcesses() {
		s.commands.Add(1)
	}
	if a.startUnreported {
		s.armSweep()
	}
	return a
}

func (s *Slots) work(a *attempt) {
	defer func() {
		if a != nil { // a function called runtime.Goexit
			if next := s.finish(a, a.job.Exited(&a.Attempt)); next != nil {
				go s.work(next)
			}
		}
	}()
	var outcome messages.Outcome
	for a != nil {
		if a.job.Work.Python != nil {
			a = s.runBatch(a)
		}
		outcome = a.job.Execute(&a.Attempt, a)
		if a = s.finish(a, &outcome); a == nil {
			a = s.spare.await()
		}
	}
}

// finish reports an attempt and returns the next for the same worker, or nil.
func (s *Slots) finish(a *attempt, outcome *messages.Outcome) *attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, a.Ref.ID)
	s.releaseCores(a)
	if a.sending {
		s.sending--
	}
	if a.requeued {
		*outcome = a.job.StoppedOutcome(&a.Attempt, outcome)
	}
	outcome.Slot = int32(a.Slot)
	s.end(a, outcome)
	if a.job.Work.InProcesses() {
		s.commands.Done()
	}
	next := s.next()
	s.dispatch()
	s.notifyWhenDue(a, outcome.Duration)
	return next
}

// releaseCores frees an attempt's cores and its slot number, unless it has given them up already.
func (s *Slots) releaseCores(a *attempt) {
	if !a.released {
		a.released = true
		s.busy--
		s.free += a.cores()
		a.job.numbers.free(a.Slot)
	}
}

func (s *Slots) end(a *attempt, outcome *messages.Outcome) {
	s.reportEnd(a, outcome)
	a.job.attempts--
	*a.batchLive--
	s.dropIfUnused(a.job)
}

func (s *Slots) reportEnd(a *attempt, outcome *messages.Outcome) {
	s.reports = append(s.reports, messages.TaskStatus{Ref: a.Ref, State: messages.TaskEnded, Outcome: *outcome, Started: a.Started()})
}

// reportState reports where a live attempt stands. needs may be nil.
func (s *Slots) reportState(a *attempt, needs *messages.AttemptNeeds) {
	status := messages.TaskStatus{Ref: a.Ref, State: a.state, Started: a.Started(), Needs: needs}
	if status.Started == 0 && a.state != messages.TaskQueued { // its worker is just about to begin
		status.Started = s.Clock()
	}
	if a.Placement != nil {
		status.GPUs = a.Placement.GPUs
	}
	s.reports = append(s.reports, status)
}

// Clock reads the clock on which the starts of attempts are reported.
func (s *Slots) Clock() time.Duration { return s.env.Clock.Now() }

// notifyOnce asks for a call of Collect, unless one is on its way or there is nothing to collect.
func (s *Slots) notifyOnce() {
	if len(s.reports)+len(s.probed) > 0 && !s.notified {
		s.notified = true
		s.notify()
	}
}

func (s *Slots) armSweep() {
	if !s.sweeping {
		s.sweeping = true
		time.AfterFunc(sweepInterval, s.sweep)
	}
}

// sweep hands back what has waited too long, and tells the driver which queued attempts have started.
func (s *Slots) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweeping = false
	s.sweeps++
	switch waiting := len(s.queue); {
	case waiting == 0 || !s.isOverdue(s.queue[0]):
	case s.roundTrip > 0: // with an empty queue the cores would idle for a round trip, so the later ones stay
		s.handBack(func(a *attempt) bool { return a.Queued && s.isOverdue(a) })
	default:
		s.handBack(func(a *attempt) bool { return a.Queued })
		s.blocked = s.blocked || len(s.queue) < waiting
	}
	for _, a := range s.running {
		if a.startUnreported && a.state == messages.TaskRunning {
			a.startUnreported = false
			s.reportState(a, nil)
		}
	}
	s.dispatch()
	s.notifyOnce()
}

func (s *Slots) handBack(unwanted func(*attempt) bool) {
	s.queue = slices.DeleteFunc(s.queue, func(a *attempt) bool {
		if !unwanted(a) {
			return false
		}
		s.end(a, &messages.Outcome{Cause: messages.Returned})
		return true
	})
}

// Kill stops attempts. One that has not started is handed back.
func (s *Slots) Kill(m *messages.KillTask) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := map[messages.AttemptID]bool{}
	for _, id := range m.Attempts {
		switch a := s.running[id]; {
		case a == nil:
			waiting[id] = true
		case !m.Requeued:
			a.Stop(m.Force, m.KeepOutput)
		case !a.committed:
			a.requeued = true
			a.StopToCheckpoint(a.job.Work.Grace, m.Force, m.KeepOutput)
		}
	}
	s.handBack(func(a *attempt) bool { return waiting[a.Ref.ID] })
	s.dispatch()
	s.notifyOnce()
}

// StopAll drains the slots and stops what runs in them.
func (s *Slots) StopAll(force bool) {
	s.Drain()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.running {
		a.Stop(force, false)
	}
}

// Close stops all attempts and waits for the commands among them.
func (s *Slots) Close() {
	s.StopAll(false)
	s.commands.Wait()
	s.spare.dismiss()
}

// Drain hands back the attempts that have not started, and any that are launched later.
func (s *Slots) Drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	s.handBack(func(*attempt) bool { return true })
	s.notifyOnce()
}

// Commit lets an attempt publish its files.
func (s *Slots) Commit(id messages.AttemptID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.running[id]; a != nil && a.granted != nil && !a.requeued {
		close(a.granted)
		a.granted, a.committed = nil, true
	}
}

// Collect takes what has happened since the last call; with all, it also names every live attempt.
func (s *Slots) Collect(all bool) []messages.TaskStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	if all {
		s.reports = slices.DeleteFunc(s.reports, func(r messages.TaskStatus) bool { return r.State != messages.TaskEnded })
		for _, a := range s.running {
			s.reportState(a, a.job.NeedsOf(&a.Attempt))
		}
		for _, a := range s.queue {
			s.reportState(a, a.job.NeedsOf(&a.Attempt))
		}
	}
	// The reports are sent and kept as they are, so only the buffer is reused.
	reports := slices.Clone(s.reports)
	clear(s.reports)
	s.reports, s.notified = s.reports[:0], false
	return reports
}

// Idle reports that there is no live attempt and nothing to collect.
func (s *Slots) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.running)+len(s.queue)+len(s.reports) == 0
}
