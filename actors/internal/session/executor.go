package session

import (
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/messages"
)

// Slots runs the attempts of one executor. Every attempt that it is given is reported as ended exactly
// once, through Collect. No method waits for an attempt, and none changes the message that it is given.
type Slots interface {
	// Introduce makes a job known by its run, before any of its attempts is launched. For a run that is
	// known already, it only undoes ForgetJobs and sets whether the output is watched. An attempt that
	// prints more than outputLimit bytes fails; 0 means no limit.
	Introduce(job *messages.JobTemplate, outputLimit uint64)
	// Update sets whether a job's output is watched, and whether the job has ended. An ended job is dropped
	// once it has no attempt; its attempts are not stopped. A run that is not known is ignored.
	Update(*messages.UpdateJob)
	// ForgetJobs drops each job once it has no attempt, unless it is introduced again. It is called at the
	// start of a session, because the new driver will not say that the old one's jobs have ended.
	ForgetJobs()
	// Launch queues attempts, which start in order as cores come free. One that is marked Queued and gets no
	// core soon is handed back: it ends with the cause Returned.
	Launch([]messages.TaskLaunch)
	// Kill stops attempts. One that is still queued is handed back. Any other ends as Killed, unless it ends
	// by itself first. Force and KeepOutput hold for an attempt once any call has set them. Attempts that are
	// not live are ignored. With Requeued, a command gets its job's Grace, which a later Kill may cut short, and
	// the attempt ends as Killed and publishes nothing even if it ends by itself, unless Commit came first.
	Kill(*messages.KillTask)
	// Commit lets an attempt that has reported TaskCommitting publish its files. Any other is ignored.
	Commit(messages.AttemptID)
	// Drain hands back the attempts that have not started, and any that are launched later.
	Drain()
	// Collect returns the changes of state since the last call, oldest first, in a slice that the caller may
	// keep. With all, it returns the ends since the last call, and then the present state and the Needs of
	// every live attempt. Started is on Clock, and is 0 for an attempt that has not started.
	Collect(all bool) []messages.TaskStatus
	// Idle reports that there is no live attempt and nothing to collect.
	Idle() bool
	// Clock reads a monotonic clock that is always above 0.
	Clock() time.Duration
	// Probe starts to find out whether tasks could start here, and Probed returns the answers since its last
	// call. A probe may get no answer.
	Probe([]messages.Probe)
	Probed() []messages.ProbeResult
	// Fault says what is wrong with the host for tasks of any job, or is empty.
	Fault() string
	// SetRoundTrip says how far away the driver is, which queued attempts and reports allow for.
	SetRoundTrip(time.Duration)
	// Expect starts to fetch the files of tasks that may be launched later.
	Expect([]messages.UpcomingTask)
}

// probesPerUpdate keeps an update within a frame, since each answer may have a reason of 1 KiB.
const probesPerUpdate = 64

// RegisterPause is the time between registrations that get no answer.
const RegisterPause = 250 * time.Millisecond

// Executor is an executor's side of its sessions with the driver. It registers, sends heartbeats, passes the
// driver's orders to the Slots, and keeps each result until the driver has it on disk. It starts no goroutine
// and has no clock of its own, so a simulation can run it. It is not safe for concurrent use.
type Executor struct {
	send  func(messages.Message)
	slots Slots
	// hello gives a fresh registration, without its number.
	hello func() *messages.RegisterExecutor

	request     uint64
	address     string
	session     Session
	heartbeat   time.Duration
	outputLimit uint64
	silence     int
	// latestSession is the id of the session that was opened last, even once it is abandoned.
	latestSession uint64
	unsynced      unsyncedResults
	// echoed says that the driver repeats the clock of each heartbeat, which roundTrip needs.
	echoed    bool
	roundTrip roundTripMeter

	// signal names the signal that is ending the executor.
	signal string

	draining, leaving, done bool
	err                     error
}

// NewExecutor returns an Executor that has not registered yet. send must not block, and may lose messages.
func NewExecutor(slots Slots, hello func() *messages.RegisterExecutor, send func(messages.Message)) *Executor {
	return &Executor{send: send, slots: slots, hello: hello}
}

// Session is the id of the open session, or 0.
func (e *Executor) Session() uint64 { return e.session.ID }

// Draining reports whether Drain has been called, or ordered by the driver.
func (e *Executor) Draining() bool { return e.draining }

// Done reports that the executor should exit, and why if it was refused.
func (e *Executor) Done() (bool, error) { return e.done, e.err }

// Register abandons any session and asks for a new one.
func (e *Executor) Register() {
	e.session, e.silence = Session{}, 0
	if e.done = e.done || e.leaving; !e.done {
		e.request++
		e.sendRegistration()
	}
}

func (e *Executor) sendRegistration() {
	m := e.hello()
	m.Protocol, m.Request, m.Draining = messages.ProtocolVersion, e.request, e.draining
	e.address = m.Executor.Address
	e.send(m)
}

// Beat sends a heartbeat or repeats a registration, and returns the time until the next.
func (e *Executor) Beat() time.Duration {
	e.silence++
	switch {
	case e.session.ID == 0:
		e.sendRegistration()
	case e.silence > SilentBeats:
		e.Register()
	default:
		e.sendHeartbeat()
	}
	e.leaveIfDrained()
	return e.Interval()
}

func (e *Executor) sendHeartbeat() {
	m := &messages.Heartbeat{Link: e.session.Last(), Address: e.address, Fault: e.slots.Fault(), RoundTrip: e.roundTrip.estimate}
	if e.echoed {
		m.Clock = e.slots.Clock()
	}
	e.send(m)
}

