package store_test

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

const windowTasks = 64 << 10

// blocked reports whether AppendTasks would wait.
func blocked(t *testing.T, job *store.Job) bool {
	err := job.AppendTasks(cancelled(t), chunk(0, 0))
	if err != nil {
		refused(t, err, context.Canceled)
	}
	return err != nil
}

func TestEndlessStreamRunsInConstantMemory(t *testing.T) {
	job := newJob(t, memory(t), 0)
	stream(t, job, 0, 100_000)
	before := liveHeap()
	stream(t, job, 100_000, 400_000)
	if grown := liveHeap() - before; grown > 50_000 {
		t.Fatalf("300,000 more tasks left %d more bytes", grown)
	}
	record(t, job, failure(5, 1))
	equal(t, "failures after a late repeat", job.Summary().Failed, 0)
	_, err := job.Task(5)
	refused(t, err, store.ErrNoTask)
	recent, err := job.Task(399_999)
	check(t, err)
	equal(t, "a recent task", *recent.Result, typical(399_999))
}

func TestOneStuckTaskDoesNotHoldTheOthersInMemory(t *testing.T) {
	job := newJob(t, memory(t), 1)
	reader := job.Results(false, 0)
	defer reader.Close()
	pass := func(from, to uint64) {
		for ; from < to; from += 1000 {
			check(t, job.AppendTasks(t.Context(), chunk(from, from+1000)))
			record(t, job, successes(from, from+1000)...)
			equal(t, "results", len(next(t, reader).Results), 1000)
		}
	}
	pass(1, 150_001)
	before := liveHeap()
	pass(150_001, 400_001)
	if grown := liveHeap() - before; grown > 100_000 {
		t.Fatalf("250,000 more tasks left %d more bytes", grown)
	}
	task, err := job.Task(0)
	check(t, err)
	equal(t, "the stuck task's input", task.Input, chunk(0, 1).Inputs)
}

func TestInputWaitsForTheReader(t *testing.T) {
	job := newJob(t, memory(t), windowTasks)
	equal(t, "blocked when full", blocked(t, job), true)
	sender := start(func() error { return job.AppendTasks(t.Context(), chunk(windowTasks, windowTasks+1)) })
	record(t, job, success(0))
	reader := job.Results(true, 0)
	next(t, reader)
	equal(t, "blocked while the batch is in use", blocked(t, job) && !sender.finished(), true)
	reader.Close()
	check(t, <-sender)

	equal(t, "blocked when full again", blocked(t, job), true)
	record(t, job, successes(1, windowTasks+1)...)
	equal(t, "the earliest unfinished task is blocked", blocked(t, job), false)
}

func TestLargeInputsFillTheWindowButAGangIsLetIn(t *testing.T) {
	for _, gang := range []bool{false, true} {
		job, _, err := memory(t).Create(messages.JobSpec{Scheduling: messages.Scheduling{Gang: gang}})
		check(t, err)
		c := new(messages.TaskChunk)
		c.Add(&messages.TaskInput{Data: &messages.Data{Inline: make([]byte, 33<<20)}})
		check(t, job.AppendTasks(t.Context(), c))
		equal(t, "blocked", blocked(t, job), !gang)
	}
}

func TestHorizonClosesBehindASlowTask(t *testing.T) {
	outputs := map[string]func(*store.Job, uint64) messages.Data{
		"inline": func(*store.Job, uint64) messages.Data { return messages.Data{Inline: make([]byte, 120<<10)} },
		"spooled": func(job *store.Job, index uint64) messages.Data {
			return putBlob(t, job, fmt.Sprint("out", index), "x")
		},
	}
	for name, output := range outputs {
		const tasks = 300
		job, files := newJob(t, memory(t), tasks), descriptors(t)
		var reports []uint64
		job.OnHorizon(func(horizon uint64) { reports = append(reports, horizon) })
		for index := uint64(2); index < tasks; index++ {
			record(t, job, printing(index, output(job, index)))
		}
		equal(t, name, job.Horizon(), 1)

		reader := job.Results(true, 0)
		record(t, job, success(0))
		next(t, reader)
		_, err := reader.Next(cancelled(t), true)
		refused(t, err, context.Canceled)
		equal(t, name, reports, []uint64{1, 2})

		record(t, job, success(1))
		for read := 1; read < tasks; {
			read += len(next(t, reader).Results)
		}
		reader.Close()
		equal(t, name, reports[len(reports)-1], math.MaxUint64)
		equal(t, "descriptors", descriptors(t), files)
	}
}

func cancelled(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestInputBlobGoesWithTheLastTaskThatNamesIt(t *testing.T) {
	job := newJob(t, memory(t), 0)
	send := func(index uint64) {
		c := &messages.TaskChunk{First: index}
		c.Add(&messages.TaskInput{Data: &messages.Data{Blob: someContent}})
		check(t, job.AppendTasks(t.Context(), c))
	}
	finish := func(index uint64) bool {
		record(t, job, success(index))
		equal(t, "unconsumed results", indexesOf(readAll(t, job, false)), []uint64{index})
		return hasBlob(t, job, someContent)
	}
	putBlob(t, job, someContent, "input")
	send(0)
	putBlob(t, job, someContent, "input")
	equal(t, "kept for a task on its way", finish(0), true)
	send(1)
	equal(t, "kept after the last task", finish(1), false)
}

func TestUnreadJobOutlivesThoseThatWereRead(t *testing.T) {
	s := memory(t)
	unread := newJob(t, s, 1)
	record(t, unread, success(0))
	check(t, unread.End(succeededEnd))
	for range 300 {
		runOneTask(t, s, "")
	}
	equal(t, "jobs", len(s.Jobs(0, 0)), 257)
	equal(t, "results", len(readAll(t, s.Job(1), true)), 1)
}
