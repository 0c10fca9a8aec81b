package slots

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/executor/internal/work"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// crampedRig runs real attempts under a low limit on open files. The limit is the whole process's,
// so its tests must not run in parallel.
type crampedRig struct {
	*Slots
	t         *testing.T
	dir       string
	blobs     map[string]string
	downloads atomic.Int32
	// onUpload is called before each upload is accepted.
	onUpload func(name string)
	ready    chan struct{}
	serial   uint64

	mu    sync.Mutex
	hoard []*os.File
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCrampedRig(t *testing.T, cores int) *crampedRig {
	r := &crampedRig{t: t, dir: t.TempDir(), blobs: map[string]string{}, onUpload: func(string) {}, ready: make(chan struct{}, 1)}
	t.Setenv("TMPDIR", t.TempDir())
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 48, Max: limit.Max}))
	t.Cleanup(func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) })

	mux := new(rpc.Mux)
	rpc.HandleStream(mux, api.GetBlob, func(_ context.Context, stream rpc.ServerStream[messages.BlobChunk, messages.BlobChunk]) error {
		header, err := stream.Recv()
		if err != nil {
			return err
		}
		r.downloads.Add(1)
		return stream.Send(&messages.BlobChunk{Data: []byte(r.blobs[header.Name])})
	})
	rpc.HandleStream(mux, api.PutBlob, func(_ context.Context, stream rpc.ServerStream[messages.BlobChunk, messages.BlobReply]) error {
		header, err := stream.Recv()
		if err != nil {
			return err
		}
		r.onUpload(header.Name)
		return stream.Send(&messages.BlobReply{Stored: true})
	})
	processes, err := runner.New(runner.Config{})
	must(t, err)
	env := &work.Environment{
		Runner: processes, Functions: new(call.Registry), Driver: api.Local{Conn: rpc.InProcess(mux)}, Cache: work.NewCache(1 << 30), Clock: work.NewClock(),
	}
	r.Slots = New(env, cores, func() { r.ready <- struct{}{} })
	t.Cleanup(func() {
		for r.freeOne() {
			continue
		}
		r.Close()
		processes.Close()
		env.Cache.Close()
	})
	return r
}

// exhaust takes every descriptor that is free.
func (r *crampedRig) exhaust() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for file, err := os.Open(os.DevNull); err == nil; file, err = os.Open(os.DevNull) {
		r.hoard = append(r.hoard, file)
	}
}

func (r *crampedRig) freeOne() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.hoard) == 0 {
		return false
	}
	_ = r.hoard[0].Close()
	r.hoard = r.hoard[1:]
	return true
}

func (r *crampedRig) file(path, content string) messages.File {
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	r.blobs[name] = content
	return messages.File{Path: path, Mode: 0o644, Data: messages.Data{Blob: name, BlobSize: uint64(len(content))}}
}

// succeed runs attempts of a job, and fails unless each of them succeeds. Descriptors come back one at a time,
// more slowly than attempts retry, so that each step of an attempt runs short in its turn.
func (r *crampedRig) succeed(job messages.Work, count int, line string) (outcomes []messages.Outcome) {
	r.t.Helper()
	r.Introduce(&messages.JobTemplate{Run: 1, CPUs: 1, Work: job}, 0)
	input, err := (&messages.TaskInput{Args: []string{line}}).Marshal()
	must(r.t, err)
	for range count {
		r.serial++
		r.Launch([]messages.TaskLaunch{{Ref: messages.AttemptRef{ID: messages.AttemptID{Serial: r.serial}, Run: 1, Index: r.serial - 1}, Input: input}})
	}
	for timeout := time.After(time.Minute); len(outcomes) < count; {
		select {
		case <-timeout:
			r.t.Fatalf("only %d of %d attempts have ended", len(outcomes), count)
		case <-time.After(160 * time.Millisecond):
			r.freeOne()
		case <-r.ready:
			for _, status := range r.Collect(false) {
				switch {
				case status.State == messages.TaskCommitting:
					r.Commit(status.Ref.ID)
				case status.State == messages.TaskEnded && status.Outcome.Cause == messages.Succeeded:
					outcomes = append(outcomes, status.Outcome)
				default:
					r.t.Fatalf("an attempt is %v: %s", status.State, status.Outcome.Describe())
				}
			}
		}
	}
	return outcomes
}

// everyKindOfFile is a job with a copied and a shared input, a published file, a spool and returned files.
func (r *crampedRig) everyKindOfFile() (job messages.Work, line string) {
	return messages.Work{Command: &messages.Command{
		Dir: r.dir, Scratch: true, StderrFile: filepath.Join(r.dir, "err{#}"), Returns: []string{"a", "deep"},
		BaseFiles: []messages.File{r.file("small", "s"), r.file("large", strings.Repeat("l", 2<<20))},
	}}, "cat large; cat small >&2; mkdir -p deep/er; cp small a; cp large deep/er/b"
}

func TestACommandOutwaitsALackOfDescriptorsAtEveryStep(t *testing.T) {
	r := newCrampedRig(t, 1)
	r.onUpload = func(name string) {
		if strings.HasSuffix(name, ".out") { // the files are returned next
			r.exhaust()
		}
	}
	job, line := r.everyKindOfFile()
	for task := 1; task <= 2; task++ { // the second finds the cache filled
		r.exhaust()
		got := r.succeed(job, 1, line)[0]
		published, err := os.ReadFile(filepath.Join(r.dir, fmt.Sprint("err", task)))
		if must(t, err); got.Stdout.Len() != 2<<20 || len(got.Files) != 2 || string(published) != "s" {
			t.Errorf("it printed %d bytes, returned %v and published %q", got.Stdout.Len(), got.Files, published)
		}
	}
	if got := r.downloads.Load(); got != 2 {
		t.Errorf("2 files were downloaded %d times", got)
	}
}

func TestMoreCommandsThanDescriptorsDoNotDeadlock(t *testing.T) {
	const tasks = 60
	r := newCrampedRig(t, tasks)
	job, line := r.everyKindOfFile()
	r.succeed(job, tasks, line)
}

func TestAFunctionOutwaitsALackOfDescriptorsForItsBroadcast(t *testing.T) {
	r := newCrampedRig(t, 2)
	function := messages.Function{Name: "size", Broadcasts: []messages.File{r.file("value", "four")}}
	r.env.Functions.Add(function, func(ctx context.Context, _ []byte) ([]byte, error) {
		r.exhaust() // so that reading the value runs short too
		size, err := call.TaskOf(ctx).Broadcasts["value"].Load(ctx, func(data []byte) (any, error) { return len(data), nil })
		return fmt.Append(nil, size), err
	})
	r.exhaust()
	for _, got := range r.succeed(messages.Work{Function: &function}, 2, "") {
		if string(got.Stdout.Inline) != "4" {
			t.Errorf("the broadcast has %s bytes", got.Stdout.Inline)
		}
	}
}
