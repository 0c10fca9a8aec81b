package node

import (
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/messages"
)

func silentAddress(t testing.TB) string {
	return serve(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
}

func startReversePair(t testing.TB, driver *Node, way string) pair {
	t.Helper()
	return newPair(t, driver, startNode(t, StartExecutor, Config{Driver: way, Advertise: newReverseAddress()}))
}

func TestDialBackWantsTheNodeThatAsked(t *testing.T) {
	t.Parallel()
	p, other := startPair(t), startPair(t)
	if reply := p.driver.DialBack(t.Context(), p.executor.DialBackRequest(patience)); reply.ReverseAddress != "" {
		t.Errorf("an executor that can be dialled got %+v", reply)
	}
	made := map[string]bool{}
	for address, reason := range map[string]string{vacated(t): "refused", other.executor.Address(): "another executor", silentAddress(t): "deadline"} {
		request := p.executor.DialBackRequest(dialPatience)
		request.Address = address
		reply := p.driver.DialBack(t.Context(), request)
		if !isReverseAddress(reply.ReverseAddress) || made[reply.ReverseAddress] || !strings.Contains(reply.Reason, reason) {
			t.Errorf("got %+v, want a new address because of %q", reply, reason)
		}
		made[reply.ReverseAddress] = true
		if Gone(reply.ReverseAddress, time.Second) {
			t.Error("an executor that was never dialled counts as gone")
		}
	}
}

func TestOneConnectionCarriesBothDirectionsInOrder(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	way := startTunnel(t, driver.Address())
	p := startReversePair(t, driver, way.address)
	p.exchange(t, 1)
	// Together these are far over the limit of one gRPC message.
	const count = 300
	for seq := range uint64(count) {
		p.down(&messages.Heartbeat{Link: messages.Link{Seq: seq}, Fault: strings.Repeat("x", 100<<10)})
	}
	for seq := range uint64(count) {
		expectBeat(t, p.atExecutor, seq)
	}

	// An eviction ends the driver's writer, and the next one finds the channel again.
	driver.Admit(Member{"e", p.executor.Address()}, nil)
	expect[TopologyChanged](t, p.atDriver)
	driver.Evict("e")
	expect[TopologyChanged](t, p.atDriver)
	p.exchange(t, 2)
	if way.dials() != 1 {
		t.Errorf("the executor dialled %d times", way.dials())
	}

	way.redirect(driver.Address())
	if dropped := expect[Dropped](t, p.atDriver); dropped.Address != p.executor.Address() {
		t.Errorf("got %+v", dropped)
	}
	expect[Dropped](t, p.atExecutor)
	p.exchange(t, 3)
}

// A NAT that forgets a connection tells neither side.
func TestANewConnectionReplacesOneThatTheDriverStillTrusts(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	p := startReversePair(t, driver, driver.Address())
	p.exchange(t, 1)
	p.executor = startNode(t, StartExecutor, Config{Driver: driver.Address(), Advertise: p.executor.Address()})
	p.atExecutor = spawnInbox(t, p.executor, ExecutorName)
	p.up(beat(2))
	await[Dropped](t, p.atDriver)
	p.down(beat(3))
	expectBeat(t, p.atExecutor, 3)
}

func TestAnExecutorWithAnAddressOfNoUseIsAnsweredAllTheSame(t *testing.T) {
	t.Parallel()
	stranger := startPair(t)
	for _, address := range []string{vacated(t), silentAddress(t), stranger.executor.Address()} {
		driver := startNode(t, StartDriver, Config{})
		newPair(t, driver, startNode(t, StartExecutor, Config{Driver: driver.Address(), Listen: "127.0.0.1:0", Advertise: address})).exchange(t, 1)
	}
	stranger.exchange(t, 2)
}

func TestExecutorsThatHaveLeftLeaveNothingAtTheDriver(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	atDriver := spawnInbox(t, driver, DriverName)
	before := runtime.NumGoroutine()
	for range 20 {
		executor := startNode(t, StartExecutor, Config{Driver: driver.Address(), Advertise: newReverseAddress()})
		pair{driver, executor, atDriver, spawnInbox(t, executor, ExecutorName)}.exchange(t, 1)
		executor.Close()
		expect[Dropped](t, atDriver)
	}
	eventually(t, "their goroutines have ended", func() bool { return runtime.NumGoroutine() < before+10 })
}
