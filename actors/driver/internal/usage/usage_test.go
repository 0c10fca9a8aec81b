package usage

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

const hour = time.Hour

func TestEachAttemptCountsUnderItsOwnSpecBeforeAndAfterRemoval(t *testing.T) {
	d := start(t, t.TempDir())
	first := messages.JobSpec{Name: "fit", User: "a", Scheduling: messages.Scheduling{CPUs: 2, GPUs: 0.5, Memory: 512 << 20}}
	retried := d.end(d.submit(first, d.attempt(9*hour, hour), d.attempt(8*hour, 2*hour)))
	d.expectRows(ByPool, "default 6 1.5 1.5")
	_, err := retried.Change(store.Change{JobChange: api.NewChange(messages.ChangeRetry), Spec: messages.JobSpec{User: "a", Scheduling: messages.Scheduling{Pool: "big", CPUs: 8, GPUs: 2, Memory: 4 << 30}}})
	check(t, err)
	check(t, retried.AppendResults([]messages.TaskResult{d.attempt(5*hour, hour)}))
	d.end(retried)
	plain := d.end(d.submit(spec("b", "big", 0), d.attempt(30*hour, 20*hour)))
	unrun := d.end(d.submit(spec("c", "", 1), d.attempt(hour, 0)))

	expect := func() {
		t.Helper()
		d.expectRows(ByUser, "b 20 0 0", "a 14 3.5 5.5")
		d.expectRows(ByPool, "big 28 2 4", "default 6 1.5 1.5")
		d.expectRows(ByJob, "2//b 20 0 0", "1/fit/a 14 3.5 5.5")
		d.expectCoreHours(ago(7*hour), 2+8)
		d.expectCoreHours(ago(27*hour+7*time.Minute+30*time.Second), 14+17.125)
	}
	expect()
	d.remove(retried)
	expect()
	check(t, d.store.Expire([]uint64{plain.ID(), unrun.ID()}, time.Now().Add(2*store.DefaultRetention)))
	if left := d.store.Logs(); len(left) > 0 {
		t.Fatalf("jobs did not expire: %v", left)
	}
	expect()
	d = d.restart()
	expect()
}

func TestATaskOfAGraphIsChargedForItsOwnNeeds(t *testing.T) {
	d := start(t, t.TempDir())
	wide := d.attempt(9*hour, 2*hour)
	wide.Held = &messages.Holding{CPUs: 8, Memory: 4 << 30, GPUs: 0.5}
	job := d.end(d.submit(spec("a", "", 1), wide, d.attempt(5*hour, hour)))
	for range 2 {
		d.expectRows(ByUser, "a 17 1 8")
		d.expectCoreHours(ago(8*hour), 8+1)
		if d.store.Job(job.ID()) != nil {
			d.remove(job)
		}
	}
}

func TestAnAttemptKeepsTheSpecThatItStartedUnder(t *testing.T) {
	var h history
	for i, from := range []int64{math.MinInt64, 100} {
		s := spec("a", "", int32(i+1))
		h.follow(&store.Step{Offset: uint64(i), Spec: &store.SpecStep{JobSpec: &s, From: from}})
	}
	for started, want := range map[int64]float64{99: 1, 100: 2} {
		if terms, _ := h.charge(&store.Step{Offset: 2, Attempt: &store.AttemptStep{Started: started, Duration: 50}}); terms.held.Cores != want {
			t.Errorf("an attempt that started at %d holds %v cores, want %v", started, terms.held.Cores, want)
		}
	}
}

func TestAnAttemptCountsOnceAsItRunsIsLostAndEnds(t *testing.T) {
	d := start(t, t.TempDir())
	job, whole := d.submit(spec("a", "", 2)), d.attempt(3*hour, 3*hour)
	holders := []control.Holder{{Job: control.JobID(job.ID()), ID: whole.ID, Started: whole.Started}}
	d.holders = holders
	d.expectCoreHours(always, 6)
	d.expectCoreHours(ago(hour), 2)

	lost := whole
	lost.Outcome = messages.Outcome{Cause: messages.ExecutorLost, Duration: hour}
	check(t, job.AppendResults([]messages.TaskResult{lost}))
	d.holders = nil
	d.expectCoreHours(always, 2)
	d.holders = holders // its executor is back
	d.expectCoreHours(always, 6)

	check(t, job.AppendResults([]messages.TaskResult{whole})) // between the question to the control and the reading
	d.expectCoreHours(always, 6)
	d.holders = nil
	d.expectCoreHours(ago(150*time.Minute), 5)
	d.remove(d.end(job))
	d.expectCoreHours(always, 6)
}

