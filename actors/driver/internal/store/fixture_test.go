package store_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

var newFixture = flag.String("new-fixture", "", "write a state folder in the current format here, for testdata")

// writeSample uses every kind of record and file.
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
	}
	t.Run("format 1", func(t *testing.T) {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
		checkSample(t, open(t, dir))
	})
	t.Run("current", func(t *testing.T) {
		dir := t.TempDir()
		writeSample(t, dir)
		checkSample(t, open(t, dir))
	})
}

func checkSample(t *testing.T, s *store.Store) {
	equal(t, "jobs", idsOf(s.Jobs(0, 0)), []uint64{2, 1})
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
	equal(t, "next id", newJob(t, s, 0).ID(), 4)
}
