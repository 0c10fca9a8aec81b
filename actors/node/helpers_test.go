package node

import (
	"bytes"
	"io"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/messages"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

var testSecret = NewSecret()

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func startNode(t testing.TB, start func(Config) (*Node, error), config Config) *Node {
	t.Helper()
	if config.Secret == (Secret{}) {
		config.Secret = testSecret
	}
	n, err := start(config)
	check(t, err)
	t.Cleanup(n.Close)
	return n
}

// inbox is an actor that keeps what it receives, and the notices of its node.
type inbox struct {
	pid      *actor.PID
	received chan *actor.MessageEnvelope
}

func spawnInbox(t testing.TB, n *Node, name string) *inbox {
	t.Helper()
	box := &inbox{received: make(chan *actor.MessageEnvelope, 4096)}
	pid, err := n.Spawn(name, box)
	check(t, err)
	box.pid = pid
	n.Subscribe(pid)
	return box
}

func (b *inbox) Receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case actor.SystemMessage, actor.AutoReceiveMessage:
	default:
		b.received <- &actor.MessageEnvelope{Message: ctx.Message(), Sender: ctx.Sender()}
	}
}

func (b *inbox) next(t testing.TB) *actor.MessageEnvelope {
	t.Helper()
	select {
	case envelope := <-b.received:
		return envelope
	case <-time.After(patience):
		t.Fatal("timed out waiting for a message")
		return nil
	}
}

// expect fails unless the very next message is a T.
func expect[T any](t testing.TB, b *inbox) T {
	t.Helper()
	message := b.next(t).Message
	typed, ok := message.(T)
	if !ok {
		t.Fatalf("got %T %.100v, want a %T", message, message, typed)
	}
	return typed
}

// await skips messages until a T comes.
func await[T any](t testing.TB, b *inbox) T {
	t.Helper()
	for {
		if typed, ok := b.next(t).Message.(T); ok {
			return typed
		}
	}
}

func expectBeat(t testing.TB, b *inbox, seq uint64) {
	t.Helper()
	if got := expect[*messages.Heartbeat](t, b).Link.Seq; got != seq {
		t.Fatalf("got heartbeat %d, want %d", got, seq)
	}
}

func beat(seq uint64) *messages.Heartbeat { return &messages.Heartbeat{Link: messages.Link{Seq: seq}} }

// pair is a driver and an executor, each with an inbox under its well-known name.
type pair struct {
	driver, executor     *Node
	atDriver, atExecutor *inbox
}

func newPair(t testing.TB, driver, executor *Node) pair {
	t.Helper()
	return pair{driver, executor, spawnInbox(t, driver, DriverName), spawnInbox(t, executor, ExecutorName)}
}

func startPair(t testing.TB) pair {
	t.Helper()
	driver := startNode(t, StartDriver, Config{})
	return newPair(t, driver, startNode(t, StartExecutor, Config{Driver: driver.Address()}))
}

func (p pair) up(message any) { p.executor.System().Root.Send(p.executor.Driver(), message) }

func (p pair) down(message any) {
	p.driver.System().Root.Send(p.driver.ExecutorAt(p.executor.Address()), message)
}

func (p pair) exchange(t testing.TB, seq uint64) {
	t.Helper()
	p.up(beat(seq))
	expectBeat(t, p.atDriver, seq)
	p.down(beat(seq))
	expectBeat(t, p.atExecutor, seq)
}

// serve runs handle for each connection to a new loopback port.
func serve(t testing.TB, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// tunnel forwards a port, as ssh does.
type tunnel struct {
	address string

	mu     sync.Mutex
	target string
	conns  []net.Conn
}

func startTunnel(t testing.TB, target string) *tunnel {
	t.Helper()
	tun := &tunnel{target: target}
	tun.address = serve(t, tun.forward)
	return tun
}

func (tun *tunnel) forward(near net.Conn) {
	tun.mu.Lock()
	target := tun.target
	tun.conns = append(tun.conns, near)
	tun.mu.Unlock()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}

// redirect cuts the connections so far, and leads later ones to target.
func (tun *tunnel) redirect(target string) {
	tun.mu.Lock()
	defer tun.mu.Unlock()
	tun.target = target
	for _, conn := range tun.conns {
		_ = conn.Close()
	}
}

func (tun *tunnel) dials() int {
	tun.mu.Lock()
	defer tun.mu.Unlock()
	return len(tun.conns)
}

// vacated returns the address of a driver that has just stopped.
func vacated(t testing.TB) string {
	t.Helper()
	n := startNode(t, StartDriver, Config{})
	n.Close()
	return n.Address()
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
