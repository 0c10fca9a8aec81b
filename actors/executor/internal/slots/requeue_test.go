package slots

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/executor/internal/work"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// usualGrace stands for the 2 seconds from TERM to KILL.
const usualGrace = 30 * time.Millisecond

// commandRig runs real commands in a folder, and plays the driver by hand.
type commandRig struct {
	*Slots
	t      *testing.T
	dir    string
	serial uint64
	unread []messages.TaskStatus
	// input is the content of any blob, piece by piece.
	input chan string
}

func newCommandRig(t *testing.T, cores int) *commandRig {
	r := &commandRig{t: t, dir: t.TempDir(), input: make(chan string, 1)}
	mux := new(rpc.Mux)
	rpc.HandleStream(mux, api.GetBlob, func(ctx context.Context, stream rpc.ServerStream[messages.BlobChunk, messages.BlobChunk]) error {
		if _, err := stream.Recv(); err != nil {
			return err
		}
		select {
		case piece := <-r.input:
			return stream.Send(&messages.BlobChunk{Data: []byte(piece)})
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	processes, err := runner.New(runner.Config{Grace: usualGrace})
	must(t, err)
	env := &work.Environment{
		Runner: processes, Functions: new(call.Registry), Driver: api.Local{Conn: rpc.InProcess(mux)}, Cache: work.NewCache(1 << 20), Clock: work.NewClock(),
	}
	r.Slots = New(env, cores, func() {})
	t.Cleanup(func() {
		r.Close()
		processes.Close()
		env.Cache.Close()
	})
	return r
}

// introduce makes a run whose tasks write their output to the file "out".
func (r *commandRig) introduce(job, run uint64, grace time.Duration) {
	r.Introduce(&messages.JobTemplate{Job: job, Run: run, CPUs: 1, Work: messages.Work{Grace: grace, Command: &messages.Command{Dir: r.dir, StdoutFile: "out"}}}, 0)
}

func (r *commandRig) launch(run uint64, line string, stdin *messages.Data) messages.AttemptID {
	r.serial++
	id := messages.AttemptID{Serial: r.serial}
	input, err := (&messages.TaskInput{Args: []string{line}, Data: stdin}).Marshal()
	must(r.t, err)
	r.Launch([]messages.TaskLaunch{{Ref: messages.AttemptRef{ID: id, Run: run}, Input: input}})
	return id
}

func (r *commandRig) until(what string, done func() bool) {
	r.t.Helper()
	for end := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			r.t.Fatal("gave up waiting for " + what)
		}
	}
}

func (r *commandRig) has(name string) bool {
	_, err := os.Stat(filepath.Join(r.dir, name))
	return err == nil
}

func (r *commandRig) awaitFile(name string) {
	r.t.Helper()
	r.until("the file "+name, func() bool { return r.has(name) })
}

// expect takes the next report, which must have the given state.
func (r *commandRig) expect(state messages.TaskState) messages.Outcome {
	r.t.Helper()
	r.until("a report", func() bool {
		r.unread = append(r.unread, r.Collect(false)...)
		return len(r.unread) > 0
	})
	got := r.unread[0]
	if r.unread = r.unread[1:]; got.State != state {
		r.t.Fatalf("the attempt is %v (%s), want %v", got.State, got.Outcome.Describe(), state)
	}
	return got.Outcome
}

func (r *commandRig) expectKilled() messages.Outcome {
	r.t.Helper()
	got := r.expect(messages.TaskEnded)
	if got.Cause != messages.Killed || len(got.Files) > 0 || r.has("out") {
		r.t.Fatalf("it ended as %v with the files %v; published: %v", got.Cause, got.Files, r.has("out"))
	}
	return got
}

func (r *commandRig) requeue(id messages.AttemptID) {
	r.Kill(&messages.KillTask{Attempts: []messages.AttemptID{id}, Requeued: true})
}

// onTerm is a command that runs a handler at TERM, and otherwise for ever.
func onTerm(handler string) string {
	return "trap '" + handler + "' TERM; echo text; touch started; while :; do sleep 0.01; done"
}

func TestARequeuedCommandHasItsGraceAndItsCoresAndDoesNotCount(t *testing.T) {
	r := newCommandRig(t, 1)
	r.introduce(1, 1, time.Hour)
	id := r.launch(1, onTerm("sleep 0.2; test -e next || touch saved; exit 0"), nil)
	r.awaitFile("started")
	r.launch(1, "touch next; sleep 60", nil)
	r.requeue(id)
	r.requeue(id)
	r.expectKilled()
	if !r.has("saved") {
		t.Error("it was killed, or lost its core, before it had saved its state")
	}
	r.awaitFile("next")
}

func TestARequeuedCommandIsKilledAfterItsGrace(t *testing.T) {
	for grace, least := range map[time.Duration]time.Duration{0: usualGrace, 200 * time.Millisecond: 200 * time.Millisecond} {
		r := newCommandRig(t, 1)
		r.introduce(1, 1, grace)
		id := r.launch(1, onTerm(":"), nil)
		r.awaitFile("started")
		began := time.Now()
		r.requeue(id)
		if r.expectKilled(); time.Since(began) < least {
			t.Errorf("with a grace of %v it was killed after %v", grace, time.Since(began))
		}
	}
}

func TestACancelCutsALongGraceShort(t *testing.T) {
	for _, force := range []bool{false, true} {
		r := newCommandRig(t, 1)
		r.introduce(1, 1, time.Hour)
		id := r.launch(1, onTerm("touch saving"), nil)
		r.awaitFile("started")
		r.requeue(id)
		r.awaitFile("saving")
		r.Kill(&messages.KillTask{Attempts: []messages.AttemptID{id}, Force: force, KeepOutput: true})
		r.requeue(id) // it does not bring the grace back
		if got := r.expectKilled(); got.Stdout == nil || !strings.Contains(string(got.Stdout.Inline), "text") {
			t.Errorf("the cancel kept the output %v", got.Stdout)
		}
	}
}

func TestARequeuedCommandCanStillReadItsInput(t *testing.T) {
	r := newCommandRig(t, 1)
	r.introduce(1, 1, time.Hour)
	id := r.launch(1, onTerm("touch saving; grep -q rest && touch saved; exit 0"), &messages.Data{Blob: "input", BlobSize: 5})
	r.awaitFile("started")
	r.requeue(id)
	r.awaitFile("saving")
	r.input <- "rest\n"
	if r.expectKilled(); !r.has("saved") {
		t.Error("its input was cut off")
	}
}

func TestTheFirstOfRequeueAndCommitWins(t *testing.T) {
	r := newCommandRig(t, 1)
	r.introduce(1, 1, 0)
	id := r.launch(1, "echo text", nil)
	r.expect(messages.TaskCommitting)
	r.requeue(id)
	r.Commit(id)
	r.expectKilled()

	id = r.launch(1, "echo text", nil)
	r.expect(messages.TaskCommitting)
	r.Commit(id)
	r.requeue(id)
	if got := r.expect(messages.TaskEnded); got.Cause != messages.Succeeded || !r.has("out") {
		t.Errorf("a committed attempt ended as %v; published: %v", got.Cause, r.has("out"))
	}
}

func TestARequeuedFunctionDoesNotCountThoughItReturnsAValue(t *testing.T) {
	r, function, started := newCommandRig(t, 1), messages.Function{Name: "wait"}, make(chan struct{})
	r.env.Functions.Add(function, func(ctx context.Context, _ []byte) ([]byte, error) {
		close(started)
		<-ctx.Done()
		return []byte("half done"), nil
	})
	r.Introduce(&messages.JobTemplate{Run: 1, CPUs: 1, Work: messages.Work{Function: &function}}, 0)
	id := r.launch(1, "", nil)
	<-started
	r.requeue(id)
	if got := r.expectKilled(); got.Stdout != nil {
		t.Errorf("it reported the value %v", got.Stdout)
	}
}

func TestTheRunsOfAJobShareSlotNumbers(t *testing.T) {
	r := newCommandRig(t, 4)
	start := func(run uint64, want string) messages.AttemptID {
		t.Helper()
		id := r.launch(run, "touch "+want+"-$PARALLEL_JOBSLOT; sleep 60", nil)
		r.awaitFile(want + "-" + want[1:])
		return id
	}
	r.introduce(7, 1, 0)
	first := start(1, "a1")
	r.Update(&messages.UpdateJob{Run: 1, Ended: true})
	r.introduce(7, 2, 0)
	start(2, "b2")
	r.introduce(8, 3, 0)
	start(3, "c1")
	r.requeue(first)
	r.expectKilled()
	r.introduce(7, 4, 0)
	start(4, "d1")
	start(4, "e3")

	r.ForgetJobs()
	r.Close()
	if len(r.numbers) > 0 {
		t.Errorf("the numbers of %d ended jobs are kept", len(r.numbers))
	}
}
