package store_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

func idsOf(jobs []*store.Job) (ids []uint64) {
	for _, job := range jobs {
		ids = append(ids, job.ID())
	}
	return ids
}

func TestJobsAreFoundByIDKeyAndName(t *testing.T) {
	lookUp := func(t *testing.T, s *store.Store) {
		equal(t, "newest first", idsOf(s.Jobs(0, 3)), []uint64{4, 3, 2})
		equal(t, "next page", idsOf(s.Jobs(2, 3)), []uint64{1})
		equal(t, "named", idsOf(s.JobsNamed("odd")), []uint64{1, 3})
		equal(t, "unfinished", idsOf(s.Unfinished()), []uint64{2, 3, 4})
		equal(t, "absent", []*store.Job{s.Job(5), s.JobByKey(""), s.JobByKey("other")}, make([]*store.Job, 3))
		again, created, err := s.Create(messages.JobSpec{Key: "key 0"})
		check(t, err)
		if created || again != s.Job(1) {
			t.Fatal("a repeated submission made a second job")
		}
	}
	fill := func(t *testing.T, s *store.Store) {
		for i := range 4 {
			_, created, err := s.Create(messages.JobSpec{Key: fmt.Sprint("key ", i), Name: []string{"odd", "even"}[i%2]})
			check(t, err)
			equal(t, "created", created, true)
		}
		check(t, s.Job(1).End(succeededEnd))
		lookUp(t, s)
	}
	onBothStores(t, fill)
	t.Run("restarted", func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir)
		fill(t, s)
		check(t, s.Close())
		lookUp(t, open(t, dir))
	})
}

func TestChunksAreTrimmedOrRefused(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		job := newJob(t, s, 3)
		check(t, job.AppendTasks(t.Context(), chunk(1, 5)))
		refused(t, job.AppendTasks(t.Context(), chunk(6, 7)), nil, "has 5 tasks")
		refused(t, job.AppendTasks(t.Context(), &messages.TaskChunk{First: 5, Ends: []uint32{9}}), nil, "bounds")
		check(t, job.AppendTasks(t.Context(), &messages.TaskChunk{First: 5, Ends: []uint32{0}, Placed: true}))
		check(t, job.Seal("the client went away"))
		check(t, job.Seal(""))
		check(t, job.AppendTasks(t.Context(), chunk(0, 5)))
		refused(t, job.AppendTasks(t.Context(), chunk(6, 7)), nil, "takes no more")
		equal(t, "broken", job.Summary().Broken, "the client went away")

		pending := pendingFrom(t, job, store.Cursor{})
		equal(t, "pending", pending.Indexes, []task.Index{0, 1, 2, 3, 4, 5})
		equal(t, "input", pending.Inputs[4], chunk(4, 5).Inputs)
		equal(t, "placed", pending.Placed, true)
		equal(t, "next", pending.Next.Index, 6)
		_, err := job.Task(5)
		check(t, err)

		refused(t, job.AppendResults([]messages.TaskResult{success(0), success(6)}), store.ErrNoTask)
		record(t, job, success(0))
		equal(t, "succeeded", job.Summary().Succeeded, 1)
		check(t, job.End(failedEnd))
		refused(t, job.AppendTasks(t.Context(), chunk(0, 1)), store.ErrEnded)
		refused(t, job.AppendResults(successes(1, 2)), store.ErrEnded)
		refused(t, job.End(succeededEnd), store.ErrEnded)
	})
}

func TestPendingTasksComeInBoundedSteps(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		const small, large = 20_000, 100
		job, c := newJob(t, s, 0), chunk(0, small)
		for range large {
			c.Add(&messages.TaskInput{Args: []string{strings.Repeat("x", 100_000)}})
		}
		check(t, job.AppendTasks(t.Context(), c))
		var read task.Index
		for cursor := (store.Cursor{}); cursor.Index < small+large; {
			pending, size := pendingFrom(t, job, cursor), 0
			for i, index := range pending.Indexes {
				equal(t, "index", index, read)
				equal(t, "input", pending.Inputs[i], c.Input(int(index)))
				read, size = read+1, size+len(pending.Inputs[i])
			}
			if cursor = pending.Next; len(pending.Indexes) > 4096 || size > 1<<20+100_004 {
				t.Fatalf("one step has %d tasks in %d bytes", len(pending.Indexes), size)
			}
		}
		equal(t, "tasks read", read, small+large)
		equal(t, "from the middle", pendingFrom(t, job, store.Cursor{Index: small + large - 1}).Indexes, []task.Index{small + large - 1})
	})
}

