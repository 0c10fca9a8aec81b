package driver

import (
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/driver/internal/commit"
	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

// realWorld is the world of a running driver. Apart from post, only the actor calls it.
type realWorld struct {
	node    *node.Node
	journal *journal.Journal
	// roster is nil in a local run.
	roster *journal.Roster
	began  time.Time
	// self is set before ready is closed.
	self  *actor.PID
	ready chan struct{}

	reviveTimer, beatTimer *time.Timer
}

func newRealWorld() *realWorld {
	w := &realWorld{began: time.Now(), ready: make(chan struct{})}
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

func (w *realWorld) now() time.Duration { return time.Since(w.began) }

func (*realWorld) wall() time.Time { return time.Now() }

func (w *realWorld) send(address string, m messages.Message) {
	w.node.System().Root.Send(w.node.ExecutorAt(address), m)
}

func (w *realWorld) revive(after time.Duration) {
	if after <= 0 {
		w.post(new(messages.ReviveOffers))
	} else {
		w.reviveTimer.Reset(after)
	}
}

func (w *realWorld) beatAfter(interval time.Duration) { w.beatTimer.Reset(interval) }

func (w *realWorld) admit(id string, member node.Member) {
	<-w.ready
	if w.roster == nil {
		w.node.Admit(member, w.self)
	} else {
		w.roster.Add(id, member.Address, func() { w.node.Admit(member, w.self) })
	}
}

func (w *realWorld) evict(id, member string) {
	if w.roster == nil {
		w.node.Evict(member)
	} else {
		w.roster.Remove(id, func() { w.node.Evict(member) })
	}
}

// knock spares the wait for an executor of an earlier driver whose host says that nothing listens
// at its address. Any other failure may be the network's, and shows nothing.
func (w *realWorld) knock(id, address string, patience time.Duration) {
	conn, err := net.DialTimeout("tcp", address, patience)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		w.post(question(func(d *DriverActor) { d.giveUpAwaited(id) }))
	}
}

func (w *realWorld) load(run uint64, wanted int) { w.journal.Load(run, wanted) }

func (w *realWorld) record(batch *commit.Batch) { w.journal.Record(batch) }
