package protocol

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/tests/harness"
)

// fakeDriver has a real executor, whose heartbeats are an hour apart unless a test says otherwise.
type fakeDriver struct {
	*peer
	executor          *executor.Executor
	calls             fakeCalls
	dir               string
	heartbeat         time.Duration
	request           uint64
	session, sequence uint64
}

// fakeCalls answers the calls that an executor makes beside its messages.
type fakeCalls struct {
	// uploads is the gRPC status with which uploads are answered.
	uploads atomic.Uint32
	// blobs maps each stored blob's name to its content, and jobs each method to the last job named in it.
	blobs, jobs sync.Map
}

// The ways in which a fake driver answers uploads.
const (
	stored  = uint32(codes.OK)
	noRoom  = uint32(codes.Aborted)
	refused = uint32(codes.FailedPrecondition)
	away    = uint32(codes.Unavailable)
)

func (c *fakeCalls) serve(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	var chunk messages.BlobChunk
	switch method = path.Base(method); method {
	case "Live":
		var piece messages.LiveOutput
		for stream.RecvMsg(&piece) == nil {
			c.jobs.Store(method, messages.JobRef{ID: piece.Job, Run: piece.Run})
		}
		return nil
	case "GetBlob", "PutBlob":
		if err := stream.RecvMsg(&chunk); err != nil {
			return err
		}
		c.jobs.Store(method, chunk.Job)
		if method == "PutBlob" {
			return c.put(&chunk, stream)
		}
		return stream.SendMsg(&messages.BlobChunk{Data: []byte(chunk.Name)})
	}
	if err := stream.RecvMsg(new(messages.HelloRequest)); err != nil {
		return err
	}
	return stream.SendMsg(new(messages.Empty))
}

func (c *fakeCalls) put(header *messages.BlobChunk, stream grpc.ServerStream) error {
	err := status.Error(codes.Code(c.uploads.Load()), "as the test says")
	if err == nil {
		err = stream.SendMsg(new(messages.BlobReply))
	}
	var content []byte
	for err == nil && uint64(len(content)) < header.Length {
		var piece messages.BlobChunk
		err = stream.RecvMsg(&piece)
		content = append(content, piece.Data...)
	}
	if err != nil {
		return err
	}
	c.blobs.Store(header.Name, string(content))
	return stream.SendMsg(&messages.BlobReply{Stored: true})
}

// content is what some data holds, inline or as a blob.
func (c *fakeCalls) content(data *messages.Data) string {
	if data == nil {
		return ""
	}
	if blob, ok := c.blobs.Load(data.Blob); ok {
		return blob.(string)
	}
	return string(data.Inline)
}

