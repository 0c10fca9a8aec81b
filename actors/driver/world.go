package driver

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/actors/driver/internal/roster"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

// realWorld is the world of a running driver. Apart from post and probe, only the actor calls it.
type realWorld struct {
	node    *node.Node
	journal *journal.Journal
	roster  memberFile
	began   time.Time
	// self and node are set before ready is closed.
	self  *actor.PID
	ready chan struct{}

	reviveTimer, beatTimer *time.Timer
}

// memberFile lists the executors for the next driver. Add and Remove do not wait: they call saved
// once the list has changed, and in the order in which they were called. Close waits for a write under way.
type memberFile interface {
	Add(id, address string, saved func())
	Remove(id string, saved func())
	Close()
}

var _ memberFile = (*roster.Roster)(nil)

// noMemberFile is for a local run, which has no next driver.
type noMemberFile struct{}

func (noMemberFile) Add(_, _ string, saved func()) { saved() }
func (noMemberFile) Remove(_ string, saved func()) { saved() }
func (noMemberFile) Close()                        {}

func newRealWorld() *realWorld {
	w := &realWorld{roster: noMemberFile{}, began: time.Now(), ready: make(chan struct{})}
	w.reviveTimer = time.AfterFunc(time.Hour, func() { w.post(new(messages.ReviveOffers)) })
	w.beatTimer = time.AfterFunc(time.Hour, func() { w.post(beat{}) })
	w.stopTimers()
	return w
}

func (w *realWorld) stopTimers() {
	w.reviveTimer.Stop()
	w.beatTimer.Stop()
}

// post sends the actor a message, from any goroutine.
func (w *realWorld) post(message any) {
	if <-w.ready; w.self != nil {
		w.node.System().Root.Send(w.self, message)
	}
}

func (w *realWorld) clocks() (time.Duration, time.Time) {
	now := time.Now()
	return now.Sub(w.began), now
}

func (w *realWorld) perform(ready *control.Ready) {
	for _, send := range ready.Sends {
		w.node.System().Root.Send(w.node.ExecutorAt(send.Address), send.Message)
	}
	for _, change := range ready.Members {
		w.changeMember(change)
	}
	w.journal.Perform(ready)
	for _, answer := range ready.Answers {
		answer.To <- answer.Reply
	}
	if ready.Revive {
		w.post(new(messages.ReviveOffers))
	}
	if ready.WakeAfter > 0 {
		w.reviveTimer.Reset(ready.WakeAfter)
	}
}

func (w *realWorld) beatAfter(interval time.Duration) { w.beatTimer.Reset(interval) }

func (w *realWorld) changeMember(change control.MemberChange) {
	<-w.ready
	if change.Join {
		w.roster.Add(change.Executor, change.Address, func() { w.node.Admit(node.Member{ID: change.Member, Address: change.Address}, w.self) })
	} else {
		w.roster.Remove(change.Executor, func() { w.node.Evict(change.Member) })
	}
}

// returnTime is enough for an executor that lives to register with a new driver.
const returnTime = 3 * session.RegisterPause

// probe spares the wait for an executor of an earlier driver whose port is closed. It first gives the
// executor time to return, since a firewall between it and this driver would answer the same.
func (w *realWorld) probe(id, address string, timeout time.Duration) {
	if node.Gone(address, timeout) {
		time.AfterFunc(returnTime, func() { w.post(control.ExecutorGone{ID: id}) })
	}
}
