package node

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/asynkron/protoactor-go/remote"

	"github.com/muster/muster/messages"
)

func (ls *links) count() int {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return len(ls.live)
}

func TestBurstOfLargestMessagesArrivesInOrder(t *testing.T) {
	p := startPair(t)
	const count = 100 // several times what one gRPC message may hold
	payload := strings.Repeat("x", messages.MaxFrameBytes)
	for seq := range uint64(count) {
		p.down(&messages.Heartbeat{Link: messages.Link{Seq: seq}, Address: payload})
	}
	for seq := range uint64(count) {
		if got := expect[*messages.Heartbeat](t, p.atExecutor); got.Link.Seq != seq || got.Address != payload {
			t.Fatalf("message %d arrived as %d with %d bytes", seq, got.Link.Seq, len(got.Address))
		}
	}
}

func TestOneCutUnderTrafficIsOneDrop(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	tun := startTunnel(t, driver.Address())
	p := newPair(t, driver, startNode(t, StartExecutor, Config{Driver: tun.address}))
	// Dials are no measure: the watch for standbys shares the connection, and may redial one that was just cut.
	var opened, ended atomic.Int32
	p.executor.System().EventStream.Subscribe(func(event any) {
		switch event.(type) {
		case *remote.EndpointConnectedEvent:
			opened.Add(1)
		case *remote.EndpointTerminatedEvent:
			ended.Add(1)
		}
	})
	const cuts, burst = 5, 500
	var seq uint64
	for range cuts {
		p.exchange(t, seq)
		tun.redirect(driver.Address())
		for range burst {
			p.up(&messages.HeartbeatAck{})
		}
		if got := expect[Dropped](t, p.atExecutor); got.Address != tun.address {
			t.Fatalf("dropped %q, want %q", got.Address, tun.address)
		}
		seq++
		p.up(beat(seq))
		if got := await[*messages.Heartbeat](t, p.atDriver).Link.Seq; got != seq {
			t.Fatalf("got heartbeat %d, want %d", got, seq)
		}
	}
	p.exchange(t, seq)
	if opened.Load() != cuts+1 || ended.Load() != cuts {
		t.Errorf("%d cuts ended %d streams and opened %d", cuts, ended.Load(), opened.Load())
	}
}

func TestFirstMessageAfterAFailedDialArrives(t *testing.T) {
	address := vacated(t)
	executor := startNode(t, StartExecutor, Config{Driver: address})
	atExecutor := spawnInbox(t, executor, ExecutorName)
	for seq := range uint64(3) {
		executor.System().Root.Send(executor.Driver(), beat(99))
		expect[Dropped](t, atExecutor)

		driver := startNode(t, StartDriver, Config{Listen: address})
		atDriver := spawnInbox(t, driver, DriverName)
		executor.System().Root.Send(executor.Driver(), beat(seq))
		expectBeat(t, atDriver, seq)
		driver.Close()
		expect[Dropped](t, atExecutor)
	}
}

func TestNewDriverEpochKeepsTheConnection(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	tun := startTunnel(t, driver.Address())
	p := newPair(t, driver, startNode(t, StartExecutor, Config{Driver: tun.address}))
	for epoch, id := range []string{"d/1", "d/2", "d/3"} {
		p.executor.Admit(Member{ID: id}, nil)
		p.up(beat(uint64(epoch)))
		expectBeat(t, p.atDriver, uint64(epoch))
		if change := expect[TopologyChanged](t, p.atExecutor); len(change.Left) != min(epoch, 1) {
			t.Fatalf("admitting %s gave %+v", id, change)
		}
	}
	p.exchange(t, 3)
	if tun.dials() != 1 {
		t.Fatalf("%d dials, want 1", tun.dials())
	}

	p.executor.Evict("d/3")
	expect[TopologyChanged](t, p.atExecutor)
	p.exchange(t, 4)
	if tun.dials() != 2 {
		t.Errorf("%d dials after the driver was given up, want 2", tun.dials())
	}
}

func TestMessageSentOnAdmissionReachesASuccessorAtTheSameAddress(t *testing.T) {
	p := startPair(t)
	for session := range uint64(30) {
		p.driver.Admit(Member{ID: strings.Repeat("e", int(session)+1), Address: p.executor.Address()}, p.atDriver.pid)
		expect[TopologyChanged](t, p.atDriver)
		expect[Admitted](t, p.atDriver)
		p.down(beat(session))
		expectBeat(t, p.atExecutor, session)
	}
}