func newFakeDriver(t *testing.T, cpus int) *fakeDriver {
	t.Parallel()
	d := &fakeDriver{dir: t.TempDir(), heartbeat: time.Hour}
	secretFile := filepath.Join(d.dir, "secret")
	secret, err := node.EnsureSecret(secretFile)
	check(t, err)
	member, err := node.StartDriver(node.Config{Secret: secret, Services: d.calls.serve})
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

// update checks the next message, which must be a status update.
func (d *fakeDriver) update(want string) *messages.StatusUpdate {
	d.t.Helper()
	return d.expect("StatusUpdate " + want)[0].(*messages.StatusUpdate)
}

// reconnect closes the session, and returns the first update of the next.
func (d *fakeDriver) reconnect(want string) *messages.StatusUpdate {
	d.t.Helper()
	d.send(&messages.SessionClosed{Session: d.session})
	return d.accept().update(want)
}

// start sends a launch whose task makes the file "held", and waits for that.
func (d *fakeDriver) start(launch *messages.LaunchTask) {
	d.send(launch)
	harness.Eventually(d.t, "the task has started", func() bool { return d.has("held") })
}

func (d *fakeDriver) kill(task uint64, how messages.KillTask) {
	how.Link, how.Attempts = d.link(), []messages.AttemptID{attemptOf(task)}
	d.send(&how)
}

const (
	// printLong prints longOutput, which is too long to travel inline.
	printLong = "head -c 300000 /dev/zero; printf end"
	hang      = "; touch held; while :; do sleep 0.01; done"
)

var (
	longOutput = strings.Repeat("\x00", 300000) + "end"
	longTail   = longOutput[len(longOutput)-messages.InlineBytes:]
)

func TestExecutorTellsANewSessionWhenAttemptsStartedAndWhatTheyNeed(t *testing.T) {
	d := newFakeDriver(t, 2).accept()
	opened := d.update("#1 reconciled").Clock
	needs := messages.AttemptNeeds{CPUs: 2, Memory: 1 << 30, GPUs: 0.5, Resources: []messages.Resource{{Name: "licence", Amount: 3}}}
	launch := d.launch(1, "true"+hang)
	job := &launch.Jobs[0]
	job.CPUs, job.Memory, job.Needs = needs.CPUs, needs.Memory, &needs
	launch.Tasks[0].Placement = &messages.Placement{GPUs: []string{"4"}}
	d.start(launch)
	d.send(d.launch(2, "true"))

	live := d.reconnect("#1 1=TaskRunning 2=TaskQueued reconciled")
	running, queued := live.Tasks[0], live.Tasks[1]
	if opened <= 0 || running.Started <= opened || running.Started >= live.Clock || queued.Started != 0 {
		t.Errorf("between %v and %v, the starts are %v and %v", opened, live.Clock, running.Started, queued.Started)
	}
	if !reflect.DeepEqual(running.Needs, &needs) || !reflect.DeepEqual(queued.Needs, &needs) || len(running.GPUs) != 1 {
		t.Errorf("the attempts are %v", live.Tasks)
	}
	d.kill(2, messages.KillTask{})
	if started := d.update("#2 2=Returned").Tasks[0].Started; started != 0 {
		t.Errorf("an attempt that was handed back started at %v", started)
	}
	d.kill(1, messages.KillTask{})
	first := d.update("#3 1=Killed")
	ended := first.Tasks[0]
	if end := ended.Started + ended.Outcome.Duration; end <= live.Clock || end > first.Clock {
		t.Errorf("it ended at %v, not between %v and %v", end, live.Clock, first.Clock)
	}
	if again := d.reconnect("#1 1=Killed 2=Returned reconciled"); again.Clock <= first.Clock || again.Tasks[1].Started != ended.Started {
		t.Errorf("%v was sent again as %v", first, again)
	}
}

func TestExecutorForgetsAllButTheUnwrittenResults(t *testing.T) {
	d := newFakeDriver(t, 1).accept()
	d.update("#1 reconciled")
	for task := uint64(1); task <= 3; task++ {
		launch := d.launch(task, "true")
		launch.Jobs[0].Run, launch.Tasks[0].Ref.Run = task, task
		d.send(launch)
		d.update(fmt.Sprintf("#%d %d=Succeeded", task+1, task))
	}
	link := messages.Link{Session: d.session, Seq: d.sequence}
	d.send(&messages.HeartbeatAck{Link: link, Synced: 1, Partial: &messages.PartialAck{Synced: 3, UnwrittenRuns: []uint64{1}}})
	d.reconnect("#1 1=Succeeded 3=Succeeded reconciled")
	d.finish(1)
}

func TestAStoppedAttemptKeepsItsOutput(t *testing.T) {
	for name, c := range map[string]struct {
		line, stdoutFile, stderrFile string
		uploads                      uint32
		story, stdout, stderr        string
	}{
		"grace period":     {line: "trap 'printf late; exit' TERM; printf a; printf b >&2; exec 2>&-", story: `"alate"`, stdout: "alate", stderr: "b"},
		"long":             {line: printLong + "; (" + printLong + ") >&2", story: "blob of 300003", stdout: longOutput, stderr: longOutput},
		"refused":          {line: printLong, uploads: refused, story: "32768 inline", stdout: longTail},
		"no room":          {line: printLong, uploads: noRoom, story: "32768 inline", stdout: longTail},
		"driver away":      {line: printLong + "; (" + printLong + ") >&2", uploads: away, story: "32768 inline", stdout: longTail, stderr: longTail},
		"files":            {line: printLong + "; printf b >&2", stdoutFile: "o", stderrFile: "e", story: "32768 inline", stdout: longTail, stderr: "b"},
		"one file for two": {line: "printf a; printf b >&2", stdoutFile: "o", stderrFile: "o", story: `"ab"`, stdout: "ab"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newFakeDriver(t, 1).accept()
			d.update("#1 reconciled")
			d.calls.uploads.Store(c.uploads)
			launch := d.launch(1, c.line+hang)
			launch.Jobs[0].Work.Command.StdoutFile, launch.Jobs[0].Work.Command.StderrFile = c.stdoutFile, c.stderrFile
			d.start(launch)
			d.kill(1, messages.KillTask{KeepOutput: true})
			got := d.update("#2 1=Killed " + c.story).Tasks[0].Outcome
			if stdout, stderr := d.calls.content(got.Stdout), d.calls.content(got.Stderr); stdout != c.stdout || stderr != c.stderr {
				t.Errorf("it kept %d bytes, %.20q, and %d bytes, %.20q", len(stdout), stdout, len(stderr), stderr)
			}
			if got.Duration <= 0 || got.PeakMemory == 0 || got.Slot != 1 || d.has("o") {
				t.Errorf("it ran for %v with %d bytes in slot %d; published: %v", got.Duration, got.PeakMemory, got.Slot, d.has("o"))
			}
		})
	}
}

