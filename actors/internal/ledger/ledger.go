// Package ledger is an executor's side of the protocol: its session with the driver, and the
// results that the driver does not have on disk yet. It is synchronous and reads no clock.
package ledger

import (
	"errors"
	"time"

	"github.com/muster/muster/actors/internal/session"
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
	// not live are ignored.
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
}

// RegisterPause is the time between registrations that get no answer.
const RegisterPause = 250 * time.Millisecond

// Ledger talks to the driver for one executor.
type Ledger struct {
	send  func(messages.Message)
	slots Slots
	// hello gives a fresh registration, without its number.
	hello func() *messages.RegisterExecutor

	request     uint64
	address     string
	session     session.Session
	heartbeat   time.Duration
	outputLimit uint64
	silence     int
	// latestSession is the id of the session that was opened last, even once it is abandoned.
	latestSession uint64
	unsynced      unsyncedResults

	draining, leaving, done bool
	err                     error
}

// New returns a ledger that has not registered yet.
func New(slots Slots, hello func() *messages.RegisterExecutor, send func(messages.Message)) *Ledger {
	return &Ledger{send: send, slots: slots, hello: hello}
}

// Session is the id of the open session, or 0.
func (l *Ledger) Session() uint64 { return l.session.ID }

// Done reports that the executor should exit, and why if it was refused.
func (l *Ledger) Done() (bool, error) { return l.done, l.err }

// Register abandons any session and asks for a new one.
func (l *Ledger) Register() {
	l.session, l.silence = session.Session{}, 0
	if l.done = l.done || l.leaving; !l.done {
		l.request++
		l.sendRegistration()
	}
}

func (l *Ledger) sendRegistration() {
	m := l.hello()
	m.Protocol, m.Request, m.Draining = messages.ProtocolVersion, l.request, l.draining
	l.address = m.Executor.Address
	l.send(m)
}

// Beat sends a heartbeat or repeats a registration, and returns the time until the next.
func (l *Ledger) Beat() time.Duration {
	l.silence++
	switch {
	case l.session.ID == 0:
		l.sendRegistration()
	case l.silence > session.SilentBeats:
		l.Register()
	default:
		l.send(&messages.Heartbeat{Link: l.session.Last(), Address: l.address})
	}
	l.leaveIfDrained()
	return l.Interval()
}

// Interval is the time from one Beat to the next.
func (l *Ledger) Interval() time.Duration {
	if l.session.ID == 0 {
		return RegisterPause
	}
	return l.heartbeat
}

// Handle takes a message from the driver.
func (l *Ledger) Handle(message messages.Message) {
	switch m := message.(type) {
	case *messages.LaunchTask:
		if l.accept(m.Link) {
			for i := range m.Jobs {
				l.slots.Introduce(&m.Jobs[i], l.outputLimit)
			}
			l.slots.Launch(m.Tasks)
		}
	case *messages.KillTask:
		if l.accept(m.Link) {
			l.slots.Kill(m)
		}
	case *messages.CommitTask:
		if l.accept(m.Link) {
			l.slots.Commit(m.Attempt)
		}
	case *messages.UpdateJob:
		if l.accept(m.Link) {
			l.slots.Update(m)
		}
	case *messages.DrainExecutor:
		// The news of a dropped connection may overtake it, and a new driver would not repeat it.
		if l.accept(m.Link) || m.Link.Session == l.latestSession && l.latestSession != 0 {
			l.Drain()
		}
	case *messages.HeartbeatAck:
		l.acknowledged(m)
	case *messages.RegisteredExecutor:
		if l.session.ID == 0 && m.Request == l.request && !l.done {
			l.open(m)
		}
	case *messages.RegisterExecutorFailed:
		if l.session.ID == 0 && m.Request == l.request {
			l.done, l.err = true, errors.New("the driver refused this executor: "+m.Reason)
		}
	case *messages.SessionClosed:
		if m.Session == l.session.ID && m.Session != 0 {
			l.Register()
		}
	}
}

func (l *Ledger) accept(link messages.Link) bool { return l.judge(l.session.Accept(link)) }

func (l *Ledger) judge(verdict session.Verdict) bool {
	switch verdict {
	case session.InOrder:
		l.silence = 0
	case session.Gap:
		l.Register()
	case session.Stale:
	}
	return verdict == session.InOrder
}

func (l *Ledger) acknowledged(m *messages.HeartbeatAck) {
	if !l.judge(l.session.Compare(m.Link)) {
		return
	}
	l.unsynced.acknowledge(m)
	l.leaveIfDrained()
}

// open starts a session by naming every attempt that this executor holds, ended or not.
func (l *Ledger) open(m *messages.RegisteredExecutor) {
	l.session, l.latestSession, l.silence = session.Session{ID: m.Session}, m.Session, 0
	l.heartbeat, l.outputLimit = max(m.HeartbeatInterval, time.Millisecond), m.OutputLimit
	l.slots.ForgetJobs()
	l.report(append(l.unsynced.takeAll(), l.slots.Collect(true)...), true)
}

// Report sends what has happened in the slots. Without a session that waits for the next.
func (l *Ledger) Report() {
	if l.session.ID != 0 {
		if tasks := l.slots.Collect(false); len(tasks) > 0 {
			l.report(tasks, false)
		}
	}
	l.leaveIfDrained()
}

// report sends one update, or as many as it takes to keep each within a frame.
func (l *Ledger) report(tasks []messages.TaskStatus, reconciled bool) {
	for {
		count, bytes, ended := 0, 0, false
		for ; count < len(tasks) && bytes <= messages.BatchBytes; count++ {
			bytes += tasks[count].Size()
			ended = ended || tasks[count].State == messages.TaskEnded
		}
		last := count == len(tasks)
		update := &messages.StatusUpdate{
			Link: l.session.Next(), Tasks: tasks[:count], Reconciled: reconciled && last, Draining: l.draining, Clock: l.slots.Clock(),
		}
		if ended {
			l.unsynced.add(update)
		}
		if l.send(update); last {
			return
		}
		tasks = tasks[count:]
	}
}

// Drain finishes what has started, and leaves once the driver has the results on disk.
func (l *Ledger) Drain() {
	if l.draining {
		return
	}
	l.draining = true
	l.slots.Drain()
	if l.session.ID != 0 {
		l.report(l.slots.Collect(false), false)
	}
	l.leaveIfDrained()
}

func (l *Ledger) leaveIfDrained() {
	if !l.draining || l.leaving || !l.unsynced.empty() || !l.slots.Idle() {
		return
	}
	if l.leaving = true; l.session.ID == 0 {
		l.done = true
	} else {
		l.send(&messages.StatusUpdate{Link: l.session.Next(), Draining: true, Leaving: true, Clock: l.slots.Clock()})
	}
}