func TestOrderedReaderWaitsAtAGapUntilTheJobEnds(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		job := newJob(t, s, 3000)
		reader := job.Results(true, 0)
		defer reader.Close()
		record(t, job, success(2500), success(3), success(1))
		short, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		_, err := reader.Next(short, true)
		refused(t, err, context.DeadlineExceeded)

		writer := start(func() error { return job.AppendResults(successes(0, 1)) })
		batch := next(t, reader)
		check(t, <-writer)
		equal(t, "before the gap", indexesOf(batch.Results), []uint64{0, 1})
		equal(t, "cursor", batch.Cursor, 2)

		check(t, job.End(failedEnd))
		var rest []messages.TaskResult
		for !batch.Done {
			batch = next(t, reader)
			rest = append(rest, batch.Results...)
		}
		equal(t, "after the gap", indexesOf(rest), []uint64{3, 2500})
		equal(t, "end", batch.End, &failedEnd)
	})
}

func TestLargeResultsComeInBoundedBatches(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		onBothStores(t, func(t *testing.T, s *store.Store) {
			const tasks, size = 40, 300 << 10
			job := newJob(t, s, tasks)
			for index := range uint64(tasks) {
				record(t, job, printing(tasks-1-index, messages.Data{Inline: []byte(strings.Repeat(string(rune('0'+index)), size))}))
			}
			reader := job.Results(ordered, 0)
			defer reader.Close()
			for read := uint64(0); read < tasks; {
				batch := next(t, reader)
				if len(batch.Results) > 4 {
					t.Fatalf("a batch has %d large results", len(batch.Results))
				}
				for _, result := range batch.Results {
					equal(t, "index", result.Index, map[bool]uint64{true: read, false: tasks - 1 - read}[ordered])
					equal(t, "output", string(result.Outcome.Stdout.Inline), strings.Repeat(string(rune('0'+tasks-1-result.Index)), size))
					read++
				}
			}
		})
	}
}

func TestConcurrentWritersReadersAndSyncsAgree(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		onBothStores(t, func(t *testing.T, s *store.Store) {
			const tasks = 6000
			job := newJob(t, s, tasks)
			calls := []call{start(func() error {
				if err := job.Wait(t.Context(), func(s store.Summary) bool { return s.Succeeded == tasks }); err != nil {
					return err
				}
				return job.End(succeededEnd)
			})}
			for writer := range uint64(3) {
				calls = append(calls, start(func() (err error) {
					for from := writer * 20; from < tasks && err == nil; from += 60 {
						if err = job.AppendResults(successes(from, from+20)); err == nil {
							_, err = job.Tasks(store.Any, task.Index(from), 5)
						}
						if err == nil {
							err = s.Sync()
						}
					}
					return err
				}))
			}
			seen, reader := map[uint64]bool{}, job.Results(ordered, 0)
			defer reader.Close()
			for batch := (store.Batch{}); !batch.Done; {
				batch = next(t, reader)
				for _, index := range indexesOf(batch.Results) {
					if seen[index] || ordered && index != uint64(len(seen)) {
						t.Fatalf("result %d came as number %d", index, len(seen))
					}
					seen[index] = true
				}
			}
			for _, c := range calls {
				check(t, <-c)
			}
			equal(t, "results", len(seen), tasks)
		})
	}
}

func TestFailuresAreGroupedAndBounded(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	job := newJob(t, s, 1000)
	first, long := failure(9, 1), failure(10, 2)
	first.Outcome.Stderr = &messages.Data{Inline: []byte("starting\r\nno such file\r\n\n")}
	stderr := putBlob(t, job, "stderr", strings.Repeat("noise\n", 20_000)+"out of cheese\n")
	long.Outcome.Stderr = &stderr
	record(t, job, first, long, failure(11, 2))
	for index := range uint64(9) {
		record(t, job, failure(8-index, 1))
	}
	for index := uint64(12); index < 1000; index++ {
		record(t, job, failure(index, int32(index)))
	}
	groups := job.Summary().Failures
	equal(t, "groups", len(groups), 11)
	equal(t, "largest", groups[0], messages.FailureGroup{Cause: "exit 1", Count: 10, Tasks: []uint64{1, 2, 3, 4, 5}, Example: "no such file"})
	equal(t, "second", groups[1], messages.FailureGroup{Cause: "exit 2", Count: 2, Tasks: []uint64{11, 12}, Example: "out of cheese"})
	equal(t, "the rest", groups[10], messages.FailureGroup{Cause: "other causes", Count: 980, Tasks: []uint64{21, 22, 23, 24, 25}})

	check(t, s.Close())
	s = open(t, dir)
	equal(t, "after a restart", s.Job(1).Summary().Failures, groups)
	check(t, s.Job(1).End(failedEnd))
	check(t, s.Close())
	equal(t, "after the end", open(t, dir).Job(1).Summary().Failures, groups)
}

