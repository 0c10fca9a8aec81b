package store_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

var newFixture = flag.String("new-fixture", "", "write a state folder in the current format here, for testdata")

// writeSample uses every kind of record and file of format 1.
func writeSample(t *testing.T, dir string) {
	s := open(t, dir)
	ended, _, err := s.Create(messages.JobSpec{Name: "ended", Key: "key", Work: messages.Work{Command: &messages.Command{Words: []string{"gzip", "{}"}}}})
	check(t, err)
	check(t, ended.AppendTasks(t.Context(), chunk(0, 1030)))
	check(t, ended.Seal("the input broke off"))
	lost := failure(1025, 9)
	lost.Superseded = true
	record(t, ended, lost, failure(1025, 2), printing(0, putBlob(t, ended, "out", "long output")))
	check(t, ended.End(messages.JobEnd{State: messages.JobCancelled, Reason: "it was cancelled"}))

	retried := newJob(t, s, 3)
	putBlob(t, retried, someContent, "input")
	record(t, retried, failure(0, 1), printing(1, messages.Data{Inline: []byte("short output")}))
	check(t, retried.End(failedEnd))
	check(t, retryWith(retried, messages.JobSpec{Scheduling: messages.Scheduling{Priority: 1}}))

	removed := newJob(t, s, 0)
	check(t, removed.End(failedEnd))
	check(t, s.Remove(removed))
	check(t, s.Close())
}

func TestEveryFormatIsRead(t *testing.T) {
	if *newFixture != "" {
		writeSample(t, *newFixture)
		addChangedSamples(t, *newFixture)
	}
	for _, test := range []struct {
		name   string
		format int
		write  func(t *testing.T, dir string)
	}{
		{"format-1", 1, copyFixture("format-1")},
		{"format-2", 2, copyFixture("format-2")},
		{"written now", 1, writeSample},
		{"changed now", 2, func(t *testing.T, dir string) { writeSample(t, dir); addChangedSamples(t, dir) }},
		{"format-1 changed now", 2, func(t *testing.T, dir string) { copyFixture("format-1")(t, dir); addChangedSamples(t, dir) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			test.write(t, dir)
			s, jobs := open(t, dir), []uint64{2, 1}
			checkSample(t, s)
			if test.format == 2 {
				checkChangedSamples(t, s)
				jobs = []uint64{5, 4, 2, 1}
			}
			equal(t, "jobs", idsOf(s.Jobs(0, 0)), jobs)
			equal(t, "next id", newJob(t, s, 0).ID(), uint64(2+2*test.format))
			check(t, s.Close())
			equal(t, "format", formatOf(t, dir), test.format)
		})
	}
}

func copyFixture(name string) func(*testing.T, string) {
	return func(t *testing.T, dir string) { check(t, os.CopyFS(dir, os.DirFS("testdata/"+name))) }
}

// addChangedSamples adds what format 2 has: job 4 runs and job 5 has ended, after every kind of change.
func addChangedSamples(t *testing.T, dir string) {
	s := open(t, dir)
	for range 2 {
		job, request := newJob(t, s, 1024), uint64(api.FirstRequest)
		apply := func(kind messages.ChangeKind, tasks ...messages.TaskRange) {
			request++
			_, err := job.Change(store.Change{
				JobChange: messages.JobChange{Kind: kind, Request: request, Tasks: tasks},
				Spec:      messages.JobSpec{Scheduling: messages.Scheduling{Preemptible: true}}, NewRun: kind == messages.ChangeUpdate,
			})
			check(t, err)
		}
		check(t, job.Seal(""))
		record(t, job, printing(0, putBlob(t, job, "old", "kept")), success(1), failure(2, 1))
		check(t, job.End(succeededEnd))
		apply(messages.ChangeAppend)
		check(t, job.AppendTasks(t.Context(), chunk(1024, 1028)))
		check(t, job.Seal("the append broke off"))
		apply(messages.ChangeRetry, messages.TaskRange{First: 1, Last: 3})
		record(t, job, failure(0, 2), printing(1, messages.Data{Inline: []byte("redone")}))
		apply(messages.ChangeCancelTasks, messages.TaskRange{First: 1025, Last: 1025}, messages.TaskRange{First: 1027, Last: 1027})
		apply(messages.ChangeRequeue, messages.TaskRange{First: 3, Last: 3})
		for _, kind := range []messages.ChangeKind{messages.ChangeUpdate, messages.ChangeResume, messages.ChangePause} {
			apply(kind)
		}
	}
	check(t, s.Job(5).End(failedEnd))
	check(t, s.Close())
}

