package store_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

func mustChange(t testing.TB, job *store.Job, kind messages.ChangeKind, ranges ...uint64) store.Outcome {
	t.Helper()
	outcome, err := change(job, kind, ranges...)
	check(t, err)
	return outcome
}

func TestReplacedOutputStaysAsHistoryAndGoesWithItsJob(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	room, job := s.Room(), newJob(t, s, 1)
	old := printing(0, putBlob(t, job, "old", "first"))
	record(t, job, old)
	for _, redo := range [][]messages.TaskResult{nil, {failure(0, 1)}} {
		mustChange(t, job, messages.ChangeRetry, 1, 1)
		if record(t, job, redo...); redo == nil {
			mustChange(t, job, messages.ChangeCancelTasks, 1, 1)
		}
		equal(t, "output without a new success", readAll(t, job, true), []messages.TaskResult{old})
	}
	mustChange(t, job, messages.ChangeRetry)
	redone := printing(0, putBlob(t, job, "new", "second"))
	record(t, job, redone)
	check(t, job.End(succeededEnd))
	check(t, s.Close())

	s = open(t, dir)
	job = s.Job(1)
	equal(t, "output", readAll(t, job, false), []messages.TaskResult{redone})
	equal(t, "the blob that an earlier reader may still open", hasBlob(t, job, "old"), true)
	equal(t, "output that counts against the cap", job.Summary().Output, 11)
	check(t, s.Remove(job))
	equal(t, "room", s.Room(), room)
}

func TestReadersMissNoTaskWhileItIsRedone(t *testing.T) {
	const tasks = 3000
	job := newJob(t, open(t, t.TempDir()), tasks)
	record(t, job, successes(0, tasks)...)
	redoing := start(func() (err error) {
		for number := uint64(tasks); number > tasks-1500 && err == nil; number-- {
			if _, err = change(job, messages.ChangeRetry, number, number); err == nil {
				err = job.AppendResults(successes(number-1, number))
			}
		}
		return err
	})
	for round := 0; round < 2 || !redoing.finished(); round++ {
		seen := map[uint64]bool{}
		for _, result := range readAll(t, job, round%4 == 0) {
			seen[result.Index] = true
		}
		equal(t, "tasks read", len(seen), tasks)
	}
	check(t, <-redoing)
}

func TestCursorMissesNoOutputWhoseReplacementIsLost(t *testing.T) {
	s, disk := openSimulated(t, t.TempDir())
	job := newJob(t, s, 5000)
	record(t, job, successes(0, 5000)...)
	mustChange(t, job, messages.ChangeRetry, 1, 1)
	check(t, s.Sync())
	record(t, job, success(0))
	batch := next(t, job.Results(false, 0))
	for seed := range uint64(10) {
		rest, err := tryReadAll(open(t, disk.PowerLoss(rand.New(rand.NewPCG(seed, 0)))).Job(1), false, batch.Cursor)
		check(t, err)
		seen := map[uint64]bool{}
		for _, index := range append(indexesOf(batch.Results), indexesOf(rest)...) {
			seen[index] = true
		}
		equal(t, "tasks read", len(seen), 5000)
	}
}

func TestExampleOfAFailureGroupLeavesWithItsTask(t *testing.T) {
	job := newJob(t, open(t, t.TempDir()), 2000)
	first, second, third := failure(0, 1), failure(1, 1), failure(1500, 1)
	stderr := putBlob(t, job, "stderr", "noise\nsecond\n")
	first.Outcome.Stderr, second.Outcome.Stderr, third.Outcome.Stderr = &messages.Data{Inline: []byte("first")}, &stderr, &messages.Data{Inline: []byte("third")}
	record(t, job, first, second, third)
	for i, example := range []string{"second", "third"} {
		mustChange(t, job, messages.ChangeRetry, uint64(i+1), uint64(i+1))
		equal(t, "example", job.Summary().Failures[0].Example, example)
	}
}

func TestRetriesInFormat1ActOnceAlthoughTheJobHasAnIndex(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	job := newJob(t, s, 2000)
	retries := []store.Change{{JobChange: api.NewChange(messages.ChangeRetry)}, {JobChange: api.NewChange(messages.ChangeRetry)}}
	for i, retry := range retries {
		record(t, job, success(uint64(i)))
		check(t, job.End(failedEnd))
		_, err := job.Change(retry)
		check(t, err)
	}
	check(t, job.End(failedEnd))
	check(t, s.Close())

	job = open(t, dir).Job(1)
	equal(t, "results", len(readAll(t, job, true)), 2)
	for i, retry := range retries {
		outcome, err := job.Change(retry)
		refused(t, err, store.ErrRepeated)
		equal(t, "tasks retried", outcome.Tasks, uint64(1999-i))
	}
}

