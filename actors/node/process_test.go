package node

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/scheduler"
	"github.com/rs/zerolog"

	"github.com/muster/muster/messages"
)

const (
	partVariable = "MUSTER_NODE_TEST_PART"
	beatInterval = 20 * time.Millisecond
	missedBeats  = 40
)

// TestMain lets the test binary play a part in another process.
func TestMain(m *testing.M) {
	part := os.Getenv(partVariable)
	if part == "" {
		os.Exit(m.Run())
	}
	if err := play(part, os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the test, however that ends
}

func play(part, address, secretText string) error {
	secret, err := ParseSecret(secretText)
	if err != nil {
		return err
	}
	log := zerolog.New(os.Stderr).Level(zerolog.DebugLevel)
	var n *Node
	switch part {
	case "driver":
		if n, err = StartDriver(Config{Listen: address, Secret: secret, Log: log}); err == nil {
			_, err = n.Spawn(DriverName, &listener{node: n, members: map[string]*heard{}})
		}
	case "executor":
		if n, err = StartExecutor(Config{Driver: address, Secret: secret, Log: log}); err == nil {
			_, err = n.Spawn(ExecutorName, &beater{node: n})
		}
	case "relay":
		err = playRelay(address, secret)
	case "echo":
		err = playEcho(address, secret)
	case "panic":
		_, err = Local(log).Spawn("faulty", faulty{})
	case "panic unlogged":
		_, err = Local(zerolog.Nop()).Spawn("faulty", faulty{})
	case "panic in child":
		_, err = Local(log).Spawn("parent", parent{})
	}
	return err
}

type tick struct{}

func startTicks(ctx actor.Context) {
	scheduler.NewTimerScheduler(ctx.ActorSystem().Root).SendRepeatedly(0, beatInterval, ctx.Self(), tick{})
}

// listener admits whoever beats, as "<pid>/<session>", and evicts whoever falls silent.
type listener struct {
	node     *Node
	members  map[string]*heard
	sessions int
}

type heard struct {
	id       string
	admitted bool
	missed   int
}

func (l *listener) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *actor.Started:
		startTicks(ctx)
	case *messages.Heartbeat:
		member := l.members[message.Address]
		if member == nil {
			l.sessions++
			member = &heard{id: fmt.Sprintf("%d/%d", message.Link.Session, l.sessions)}
			l.members[message.Address] = member
			l.node.Admit(Member{member.id, message.Address}, ctx.Self())
		}
		if member.missed = 0; member.admitted {
			ctx.Send(l.node.ExecutorAt(message.Address), &messages.HeartbeatAck{Link: messages.Link{Session: uint64(os.Getpid())}})
		}
	case Admitted:
		for _, member := range l.members {
			member.admitted = member.admitted || member.id == message.ID
		}
	case tick:
		for address, member := range l.members {
			if member.missed++; member.missed > missedBeats {
				l.node.Evict(member.id)
				delete(l.members, address)
			}
		}
	}
}

// beater beats, and lists whichever driver answers as "<pid>/".
type beater struct{ node *Node }

func (b *beater) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *actor.Started:
		startTicks(ctx)
	case tick:
		ctx.Send(b.node.Driver(), &messages.Heartbeat{Link: messages.Link{Session: uint64(os.Getpid())}, Address: b.node.Address()})
	case *messages.HeartbeatAck:
		b.node.Admit(Member{ID: fmt.Sprintf("%d/", message.Link.Session)}, nil)
	}
}

type faulty struct{}

func (faulty) Receive(actor.Context) { panic("broken invariant") }

type parent struct{}

func (parent) Receive(ctx actor.Context) {
	if _, ok := ctx.Message().(*actor.Started); ok {
		ctx.Spawn(actor.PropsFromFunc(faulty{}.Receive))
	}
}

type process struct {
	*exec.Cmd
	logs logBuffer
}

func startProcess(t testing.TB, part, address string) *process {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	p := &process{Cmd: exec.CommandContext(t.Context(), self, address, testSecret.Text())}
	p.Env = append(os.Environ(), partVariable+"="+part)
	p.Stderr = &p.logs
	_, err = p.StdinPipe()
	check(t, err)
	check(t, p.Start())
	t.Cleanup(func() {
		_ = p.Wait()
		if t.Failed() || strings.Contains(p.logs.String(), "DATA RACE") {
			t.Errorf("log of the %s:\n%s", part, &p.logs)
		}
	})
	return p
}

// awaitHistory waits until p's ClusterTopology events show other joining and leaving just so.
func (p *process) awaitHistory(t *testing.T, other *process, want ...string) {
	t.Helper()
	isOther := func(id string) bool { return strings.HasPrefix(id, fmt.Sprintf("%d/", other.Process.Pid)) }
	eventually(t, fmt.Sprint("the topology shows ", want), func() bool {
		var history []string
		for line := range strings.Lines(p.logs.String()) {
			var event struct {
				Message      string
				Joined, Left []string
			}
			if json.Unmarshal([]byte(line), &event) != nil || event.Message != "ClusterTopology" {
				continue
			}
			if slices.ContainsFunc(event.Left, isOther) {
				history = append(history, "left")
			}
			if slices.ContainsFunc(event.Joined, isOther) {
				history = append(history, "joined")
			}
		}
		return slices.Equal(history, want)
	})
}

func TestProcessesJoinAreEvictedAndRejoin(t *testing.T) {
	address := vacated(t)
	early := startProcess(t, "executor", address)
	eventually(t, "a dial fails", func() bool { return strings.Contains(early.logs.String(), "connection dropped") })
	driver := startProcess(t, "driver", address)
	frozen := startProcess(t, "executor", address)
	for _, executor := range []*process{early, frozen} {
		driver.awaitHistory(t, executor, "joined")
		executor.awaitHistory(t, driver, "joined")
	}

	check(t, early.Process.Kill())
	check(t, frozen.Process.Signal(syscall.SIGSTOP))
	driver.awaitHistory(t, early, "joined", "left")
	driver.awaitHistory(t, frozen, "joined", "left")

	check(t, frozen.Process.Signal(syscall.SIGCONT))
	driver.awaitHistory(t, frozen, "joined", "left", "joined")

	check(t, driver.Process.Kill())
	_ = driver.Wait()
	successor := startProcess(t, "driver", address)
	successor.awaitHistory(t, frozen, "joined")
	frozen.awaitHistory(t, successor, "joined")
	frozen.awaitHistory(t, driver, "joined", "left")
}

func TestPanicInAnActorEndsTheProcess(t *testing.T) {
	for part, detail := range map[string]string{"panic": "faulty.Receive", "panic unlogged": "faulty.Receive", "panic in child": `"actor":"parent/`} {
		p := startProcess(t, part, "")
		eventually(t, "the panic is logged", func() bool { return strings.Contains(p.logs.String(), "broken invariant") })
		_ = p.Wait()
		if logs := p.logs.String(); p.ProcessState.ExitCode() != crashStatus || !strings.Contains(logs, detail) {
			t.Errorf("%s: got %v, want status %d and %s in the log", part, p.ProcessState, crashStatus, detail)
		}
	}
}