func TestSinceIsExactForStoredJobsAndWithinACellForRemovedOnes(t *testing.T) {
	d, random := start(t, t.TempDir()), rand.New(rand.NewPCG(1, 2))
	job := d.submit(spec("a", "", 1))
	var all []messages.TaskResult
	// The attempts do not overlap, so a cell of time holds at most its own length.
	for started := 100 * day; started > time.Minute; {
		length := time.Duration(random.Int64N(int64(started / 500)))
		all = append(all, d.attempt(started, length))
		check(t, job.AppendResults(all[len(all)-1:]))
		started -= length + time.Duration(random.Int64N(int64(started/500)))
		if len(all)%1000 == 0 {
			d.report(always, ByUser) // the next report goes on from here
		}
	}
	exact := func(since time.Duration) (hours float64) {
		for _, a := range all {
			hours += max(0, min(a.Outcome.Duration, time.Duration(a.Started-ago(since).UnixNano())+a.Outcome.Duration)).Hours()
		}
		return hours
	}
	cells := map[time.Duration]time.Duration{10 * time.Minute: time.Minute, 23 * hour: time.Minute, 7 * day: hour, 60 * day: hour, 80 * day: day, 200 * day: 1}
	for since := range cells {
		d.expectCoreHours(ago(since), exact(since))
	}
	if stretches := len(d.tallies[job.ID()].stretches); stretches < 2 {
		t.Fatalf("the log is too short for this test: %d stretches", stretches)
	}
	d.remove(d.end(job))
	for since, cell := range cells {
		if got, want := d.coreHours(ago(since)), exact(since); math.Abs(got-want) > cell.Hours()/2+1e-6 {
			t.Errorf("since %v: got %v, want %v", since, got, want)
		}
	}
	onTheHour := 7*day + 30*time.Second
	d.expectCoreHours(ago(onTheHour), exact(onTheHour))
}

func TestTheFileStaysSmallAndKeepsTheLatestAndLargestJobs(t *testing.T) {
	d := start(t, t.TempDir())
	d.remove(d.end(d.submit(spec("a", "", 100), d.attempt(2*hour, hour))))
	// A removal that is cut short leaves a job in the store, and its record must stay replaceable.
	kept := d.end(d.submit(spec("a", "", 1), d.attempt(hour, time.Millisecond)))
	check(t, d.Removing(d.store.Logs()))
	const tiny = 60_000
	for id := range uint64(tiny) {
		from := ago(hour).UnixNano() + int64(id)*1e6
		period := store.UsagePeriod{Account: store.Account{User: "b", Pool: "default"}, From: from, To: from + 1e9, Seconds: store.Held{Cores: 1}}
		record := store.UsageRecord{Job: 100 + id, Periods: []store.UsagePeriod{period}}
		d.archive.put(record)
		if d.unsaved = append(d.unsaved, record); id%1000 == 999 {
			d.Removed()
		}
	}
	d.remove(kept)
	d = d.restart()
	d.expectCoreHours(always, 100+(tiny+0.001)/3600)
	info, err := os.Stat(filepath.Join(d.dir, "usage"))
	check(t, err)
	if info.Size() > 1<<20 {
		t.Errorf("the file has %d bytes", info.Size())
	}
	listed := map[uint64]bool{}
	for _, row := range d.report(always, ByJob).Rows {
		listed[row.Job] = true
	}
	if !listed[1] || !listed[100+tiny-1] || !listed[0] {
		t.Errorf("listed the largest: %v, the latest: %v, the sum of the others: %v", listed[1], listed[100+tiny-1], listed[0])
	}
}

func TestReportsDuringRemovalsCountEachJobOnce(t *testing.T) {
	d := start(t, t.TempDir())
	var jobs []*store.Job
	for range 200 {
		jobs = append(jobs, d.end(d.submit(spec("a", "", 1), d.attempt(3*hour, 2*hour))))
	}
	var remover sync.WaitGroup
	defer remover.Wait()
	remover.Go(func() {
		for _, job := range jobs {
			if err := d.store.Remove(job); err != nil {
				t.Error(err)
			}
		}
	})
	for len(d.store.Logs()) > 0 && !t.Failed() {
		d.expectCoreHours(ago(2*hour), 200)
		if warnings := d.report(ago(2*hour), ByUser).Warnings; len(warnings) > 0 {
			t.Fatal(warnings)
		}
	}
}

func BenchmarkReport(b *testing.B) {
	for name, size := range map[string]struct{ jobs, batches, attempts int }{"jobs=20000": {20_000, 1, 4}, "attempts=10000000": {1, 10_000, 1000}} {
		b.Run(name, func(b *testing.B) {
			d := start(b, b.TempDir())
			for range size.jobs {
				job := d.submit(spec("a", "", 1))
				for batch := range size.batches {
					attempts := make([]messages.TaskResult, size.attempts)
					for i := range attempts {
						attempts[i] = d.attempt(4*hour-time.Duration(batch)*time.Second, time.Second)
					}
					check(b, job.AppendResults(attempts))
				}
				d.end(job)
			}
			d = d.restart()
			began := time.Now()
			d.report(always, ByJob)
			first := time.Since(began)
			for b.Loop() {
				d.report(ago(3*hour+time.Second/2), ByUser)
			}
			began = time.Now()
			d.remove(d.store.Job(1))
			b.ReportMetric(first.Seconds(), "s/first")
			b.ReportMetric(time.Since(began).Seconds(), "s/removal")
		})
	}
}
