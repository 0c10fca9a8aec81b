package store_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

const (
	hugeJob    = 10_000_000
	chunkTasks = 4000
	batchSize  = 100
)

// typical is the result of a short task.
func typical(index uint64) messages.TaskResult {
	return messages.TaskResult{
		Index: index, ID: messages.AttemptID{Epoch: 7, Serial: index}, Attempt: 1, Executor: "node-17-5f3a9c21", Host: "node-17",
		Started: 1 << 60, Outcome: messages.Outcome{Duration: time.Millisecond, Stdout: &messages.Data{Inline: []byte("12345678")}},
	}
}

func fill(b *testing.B, job *store.Job, tasks uint64) {
	for from := uint64(0); from < tasks; from += chunkTasks {
		check(b, job.AppendTasks(b.Context(), chunk(from, min(tasks, from+chunkTasks))))
	}
	check(b, job.Seal(""))
}

// finish records count typical results, the i-th for the task indexAt(i).
func finish(b *testing.B, job *store.Job, count uint64, indexAt func(uint64) uint64) {
	results := make([]messages.TaskResult, batchSize)
	for i := range results {
		results[i] = typical(hugeJob)
	}
	for done := uint64(0); done < count; done += batchSize {
		results = results[:min(batchSize, count-done)]
		for i := range results {
			results[i].Index = indexAt(done + uint64(i))
		}
		check(b, job.AppendResults(results))
	}
}

func inOrder(i uint64) uint64 { return i }

func reportHeap(b *testing.B, before int64) {
	b.ReportMetric(float64(liveHeap()-before)/1e6, "MB-held")
}

func BenchmarkResultsWithGroupCommit(b *testing.B) {
	s := openWith(b, b.TempDir(), store.Options{})
	job := newJob(b, s, 0)
	fill(b, job, uint64(b.N))
	check(b, s.Sync())
	syncer := start(func() error {
		for done := uint64(0); done < uint64(b.N); {
			if err := job.Wait(b.Context(), func(s store.Summary) bool { return s.Succeeded > done }); err != nil {
				return err
			}
			done = job.Summary().Succeeded
			if err := s.Sync(); err != nil {
				return err
			}
		}
		return nil
	})
	b.ReportAllocs()
	b.ResetTimer()
	finish(b, job, uint64(b.N), inOrder)
	check(b, <-syncer)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "results/s")
}

func BenchmarkAppendTenMillionTasks(b *testing.B) {
	for b.Loop() {
		before := liveHeap()
		s := openWith(b, b.TempDir(), store.Options{})
		fill(b, newJob(b, s, 0), hugeJob)
		check(b, s.Sync())
		reportHeap(b, before)
	}
}

func BenchmarkTenMillionTasks(b *testing.B) {
	dir := b.TempDir()
	change := func(do func(*store.Job)) {
		s, err := store.Open(dir, store.Options{})
		check(b, err)
		job, _, err := s.Create(messages.JobSpec{Key: "huge"})
		check(b, err)
		do(job)
		check(b, s.Close())
	}
	restart := func(b *testing.B) {
		for b.Loop() {
			change(func(job *store.Job) {
				if job.Summary().End == nil {
					pendingFrom(b, job, store.Cursor{})
				}
			})
		}
	}
	change(func(job *store.Job) { fill(b, job, hugeJob) })
	b.Run("open unstarted", restart)
	// The first task is the last to end.
	change(func(job *store.Job) { finish(b, job, hugeJob/2, func(i uint64) uint64 { return i + 1 }) })
	b.Run("open half done", restart)
	change(func(job *store.Job) {
		finish(b, job, hugeJob/2-1, func(i uint64) uint64 { return hugeJob/2 + i + 1 })
		record(b, job, failure(0, 1))
		b.Run("list the failed tasks", func(b *testing.B) {
			for b.Loop() {
				tasks, err := job.Tasks(store.Failed, 0, 100)
				check(b, err)
				equal(b, "failed tasks", len(tasks), 1)
			}
		})
		b.Run("read in order", func(b *testing.B) { readInOrder(b, job, hugeJob) })
		check(b, job.End(failedEnd))
	})
	b.Run("open ended", restart)
	b.Run("open ended and list the failed tasks", func(b *testing.B) {
		for b.Loop() {
			change(func(job *store.Job) {
				_, err := job.Tasks(store.Failed, 0, 100)
				check(b, err)
			})
		}
	})
}

func readInOrder(b *testing.B, job *store.Job, tasks int) {
	for b.Loop() {
		before, reader := liveHeap(), job.Results(true, 0)
		for read := 0; read < tasks; {
			read += len(next(b, reader).Results)
		}
		reportHeap(b, before)
		reader.Close()
	}
}

func BenchmarkReadAMillionShuffledResultsInOrder(b *testing.B) {
	const tasks = 1_000_000
	job, order := newJob(b, open(b, b.TempDir()), 0), rand.New(rand.NewPCG(1, 1)).Perm(tasks)
	fill(b, job, tasks)
	finish(b, job, tasks, func(i uint64) uint64 { return uint64(order[i]) })
	readInOrder(b, job, tasks)
}

func runOneTask(t testing.TB, s *store.Store, key string) *store.Job {
	job, _, err := s.Create(messages.JobSpec{Key: key})
	check(t, err)
	check(t, job.AppendTasks(t.Context(), chunk(0, 1)))
	check(t, job.Seal(""))
	pendingFrom(t, job, store.Cursor{})
	record(t, job, typical(0))
	check(t, job.End(succeededEnd))
	equal(t, "results", len(readAll(t, job, true)), 1)
	return job
}

// With -benchtime 100000x it also shows what that many retained jobs hold.
func BenchmarkOneTaskJob(b *testing.B) {
	for _, medium := range []string{"disk", "memory"} {
		b.Run(medium, func(b *testing.B) {
			s := memory(b)
			if medium == "disk" {
				s = open(b, b.TempDir())
			}
			before, files := liveHeap(), descriptors(b)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if runOneTask(b, s, strconv.Itoa(i)); i%100 == 0 {
					check(b, s.Sync())
				}
			}
			reportHeap(b, before)
			b.ReportMetric(float64(descriptors(b)-files), "descriptors")
		})
	}
}

func BenchmarkMemoryStream(b *testing.B) {
	before := liveHeap()
	stream(b, newJob(b, memory(b), 0), 0, uint64(b.N))
	reportHeap(b, before)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
}

// stream takes the tasks [from, to) all the way through a job.
func stream(t testing.TB, job *store.Job, from, to uint64) {
	cursor, reader := store.Cursor{}, job.Results(true, from)
	defer reader.Close()
	var results []messages.TaskResult
	for ; from < to; from += 500 {
		check(t, job.AppendTasks(t.Context(), chunk(from, min(to, from+500))))
		pending := pendingFrom(t, job, cursor)
		cursor, results = pending.Next, results[:0]
		for _, index := range pending.Indexes {
			results = append(results, typical(uint64(index)))
		}
		check(t, job.AppendResults(results))
		for read := 0; read < len(results); {
			read += len(next(t, reader).Results)
		}
	}
}