func TestRetryKeepsSuccessesAndHistory(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	job := newJob(t, s, 2000)
	check(t, job.Seal(""))
	record(t, job, append(successes(2, 2000), failure(0, 3))...)
	check(t, job.End(failedEnd))
	firstRun := job.Run()
	check(t, s.Close())

	s = open(t, dir)
	job = s.Job(1)
	equal(t, "run after a restart", job.Run(), firstRun)
	check(t, retryWith(job, messages.JobSpec{Scheduling: messages.Scheduling{Memory: 1 << 30}}))
	if job.Run() == firstRun || job.Spec().Scheduling.Memory != 1<<30 {
		t.Fatalf("the retry has run %d and spec %v", job.Run(), job.Spec())
	}
	equal(t, "unfinished", idsOf(s.Unfinished()), []uint64{1})
	pending := pendingFrom(t, job, store.Cursor{})
	equal(t, "to run again", pending.Indexes, []task.Index{0, 1})
	equal(t, "attempts used up", len(pending.Earlier), 0)

	record(t, job, success(0))
	retried, err := job.Task(0)
	check(t, err)
	superseded := failure(0, 3)
	superseded.Superseded = true
	equal(t, "attempts", retried.Attempts, []messages.TaskResult{superseded, success(0)})
	equal(t, "result", *retried.Result, success(0))
	equal(t, "results", len(readAll(t, job, true)), 1999)
}

func TestRemoveAndExpire(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		room := s.Room()
		removed, expiring, running := newJob(t, s, 1), newJob(t, s, 1), newJob(t, s, 1)
		record(t, removed, printing(0, putBlob(t, removed, "out", "text")))
		putBlob(t, expiring, someContent, "input")
		refused(t, s.Remove(removed), store.ErrRunning)
		waiter := start(func() error { return removed.Wait(t.Context(), func(store.Summary) bool { return false }) })
		reader := removed.Results(false, 0)
		defer reader.Close()
		check(t, removed.End(succeededEnd))
		check(t, s.Remove(removed))
		refused(t, <-waiter, store.ErrRemoved)
		_, err := reader.Next(t.Context(), true)
		refused(t, err, store.ErrRemoved)
		refused(t, s.Remove(removed), store.ErrRemoved)

		check(t, expiring.End(succeededEnd))
		check(t, s.Sync())
		early, late := time.Now().Add(store.DefaultRetention-time.Hour), time.Now().Add(store.DefaultRetention+time.Hour)
		equal(t, "expired early", len(s.Expired(early)), 0)
		check(t, s.Expire([]uint64{2, 3}, early))
		equal(t, "before the time", idsOf(s.Jobs(0, 0)), []uint64{3, 2})
		check(t, s.Expire(s.Expired(late), late))
		equal(t, "after the time", idsOf(s.Jobs(0, 0)), []uint64{3})

		check(t, running.End(failedEnd))
		check(t, s.Remove(running))
		equal(t, "room", s.Room(), room)
	})
}

func TestCloseReleasesWhateverWaits(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		job := newJob(t, s, 0)
		reading := start(func() error { _, err := job.Results(false, 0).Next(t.Context(), true); return err })
		check(t, s.Close())
		refused(t, <-reading, store.ErrClosed)
		_, _, err := s.Create(messages.JobSpec{})
		refused(t, err, store.ErrClosed)
	})
}

func TestMemoryAndDescriptorsStayLevelOverManyJobs(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		const jobs = 2000
		run := func(count int) {
			for range count {
				runOneTask(t, s, "")
			}
			check(t, s.Sync())
		}
		run(300)
		heap, files := liveHeap(), descriptors(t)
		run(jobs)
		if each := (liveHeap() - heap) / jobs; each > 250 || descriptors(t) > files {
			t.Fatalf("an ended job holds %d bytes, and descriptors went from %d to %d", each, files, descriptors(t))
		}
	})
}