func TestAnyOfTwoKillsMayAskForTheOutput(t *testing.T) {
	for story, keep := range map[string][2]bool{`1=Killed "first"`: {true, false}, `1=Killed "second"`: {false, true}, "1=Killed": {}} {
		t.Run(story, func(t *testing.T) {
			d := newFakeDriver(t, 1).accept()
			d.update("#1 reconciled")
			d.start(d.launch(1, "trap '' TERM; printf "+map[bool]string{true: "first", false: "second"}[keep[0]]+hang))
			d.kill(1, messages.KillTask{KeepOutput: keep[0]})
			d.kill(1, messages.KillTask{KeepOutput: keep[1], Force: true})
			d.update("#2 " + story)
		})
	}
}

func TestAnAttemptThatWaitsToPublishKeepsItsOutputWhenStopped(t *testing.T) {
	d := newFakeDriver(t, 1).accept()
	d.update("#1 reconciled")
	launch := d.launch(1, "printf a; ("+printLong+") >&2")
	launch.Jobs[0].Work.Command.StdoutFile = "out"
	d.send(launch)
	d.update("#2 1=TaskCommitting")
	d.kill(1, messages.KillTask{KeepOutput: true})
	if got := d.update(`#3 1=Killed "a"`).Tasks[0].Outcome; d.calls.content(got.Stderr) != longOutput || d.has("out") {
		t.Errorf("its stderr is %v; published: %v", got.Stderr, d.has("out"))
	}
}

func TestAnAttemptThatWaitsForRoomGivesUpItsCoreOnce(t *testing.T) {
	d := newFakeDriver(t, 1).accept()
	d.update("#1 reconciled")
	d.calls.uploads.Store(noRoom)
	d.send(d.launch(1, printLong))
	waiting := d.update("#2 1=TaskDelivering")
	d.send(d.launch(2, "printf $PARALLEL_JOBSLOT"))
	d.update(`#3 2=Succeeded "1"`)
	d.acknowledge(3)
	if task := d.reconnect("#1 1=TaskDelivering reconciled").Tasks[0]; task.Started == 0 || task.Started != waiting.Tasks[0].Started {
		t.Errorf("it started at %v, and then at %v", waiting.Tasks[0].Started, task.Started)
	}
	release := d.hold(3)
	d.calls.uploads.Store(stored)
	ended := d.update("#2 1=Succeeded blob of 300003").Tasks[0]
	if end := ended.Started + ended.Outcome.Duration; end > waiting.Clock || ended.Outcome.Slot != 1 {
		t.Errorf("it waited at %v, but ended at %v in slot %d", waiting.Clock, end, ended.Outcome.Slot)
	}
	queued := d.launch(4, "printf never") // the only core is still task 3's
	queued.Tasks[0].Queued = true
	d.send(queued)
	d.update("#3 4=Returned")
	release()
	d.update(`#4 3=Succeeded "held"`)
	d.finish(4)
}

func TestADrainWaitsForADeliveryUntilItIsKilled(t *testing.T) {
	for story, keep := range map[string]bool{"#4 1=Killed draining": false, "#4 1=Killed 32768 inline draining": true} {
		t.Run(story, func(t *testing.T) {
			d := newFakeDriver(t, 1).accept()
			d.update("#1 reconciled")
			d.calls.uploads.Store(noRoom)
			d.send(d.launch(1, printLong))
			d.update("#2 1=TaskDelivering")
			d.send(&messages.DrainExecutor{Link: d.link()})
			d.update("#3 draining")
			d.kill(1, messages.KillTask{KeepOutput: keep})
			d.update(story)
			d.acknowledge(4)
			d.update("#5 draining leaving")
		})
	}
}

func TestExecutorNamesAJobByItsRunInEveryCall(t *testing.T) {
	d := newFakeDriver(t, 1).accept()
	d.update("#1 reconciled")
	launch := d.launch(1, "")
	input, err := (&messages.TaskInput{Args: []string{"cat; " + printLong + hang}, Data: &messages.Data{Blob: "in", BlobSize: 2}}).Marshal()
	check(t, err)
	launch.Jobs[0].Run, launch.Jobs[0].Watched, launch.Tasks[0].Ref.Run, launch.Tasks[0].Input = 77, true, 77, input
	d.start(launch)
	harness.Eventually(t, "live output has come", func() bool {
		_, came := d.calls.jobs.Load("Live")
		return came
	})
	d.kill(1, messages.KillTask{KeepOutput: true})
	d.update("#2 1=Killed blob of 300005")
	for _, method := range []string{"Live", "GetBlob", "PutBlob"} {
		if job, _ := d.calls.jobs.Load(method); job != (messages.JobRef{ID: 1, Run: 77}) {
			t.Errorf("%s named the job %v", method, job)
		}
	}
}