// Interval is the time from one Beat to the next.
func (e *Executor) Interval() time.Duration {
	if e.session.ID == 0 {
		return RegisterPause
	}
	return e.heartbeat
}

// Handle takes a message from the driver.
func (e *Executor) Handle(message messages.Message) {
	switch m := message.(type) {
	case *messages.LaunchTask:
		if e.accept(m.Link) {
			for i := range m.Jobs {
				e.slots.Introduce(&m.Jobs[i], e.outputLimit)
			}
			e.slots.Launch(m.Tasks)
			e.slots.Probe(m.Probes)
			e.slots.Expect(m.Upcoming)
		}
	case *messages.KillTask:
		if e.accept(m.Link) {
			e.slots.Kill(m)
		}
	case *messages.CommitTask:
		if e.accept(m.Link) {
			e.slots.Commit(m.Attempt)
		}
	case *messages.UpdateJob:
		if e.accept(m.Link) {
			e.slots.Update(m)
		}
	case *messages.DrainExecutor:
		// The notice of a dropped connection may overtake it, and a new driver would not repeat it.
		if e.accept(m.Link) || m.Link.Session == e.latestSession && e.latestSession != 0 {
			e.Drain()
		}
	case *messages.HeartbeatAck:
		e.acknowledged(m)
	case *messages.RegisteredExecutor:
		if e.session.ID == 0 && m.Request == e.request && !e.done {
			e.open(m)
		}
	case *messages.RegisterExecutorFailed:
		if e.session.ID == 0 && m.Request == e.request {
			e.done, e.err = true, errors.New("the driver refused this executor: "+m.Reason)
		}
	case *messages.SessionClosed:
		if m.Session == e.session.ID && m.Session != 0 {
			e.Register()
		}
	}
}

func (e *Executor) accept(link messages.Link) bool { return e.inOrder(e.session.Accept(link)) }

// inOrder reports whether to act on a message. If an earlier one was lost, it asks for a new session.
func (e *Executor) inOrder(verdict Verdict) bool {
	switch verdict {
	case InOrder:
		e.silence = 0
	case Gap:
		e.Register()
	case Stale:
	}
	return verdict == InOrder
}

func (e *Executor) acknowledged(m *messages.HeartbeatAck) {
	if !e.inOrder(e.session.Compare(m.Link)) {
		return
	}
	if m.Echo != 0 {
		e.measure(e.slots.Clock() - m.Echo)
	}
	e.unsynced.acknowledge(m)
	e.leaveIfDrained()
}

// measure takes the round trip of a heartbeat. Until a few agree that the driver is far away, each is followed
// by another at once. That rules out a moment of load, and tells the driver early.
func (e *Executor) measure(sample time.Duration) {
	e.roundTrip.add(sample)
	e.slots.SetRoundTrip(e.roundTrip.estimate)
	if e.roundTrip.estimate > 0 && e.roundTrip.count < firstSamples {
		e.sendHeartbeat()
	}
}

// open starts a session by naming every attempt that this executor holds, ended or not.
func (e *Executor) open(m *messages.RegisteredExecutor) {
	e.session, e.latestSession, e.silence = Session{ID: m.Session}, m.Session, 0
	e.heartbeat, e.outputLimit = max(m.HeartbeatInterval, time.Millisecond), m.OutputLimit
	e.slots.ForgetJobs()
	e.report(append(e.unsynced.takeAll(), e.slots.Collect(true)...), true)
	if e.echoed = m.EchoesClock; e.echoed {
		e.sendHeartbeat()
	}
}

// Report sends what has happened in the slots. Without a session that waits for the next.
func (e *Executor) Report() {
	if e.session.ID != 0 {
		if tasks := e.slots.Collect(false); len(tasks) > 0 {
			e.report(tasks, false)
		}
		for probes := range slices.Chunk(e.slots.Probed(), probesPerUpdate) {
			e.send(&messages.StatusUpdate{Link: e.session.Next(), Probes: probes, Draining: e.draining, Clock: e.slots.Clock()})
		}
	}
	e.leaveIfDrained()
}

// report sends one update, or as many as it takes to keep each within a frame.
func (e *Executor) report(tasks []messages.TaskStatus, reconciled bool) {
	for {
		count, bytes, ended := 0, 0, false
		for ; count < len(tasks) && bytes <= messages.BatchBytes; count++ {
			bytes += tasks[count].Size()
			ended = ended || tasks[count].State == messages.TaskEnded
		}
		last := count == len(tasks)
		update := &messages.StatusUpdate{
			Link: e.session.Next(), Tasks: tasks[:count], Reconciled: reconciled && last, Draining: e.draining, Clock: e.slots.Clock(),
			Signal: e.signal, RoundTrip: e.roundTrip.estimate,
		}
		if ended {
			e.unsynced.add(update)
		}
		if e.send(update); last {
			return
		}
		tasks = tasks[count:]
	}
}

// Signalled names, in every later update, the signal that is ending the executor.
func (e *Executor) Signalled(name string) { e.signal = name }

// Drain finishes what has started, and leaves once the driver has the results on disk.
func (e *Executor) Drain() {
	if e.draining {
		return
	}
	e.draining = true
	e.slots.Drain()
	if e.session.ID != 0 {
		e.report(e.slots.Collect(false), false)
	}
	e.leaveIfDrained()
}

func (e *Executor) leaveIfDrained() {
	if !e.draining || e.leaving || !e.unsynced.empty() || !e.slots.Idle() {
		return
	}
	if e.leaving = true; e.session.ID == 0 {
		e.done = true
	} else {
		e.send(&messages.StatusUpdate{Link: e.session.Next(), Draining: true, Leaving: true, Clock: e.slots.Clock(), Signal: e.signal})
	}
}