func TestLocalRunTakesOnlyChangesThatNeedNoOldTask(t *testing.T) {
	job := newJob(t, memory(t), 3)
	check(t, job.Seal(""))
	record(t, job, failure(0, 1))
	for _, kind := range []messages.ChangeKind{messages.ChangeRetry, messages.ChangeAppend, messages.ChangeCancelTasks} {
		_, err := change(job, kind, 1, 2)
		refused(t, err, nil, "a local run")
	}
	mustChange(t, job, messages.ChangePause)
	equal(t, "requeued", mustChange(t, job, messages.ChangeRequeue, 2, 3).Tasks, 2)
	record(t, job, success(1))
	equal(t, "paused", job.Summary().Paused, true)
	equal(t, "results", indexesOf(readAll(t, job, false)), []uint64{0, 1})
}

func TestAFullStoreTakesChangesThatAddNoWork(t *testing.T) {
	job := newJob(t, openWith(t, t.TempDir(), store.Options{SizeLimit: 10_000, Disk: unsyncedDisk{}}), 1000)
	check(t, job.Seal(""))
	record(t, job, successes(1, 1000)...)
	mustChange(t, job, messages.ChangePause)
	mustChange(t, job, messages.ChangeCancelTasks, 1, 1)
	_, err := change(job, messages.ChangeAppend)
	refused(t, err, store.ErrFull)
	check(t, job.End(failedEnd))
	_, err = change(job, messages.ChangeRetry)
	refused(t, err, store.ErrFull)
}

func TestChangingAMillionTasksTakesLittleMemory(t *testing.T) {
	const tasks = 1 << 20
	job := newJob(t, open(t, t.TempDir()), 0)
	check(t, job.AppendTasks(t.Context(), &messages.TaskChunk{Ends: make([]uint32, tasks)}))
	succeedAll(t, job, tasks)
	heap := liveHeap()
	for _, kind := range []messages.ChangeKind{messages.ChangeRetry, messages.ChangeCancelTasks, messages.ChangeRetry} {
		equal(t, "tasks changed", mustChange(t, job, kind, 1, tasks).Tasks, tasks)
	}
	succeedAll(t, job, tasks)
	if grown := liveHeap() - heap; grown > tasks {
		t.Fatalf("the changes hold %d bytes", grown)
	}
	equal(t, "succeeded", job.Summary().Succeeded, tasks)
}

func succeedAll(t testing.TB, job *store.Job, tasks uint64) {
	results := make([]messages.TaskResult, 1024)
	for from := uint64(0); from < tasks; from += 1024 {
		for i := range results {
			results[i].Index = from + uint64(i)
		}
		record(t, job, results[:min(1024, tasks-from)]...)
	}
}

// Allocations stand for the records that are read, since time would vary with the machine's load.
func TestASmallChangeDoesNotReadAllFailures(t *testing.T) {
	const tasks = 100_000
	job := newJob(t, open(t, t.TempDir()), tasks)
	check(t, job.Seal(""))
	for index := uint64(0); index < tasks; index += 10 {
		record(t, job, failure(index, 1))
	}
	number := uint64(1)
	for what, step := range map[string]func(){
		"a retry": func() { mustChange(t, job, messages.ChangeRetry, number, number); number += 10 },
		"an append": func() {
			check(t, job.End(failedEnd))
			mustChange(t, job, messages.ChangeAppend)
			check(t, job.Seal(""))
		},
	} {
		if allocations := testing.AllocsPerRun(5, step); allocations > tasks/50 {
			t.Errorf("%s makes %.0f allocations", what, allocations)
		}
	}
}

func BenchmarkRedoTenMillionTasks(b *testing.B) {
	const tasks = 10_000_000
	job := newJob(b, open(b, b.TempDir()), 0)
	check(b, job.AppendTasks(b.Context(), &messages.TaskChunk{Ends: make([]uint32, tasks)}))
	succeedAll(b, job, tasks)
	heap := liveHeap()
	for b.Loop() {
		mustChange(b, job, messages.ChangeRetry, 1, tasks)
		mustChange(b, job, messages.ChangeCancelTasks, 1, tasks)
	}
	b.ReportMetric(float64(liveHeap()-heap)/tasks, "B/task")
}

// Each append finds the job ended, and adds a task that fails.
func BenchmarkAppendsToOneJob(b *testing.B) {
	s := open(b, b.TempDir())
	job, heap := newJob(b, s, 0), liveHeap()
	check(b, job.Seal(""))
	for b.Loop() {
		check(b, job.End(failedEnd))
		index := mustChange(b, job, messages.ChangeAppend).Tasks
		check(b, job.AppendTasks(b.Context(), chunk(index, index+1)))
		check(b, job.Seal(""))
		record(b, job, failure(index, 1))
	}
	b.ReportMetric(float64(liveHeap()-heap)/float64(b.N), "B/append")
	check(b, job.End(failedEnd))
	check(b, s.Sync())
	s.Evict()
	began := time.Now()
	mustChange(b, s.Job(1), messages.ChangeAppend)
	b.ReportMetric(time.Since(began).Seconds(), "s/reload")
}
