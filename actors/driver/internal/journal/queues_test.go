package journal

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
	"github.com/muster/muster/messages"
)

// twoJobs returns a store with jobs 1 and 2, of two tasks each.
func twoJobs(t *testing.T) (*store.Store, *storetest.Disk) {
	dir := t.TempDir()
	disk := storetest.NewDisk(t, dir)
	s, err := store.Open(dir, store.Options{Disk: disk, Log: zerolog.Nop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	for range 2 {
		job, _, err := s.Create(messages.JobSpec{Work: messages.Work{Command: &messages.Command{}}})
		if err != nil {
			t.Fatal(err)
		}
		chunk := new(messages.TaskChunk)
		chunk.Add(&messages.TaskInput{Args: []string{"a"}})
		chunk.Add(&messages.TaskInput{Args: []string{"b"}})
		if err := errors.Join(job.AppendTasks(t.Context(), chunk), job.Seal("")); err != nil {
			t.Fatal(err)
		}
	}
	return s, disk
}

func refuseWritesOfJob1(disk *storetest.Disk) {
	disk.Intercept(func(call storetest.Call, path string) error {
		if call == storetest.Write && strings.HasSuffix(path, string(os.PathSeparator)+"1.log") {
			return syscall.ENOSPC
		}
		return nil
	})
}

func success(job control.JobID, index uint64) control.Write {
	return control.Write{Job: job, Results: []messages.TaskResult{{Index: index, Attempt: 1, Outcome: messages.Outcome{Cause: messages.Succeeded}}}}
}

// posted words the events that the queues have posted.
type posted []string

func (p *posted) post(event any) {
	switch event := event.(type) {
	case control.Stalled:
		*p = append(*p, fmt.Sprintf("job %d stalled: %v, backlog: %v", event.Job, event.Reason != "", event.Backlog > 0))
	case control.Changed:
		*p = append(*p, fmt.Sprintf("job %d changed: %v", event.Job, event.Result == control.ChangeMade))
	default:
		*p = append(*p, fmt.Sprintf("%T", event))
	}
}

func (p *posted) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(*p, want) {
		t.Fatalf("got the events %q, want %q", *p, want)
	}
	*p = nil
}

func pause(s *store.Store) control.Write {
	return control.Write{Job: 1, Change: &control.ChangeRecord{JobChange: messages.JobChange{Kind: messages.ChangePause, Request: 7}, Spec: *s.Job(1).Spec()}}
}

func TestAJobThatCannotWriteKeepsItsOrderAndHoldsUpNoOther(t *testing.T) {
	s, disk := twoJobs(t)
	var events posted
	q := NewQueues(s, events.post)
	refuseWritesOfJob1(disk)
	end := control.Write{Job: 1, End: &messages.JobEnd{State: messages.JobSucceeded}}
	q.Write(&control.Batch{Serial: 1, Writes: []control.Write{success(1, 0), success(2, 0), pause(s), success(1, 1), end}})
	events.expect(t, "job 1 stalled: true, backlog: true")
	if written := q.Written(); written.Serial != 1 || !slices.Equal(written.Unwritten, []control.JobID{1}) || s.Job(2).Summary().Succeeded != 1 {
		t.Fatalf("only job 1 should be unwritten: %+v", written)
	}
	if q.Retry() {
		t.Fatal("it claims to have written to a full disk")
	}

	events = nil
	disk.Intercept(nil)
	wrote := q.Retry()
	events.expect(t, "job 1 changed: true", "job 1 stalled: false, backlog: false")
	if job := s.Job(1).Summary(); !wrote || job.Succeeded != 2 || job.End == nil || q.Written().Unwritten != nil {
		t.Fatalf("all should be written now: %+v, %+v", job, q.Written())
	}
}

func TestAnEndThatOvertakesAnswersTheChangeThatItGivesUp(t *testing.T) {
	s, disk := twoJobs(t)
	var events posted
	q := NewQueues(s, events.post)
	refuseWritesOfJob1(disk)
	q.Write(&control.Batch{Serial: 1, Writes: []control.Write{success(1, 0), pause(s)}})
	events = nil
	disk.Intercept(nil)
	q.Write(&control.Batch{Serial: 2, Writes: []control.Write{{Job: 1, Overtake: true, End: &messages.JobEnd{State: messages.JobCancelled}}}})
	events.expect(t, "job 1 changed: false", "job 1 stalled: false, backlog: false")
	if job := s.Job(1).Summary(); job.Succeeded != 0 || job.Paused || job.End == nil || job.End.State != messages.JobCancelled {
		t.Fatalf("only the end should be written: %+v", job)
	}
}

func TestNothingPassesForSyncedWhileSyncsFail(t *testing.T) {
	s, disk := twoJobs(t)
	var failing atomic.Bool
	failing.Store(true)
	disk.Intercept(func(call storetest.Call, _ string) error {
		if call == storetest.Sync && failing.Load() {
			return syscall.EIO
		}
		return nil
	})
	events := make(chan any, 16)
	next := func() any {
		select {
		case event := <-events:
			return event
		case <-time.After(time.Minute):
			return "nothing"
		}
	}
	j := Start(s, func(event any) { events <- event })
	defer j.Close()
	j.Perform(&control.Ready{Batch: &control.Batch{Serial: 1, Writes: []control.Write{success(1, 0)}, Urgent: true}})
	if event := next(); !strings.Contains(fmt.Sprintf("%T %[1]v", event), "StoreStalled {the driver cannot write its state") {
		t.Fatalf("got %#v, want a stall", event)
	}
	failing.Store(false)
	if event := next(); event != any(control.StoreStalled{}) {
		t.Fatalf("got %#v, want the end of the stall", event)
	}
	if synced, _ := next().(control.Synced); synced.Serial != 1 {
		t.Fatalf("got %+v, want batch 1 synced", synced)
	}
}
