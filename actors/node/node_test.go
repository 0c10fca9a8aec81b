package node

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/messages"
)

func TestLocalNodeJoinsBothActors(t *testing.T) {
	n := Local(zerolog.Nop())
	defer n.Close()
	newPair(t, n, n).exchange(t, 1)
	check(t, n.Reach(t.Context(), n.Address()))
	if _, err := n.Spawn(DriverName, &inbox{}); err == nil {
		t.Error("two actors got one name")
	}
}

func TestCloseUnderTrafficLeavesNoGoroutine(t *testing.T) {
	dialing := make(chan struct{}, 1)
	silent := serve(t, func(conn net.Conn) {
		dialing <- struct{}{}
		_, _ = io.Copy(io.Discard, conn)
	})
	before := runtime.NumGoroutine()
	for round := range 10 {
		p := startPair(t)
		p.exchange(t, 0)
		p.driver.Admit(Member{"e", p.executor.Address()}, nil)
		p.driver.System().Root.Send(p.driver.ExecutorAt(silent), beat(0))
		<-dialing

		var busy sync.WaitGroup
		busy.Go(func() {
			for seq := range uint64(1000) {
				p.up(beat(seq))
				p.down(beat(seq))
			}
		})
		nodes := []*Node{p.driver, p.executor}
		nodes[round%2].Close()
		nodes[1-round%2].Close()
		busy.Wait()
	}
	defer func() {
		if t.Failed() {
			_ = pprof.Lookup("goroutine").WriteTo(t.Output(), 1)
		}
	}()
	eventually(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= before })
}

func TestPortIsFreeOnceCloseReturns(t *testing.T) {
	address := vacated(t)
	for range 200 {
		startNode(t, StartDriver, Config{Listen: address}).Close()
	}
}

func TestIdleNodesAreSmall(t *testing.T) {
	const count = 20
	driver := startNode(t, StartDriver, Config{})
	before := liveHeap()
	for range count {
		startNode(t, StartExecutor, Config{Driver: driver.Address()})
	}
	if each := (liveHeap() - before) / count; each > 256<<10 {
		t.Errorf("an idle node holds %d KiB", each>>10)
	}
}

func TestLibraryLogsAreQuietAndHoldNoBodies(t *testing.T) {
	const private = "PASSWORD=swordfish"
	run := func(level zerolog.Level) string {
		var logs logBuffer
		log := zerolog.New(&logs).Level(level)
		driver := startNode(t, StartDriver, Config{Log: log})
		p := newPair(t, driver, startNode(t, StartExecutor, Config{Driver: driver.Address(), Log: log}))
		driver.System().Root.Send(actor.NewPID(driver.Address(), "nobody"), &messages.Heartbeat{Address: private})
		p.exchange(t, 1)
		driver.Close()
		expect[Dropped](t, p.atExecutor)
		p.up(beat(2))
		expect[Dropped](t, p.atExecutor)
		p.executor.Close()
		return logs.String()
	}
	if logs := run(zerolog.InfoLevel); logs != "" {
		t.Errorf("routine events were logged at info or above:\n%s", logs)
	}
	if logs := run(zerolog.TraceLevel); strings.Contains(logs, private) || !strings.Contains(logs, `"type":"*messages.Heartbeat"`) {
		t.Errorf("want the dead letter's type and not its body:\n%s", logs)
	}
}

func TestMessageThatCannotBeSentIsLogged(t *testing.T) {
	var logs logBuffer
	driver := startNode(t, StartDriver, Config{Log: zerolog.New(&logs).Level(zerolog.InfoLevel)})
	p := newPair(t, driver, startNode(t, StartExecutor, Config{Driver: driver.Address()}))
	p.down(Member{ID: "private"})
	p.exchange(t, 1)
	if text := logs.String(); !strings.Contains(text, `"type":"node.Member"`) || strings.Contains(text, "private") {
		t.Errorf("want the message's type and not its body:\n%s", text)
	}
}

func TestCloseDoesNotWaitForAPeerStuckInItsHandshake(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	keys, err := newIdentity(testSecret, clientRole)
	check(t, err)
	stuck, err := tls.Dial("tcp", driver.Address(), keys.clientConfig(driverRole))
	check(t, err)
	defer stuck.Close()

	// Left to gRPC, the connection would last until connectTimeout.
	check(t, stuck.SetReadDeadline(time.Now().Add(connectTimeout/2)))
	go driver.Close()
	if _, err := io.Copy(io.Discard, stuck); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection is still open")
	}
}
