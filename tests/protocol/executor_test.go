package protocol

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/grpc"

	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/tests/harness"
)

// fakeDriver has a real executor, whose heartbeats are an hour apart unless a test says otherwise.
type fakeDriver struct {
	*peer
	executor          *executor.Executor
	dir               string
	heartbeat         time.Duration
	request           uint64
	session, sequence uint64
}

func newFakeDriver(t *testing.T, cpus int) *fakeDriver {
	t.Parallel()
	d := &fakeDriver{dir: t.TempDir(), heartbeat: time.Hour}
	secretFile := filepath.Join(d.dir, "secret")
	secret, err := node.EnsureSecret(secretFile)
	check(t, err)
	member, err := node.StartDriver(node.Config{Secret: secret, Services: func(_ any, stream grpc.ServerStream) error {
		if err := stream.RecvMsg(new(messages.HelloRequest)); err != nil {
			return err
		}
		return stream.SendMsg(new(messages.Empty))
	}})
	d.peer = newPeer(t, member, err, node.DriverName)
	d.routine = func(m messages.Message) bool {
		repeated, ok := m.(*messages.RegisterExecutor)
		return ok && repeated.Request <= d.request
	}
	d.executor, err = executor.Start(t.Context(), executor.Config{Driver: member.Address(), SecretFile: secretFile, Machine: executor.Machine{CPUs: cpus}})
	check(t, err)
	t.Cleanup(d.executor.Close)
	return d
}

func (d *fakeDriver) awaitRegistration() {
	d.t.Helper()
	m := d.expect(fmt.Sprint("RegisterExecutor request ", d.request+1))[0].(*messages.RegisterExecutor)
	d.request, d.other = m.Request, func() *actor.PID { return d.node.ExecutorAt(m.Executor.Address) }
}

// accept answers the next registration with a new session.
func (d *fakeDriver) accept() *fakeDriver {
	d.t.Helper()
	d.awaitRegistration()
	d.session, d.sequence = d.session+1, 0
	d.send(&messages.RegisteredExecutor{Request: d.request, Session: d.session, HeartbeatInterval: d.heartbeat})
	return d
}

func (d *fakeDriver) link() messages.Link {
	d.sequence++
	return messages.Link{Session: d.session, Seq: d.sequence}
}

func (d *fakeDriver) acknowledge(synced uint64) {
	d.send(&messages.HeartbeatAck{Link: messages.Link{Session: d.session, Seq: d.sequence}, Synced: synced})
}

func attemptOf(task uint64) messages.AttemptID { return messages.AttemptID{Epoch: 1, Serial: task} }

// launch makes a launch of one task that runs a line of shell.
func (d *fakeDriver) launch(task uint64, line string) *messages.LaunchTask {
	input, err := (&messages.TaskInput{Args: []string{line}}).Marshal()
	check(d.t, err)
	return &messages.LaunchTask{
		Link:  d.link(),
		Jobs:  []messages.JobTemplate{{Run: 1, Job: 1, CPUs: 1, Work: messages.Work{Command: &messages.Command{Dir: d.dir}}}},
		Tasks: []messages.TaskLaunch{{Ref: messages.AttemptRef{ID: attemptOf(task), Run: 1, Index: task - 1, Attempt: 1}, Input: input}},
	}
}

func (d *fakeDriver) has(name string) bool {
	_, err := os.Stat(filepath.Join(d.dir, name))
	return err == nil
}

// hold launches a task that runs until release, and waits for it to start.
func (d *fakeDriver) hold(task uint64) (release func()) {
	d.send(d.launch(task, "touch held; until test -e released; do sleep 0.01; done; printf held"))
	harness.Eventually(d.t, "the task has started", func() bool { return d.has("held") })
	return func() { check(d.t, os.WriteFile(filepath.Join(d.dir, "released"), nil, 0o666)) }
}

// finish checks that the executor has nothing more to say: its next words answer a drain.
func (d *fakeDriver) finish(updates uint64) {
	d.t.Helper()
	d.acknowledge(updates)
	d.send(&messages.DrainExecutor{Link: d.link()})
	d.expect(fmt.Sprintf("StatusUpdate #%d draining", updates+1), fmt.Sprintf("StatusUpdate #%d draining leaving", updates+2))
	d.send(&messages.SessionClosed{Session: d.session})
	check(d.t, d.executor.Wait())
}

func TestExecutorRunsARepeatedLaunchOnce(t *testing.T) {
	d := newFakeDriver(t, 1).accept()
	d.expect("StatusUpdate #1 reconciled")
	launch := d.launch(1, "printf x >> count; cat count")
	d.send(launch)
	d.send(launch)
	d.expect(`StatusUpdate #2 1=Succeeded "x"`)
	d.send(d.launch(2, "cat count; exit 3"))
	d.expect(`StatusUpdate #3 2=Exited "x"`)
	d.finish(3)
}

