package store_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

var (
	succeededEnd = messages.JobEnd{State: messages.JobSucceeded}
	failedEnd    = messages.JobEnd{State: messages.JobFailed}
	someContent  = strings.Repeat("ab", 32)
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.600s, want %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// refused wants an error that is target, if there is one, and has all the words.
func refused(t testing.TB, err, target error, words ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v with %q", err, target, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not say %q", err, word)
		}
	}
}

// unsyncedDisk spares the tests that lose nothing the wait for a real disk.
type unsyncedDisk struct{}

func (unsyncedDisk) Sync(*os.File) error { return nil }

func (unsyncedDisk) WriteAt(file *os.File, data []byte, offset int64) error {
	_, err := file.WriteAt(data, offset)
	return err
}

func openWith(t testing.TB, dir string, options store.Options) *store.Store {
	t.Helper()
	s, err := store.Open(dir, options)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func open(t testing.TB, dir string) *store.Store {
	t.Helper()
	return openWith(t, dir, store.Options{Disk: unsyncedDisk{}})
}

func openSimulated(t testing.TB, dir string) (*store.Store, *storetest.Disk) {
	t.Helper()
	disk := storetest.NewDisk(t, dir)
	return openWith(t, dir, store.Options{Disk: disk}), disk
}

func memory(t testing.TB) *store.Store {
	s := store.Memory(store.Options{})
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func onBothStores(t *testing.T, test func(*testing.T, *store.Store)) {
	t.Run("disk", func(t *testing.T) { test(t, open(t, t.TempDir())) })
	t.Run("memory", func(t *testing.T) { test(t, memory(t)) })
}

func chunk(from, to uint64) *messages.TaskChunk {
	c := &messages.TaskChunk{First: from}
	for index := from; index < to; index++ {
		c.Add(&messages.TaskInput{Args: []string{strconv.FormatUint(index, 10)}})
	}
	return c
}

func newJob(t testing.TB, s *store.Store, tasks uint64) *store.Job {
	t.Helper()
	job, _, err := s.Create(messages.JobSpec{})
	check(t, err)
	check(t, job.AppendTasks(t.Context(), chunk(0, tasks)))
	return job
}

func success(index uint64) messages.TaskResult {
	return messages.TaskResult{Index: index, Attempt: 1, Host: "host"}
}

func failure(index uint64, exit int32) messages.TaskResult {
	result := success(index)
	result.Outcome = messages.Outcome{Cause: messages.Exited, ExitCode: exit}
	return result
}

func printing(index uint64, stdout messages.Data) messages.TaskResult {
	result := success(index)
	result.Outcome.Stdout = &stdout
	return result
}

func successes(from, to uint64) (results []messages.TaskResult) {
	for index := from; index < to; index++ {
		results = append(results, success(index))
	}
	return results
}

func record(t testing.TB, job *store.Job, results ...messages.TaskResult) {
	t.Helper()
	check(t, job.AppendResults(results))
}

func indexesOf(results []messages.TaskResult) (indexes []uint64) {
	for i := range results {
		indexes = append(indexes, results[i].Index)
	}
	return indexes
}

func tryReadAll(job *store.Job, ordered bool, cursor uint64) (results []messages.TaskResult, err error) {
	reader := job.Results(ordered, cursor)
	defer reader.Close()
	for {
		batch, err := reader.Next(context.Background(), false)
		if results = append(results, batch.Results...); err != nil || batch.Done {
			return results, err
		}
	}
}

func readAll(t testing.TB, job *store.Job, ordered bool) []messages.TaskResult {
	t.Helper()
	results, err := tryReadAll(job, ordered, 0)
	check(t, err)
	return results
}

// pendingFrom reads up to 4,096 tasks, or 1 MiB of them.
func pendingFrom(t testing.TB, job *store.Job, from store.Cursor) store.Pending {
	t.Helper()
	pending, err := job.Pending(from, store.Limit{Tasks: 4096, Bytes: 1 << 20})
	check(t, err)
	return pending
}

func next(t testing.TB, reader *store.Reader) store.Batch {
	t.Helper()
	batch, err := reader.Next(t.Context(), true)
	check(t, err)
	return batch
}

func readBlob(job *store.Job, name string) (string, error) {
	blob, err := job.OpenBlob(name)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.NewSectionReader(blob, 0, blob.Size()))
	return string(data), errors.Join(err, blob.Close())
}

func hasBlob(t testing.TB, job *store.Job, name string) bool {
	t.Helper()
	_, err := readBlob(job, name)
	if !errors.Is(err, store.ErrNoBlob) {
		check(t, err)
	}
	return err == nil
}

func putBlob(t testing.TB, job *store.Job, name, content string) messages.Data {
	t.Helper()
	check(t, job.PutBlob(name, strings.NewReader(content)))
	return messages.Data{Blob: name, BlobSize: uint64(len(content))}
}

// A call runs beside the test.
type call chan error

func start(f func() error) call {
	c := make(call, 1)
	go func() { c <- f() }()
	return c
}

func (c call) finished() bool { return len(c) > 0 }

func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func descriptors(t testing.TB) int {
	t.Helper()
	dir, err := os.Open("/dev/fd")
	check(t, err)
	names, err := dir.Readdirnames(0)
	check(t, errors.Join(err, dir.Close()))
	return len(names)
}

// change makes a change that keeps the job's spec. The ranges are pairs of task numbers.
func change(job *store.Job, kind messages.ChangeKind, ranges ...uint64) (store.Outcome, error) {
	c := store.Change{JobChange: api.NewChange(kind), Spec: *job.Spec()}
	for pair := range slices.Chunk(ranges, 2) {
		c.Tasks = append(c.Tasks, messages.TaskRange{First: pair[0], Last: pair[1]})
	}
	return job.Change(c)
}

// retryWith runs the failed tasks again under another spec.
func retryWith(job *store.Job, spec messages.JobSpec) error {
	_, err := job.Change(store.Change{JobChange: api.NewChange(messages.ChangeRetry), Spec: spec})
	return err
}

func formatOf(t testing.TB, dir string) (format int) {
	t.Helper()
	catalog, err := os.ReadFile(filepath.Join(dir, "catalog"))
	check(t, err)
	_, err = fmt.Sscanf(string(catalog), "muster state format %d\n", &format)
	check(t, err)
	return format
}