func checkChangedSamples(t *testing.T, s *store.Store) {
	equal(t, "pending", pendingFrom(t, s.Job(4), store.Cursor{}).Indexes, []task.Index{2, 1025, 1027})
	for id, want := range map[uint64]store.Summary{4: {Cancelled: 1023}, 5: {End: &failedEnd}} {
		job := s.Job(id)
		got := job.Summary()
		equal(t, "summary", got, store.Summary{
			Tasks: 1028, Succeeded: 1, Failed: 1, Cancelled: want.Cancelled, Sealed: true, Paused: true, Broken: "the append broke off",
			Appends: 1, Retries: 1, ReleasedBelow: id + 1, End: want.End, Output: 10, LogBytes: got.LogBytes, Submitted: got.Submitted, Ended: got.Ended,
			Failures: []messages.FailureGroup{{Cause: "exit 2", Count: 1, Tasks: []uint64{1}}},
		})
		equal(t, "runs and spec", []any{len(job.Runs()), job.Spec().Scheduling.Preemptible}, []any{2, true})
		equal(t, "results", readAll(t, job, false), []messages.TaskResult{
			printing(0, messages.Data{Blob: "old", BlobSize: 4}), printing(1, messages.Data{Inline: []byte("redone")}),
		})
		equal(t, "the kept blob", hasBlob(t, job, "old"), true)
		outcome, _, err := job.Requested(api.FirstRequest + 1)
		check(t, err)
		equal(t, "the append", outcome, store.Outcome{Tasks: 1024, Broken: "the append broke off", Append: 1})
	}
}

func checkSample(t *testing.T, s *store.Store) {
	equal(t, "by name", idsOf(s.JobsNamed("ended")), []uint64{1})
	ended := s.JobByKey("key")
	equal(t, "command", strings.Join(ended.Spec().Work.Command.Words, " "), "gzip {}")
	summary := ended.Summary()
	if summary.Submitted.Year() < 2026 || summary.Ended.Before(summary.Submitted) {
		t.Errorf("it ran from %v to %v", summary.Submitted, summary.Ended)
	}
	equal(t, "summary", summary, store.Summary{
		Tasks: 1030, Succeeded: 1, Failed: 1, Sealed: true, Broken: "the input broke off", FirstBroken: true, Output: 11, LogBytes: summary.LogBytes, Submitted: summary.Submitted, Ended: summary.Ended,
		End:      &messages.JobEnd{State: messages.JobCancelled, Reason: "it was cancelled"},
		Failures: []messages.FailureGroup{{Cause: "exit 2", Count: 1, Tasks: []uint64{1026}}},
	})
	equal(t, "results", readAll(t, ended, true), []messages.TaskResult{printing(0, messages.Data{Blob: "out", BlobSize: 11}), failure(1025, 2)})
	retriedTask, err := ended.Task(1025)
	check(t, err)
	equal(t, "input", retriedTask.Input, chunk(1025, 1026).Inputs)
	equal(t, "attempts", len(retriedTask.Attempts), 2)

	retried := s.Unfinished()[0]
	equal(t, "results after the retry", readAll(t, retried, false), []messages.TaskResult{printing(1, messages.Data{Inline: []byte("short output")})})
	equal(t, "pending", pendingFrom(t, retried, store.Cursor{}).Indexes, []task.Index{0, 2})
	output, err := readBlob(ended, "out")
	check(t, err)
	input, err := readBlob(retried, someContent)
	check(t, err)
	equal(t, "blobs", []string{output, input}, []string{"long output", "input"})
}