func TestExecutorRegistersAgainWhenLaunchesAreReordered(t *testing.T) {
	d := newFakeDriver(t, 2).accept()
	d.expect("StatusUpdate #1 reconciled")
	early, late := d.launch(1, "touch ran"), d.launch(2, "touch ran")
	d.send(late)
	d.send(early)
	d.accept().expect("StatusUpdate #1 reconciled")
	d.send(early) // of the old session
	d.send(&messages.RegisteredExecutor{Request: 1, Session: 1})
	d.send(&messages.SessionClosed{Session: 1})
	d.finish(1)
	if d.has("ran") {
		t.Fatal("a launch of a closed session ran")
	}
}

func TestExecutorKeepsResultsUntilTheyAreOnDisk(t *testing.T) {
	d := newFakeDriver(t, 2).accept()
	d.expect("StatusUpdate #1 reconciled")
	d.send(d.launch(1, "printf a"))
	d.expect(`StatusUpdate #2 1=Succeeded "a"`)
	d.send(d.launch(2, "printf b"))
	d.expect(`StatusUpdate #3 2=Succeeded "b"`)
	release := d.hold(3)
	d.acknowledge(2)
	d.send(&messages.SessionClosed{Session: d.session})
	d.accept().expect(`StatusUpdate #1 2=Succeeded "b" 3=TaskRunning reconciled`)
	release()
	d.expect(`StatusUpdate #2 3=Succeeded "held"`)
	d.finish(2)
}

func TestExecutorKillsARunningTaskAndIgnoresALateKill(t *testing.T) {
	d := newFakeDriver(t, 1).accept()
	d.expect("StatusUpdate #1 reconciled")
	d.hold(1)
	d.send(&messages.KillTask{Link: d.link(), Attempts: []messages.AttemptID{attemptOf(1)}})
	d.expect("StatusUpdate #2 1=Killed")
	d.send(&messages.KillTask{Link: d.link(), Attempts: []messages.AttemptID{attemptOf(1), attemptOf(9)}})
	d.finish(2)
}

func TestExecutorHandsBackAQueuedTaskThatGetsNoCore(t *testing.T) {
	d := newFakeDriver(t, 1).accept()
	d.expect("StatusUpdate #1 reconciled")
	release := d.hold(1)
	queued := d.launch(2, "printf never")
	queued.Tasks[0].Queued = true
	d.send(queued)
	d.expect("StatusUpdate #2 2=Returned")
	release()
	d.expect(`StatusUpdate #3 1=Succeeded "held"`)
	d.finish(3)
}

func TestExecutorPublishesAFileOnlyWhenGranted(t *testing.T) {
	d := newFakeDriver(t, 1).accept()
	d.expect("StatusUpdate #1 reconciled")
	launch := func(task uint64) {
		m := d.launch(task, "printf whole")
		m.Jobs[0].Work.Command.StdoutFile = "out{#}"
		d.send(m)
	}
	launch(1)
	if d.expect("StatusUpdate #2 1=TaskCommitting"); d.has("out1") {
		t.Fatal("the file appeared before the grant")
	}
	d.send(&messages.CommitTask{Link: d.link(), Attempt: attemptOf(1)})
	d.expect("StatusUpdate #3 1=Succeeded")
	launch(2)
	d.expect("StatusUpdate #4 2=TaskCommitting")
	d.send(&messages.KillTask{Link: d.link(), Attempts: []messages.AttemptID{attemptOf(2)}})
	d.expect("StatusUpdate #5 2=Killed")
	d.finish(5)
	left, _ := filepath.Glob(filepath.Join(d.dir, "*"))
	if content, _ := os.ReadFile(filepath.Join(d.dir, "out1")); string(content) != "whole" || len(left) != 2 {
		t.Fatalf("out1 holds %q, and the folder %v", content, left)
	}
}

func TestDrainingExecutorFinishesWhatHasStartedAndHandsBackTheRest(t *testing.T) {
	d := newFakeDriver(t, 2).accept()
	d.expect("StatusUpdate #1 reconciled")
	release := d.hold(1)
	d.executor.Drain()
	d.expect("StatusUpdate #2 draining")
	d.send(d.launch(2, "printf never"))
	d.expect("StatusUpdate #3 2=Returned draining")
	release()
	d.expect(`StatusUpdate #4 1=Succeeded "held" draining`)
	d.acknowledge(4)
	d.expect("StatusUpdate #5 draining leaving")
}

func TestExecutorGivesUpASilentDriver(t *testing.T) {
	d := newFakeDriver(t, 1)
	d.heartbeat = 5 * time.Millisecond
	d.accept().expect("StatusUpdate #1 reconciled")
	d.expect(strings.Fields(strings.Repeat("Heartbeat ", 10))...)
	d.awaitRegistration()
}

func TestRefusedExecutorSaysWhy(t *testing.T) {
	d := newFakeDriver(t, 1)
	d.awaitRegistration()
	d.send(&messages.RegisterExecutorFailed{Request: d.request, Reason: "not today"})
	if err := d.executor.Wait(); err == nil || !strings.Contains(err.Error(), "not today") {
		t.Fatalf("the executor ended with %v", err)
	}
}
