package usage

import (
	"fmt"
	"math"
	"os"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// now is every test's clock. The store dates the end of a job by the real one, which is later.
var now = time.Date(2024, 5, 6, 12, 0, 30, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type unsyncedDisk struct{}

func (unsyncedDisk) Sync(*os.File) error { return nil }

func (unsyncedDisk) WriteAt(file *os.File, data []byte, offset int64) error {
	_, err := file.WriteAt(data, offset)
	return err
}

// A driver is a store with its ledger.
type driver struct {
	*Ledger
	t       testing.TB
	dir     string
	holders []control.Holder
	serial  uint64
}

func start(t testing.TB, dir string) *driver { return startOn(t, dir, unsyncedDisk{}) }

func startOn(t testing.TB, dir string, disk store.Disk) *driver {
	t.Helper()
	s, err := store.Open(dir, store.Options{Disk: disk})
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	d := &driver{Ledger: Open(s, zerolog.Nop()), t: t, dir: dir}
	d.now = func() time.Time { return now }
	return d
}

func (d *driver) restart() *driver {
	check(d.t, d.store.Close())
	return start(d.t, d.dir)
}

func spec(user, pool string, cpus int32) messages.JobSpec {
	return messages.JobSpec{User: user, Scheduling: messages.Scheduling{Pool: pool, CPUs: cpus}}
}

// attempt started a while ago and failed, so one task can have any number of them.
func (d *driver) attempt(started, length time.Duration) messages.TaskResult {
	d.serial++
	return messages.TaskResult{
		Superseded: true, ID: messages.AttemptID{Epoch: 1, Serial: d.serial}, Executor: "executor-1", Host: "alpha",
		Started: ago(started).UnixNano(), Outcome: messages.Outcome{Cause: messages.Exited, Duration: length},
	}
}

func (d *driver) submit(spec messages.JobSpec, attempts ...messages.TaskResult) *store.Job {
	job, _, err := d.store.Create(spec)
	check(d.t, err)
	var tasks messages.TaskChunk
	tasks.Add(&messages.TaskInput{})
	check(d.t, job.AppendTasks(d.t.Context(), &tasks))
	check(d.t, job.AppendResults(attempts))
	return job
}

func (d *driver) end(job *store.Job) *store.Job {
	check(d.t, job.End(messages.JobEnd{State: messages.JobFailed}))
	check(d.t, d.store.Sync())
	return job
}

func (d *driver) remove(job *store.Job) {
	d.t.Helper()
	check(d.t, d.store.Remove(job))
}

func (d *driver) report(since time.Time, by Grouping) *messages.UsageReport {
	d.t.Helper()
	report, err := d.Report(d.t.Context(), Query{Since: since, By: by}, func() ([]control.Holder, error) { return d.holders, nil })
	check(d.t, err)
	return report
}

func (d *driver) coreHours(since time.Time) (total float64) {
	d.t.Helper()
	for _, row := range d.report(since, ByUser).Rows {
		total += row.CoreHours
	}
	return total
}

func (d *driver) expectCoreHours(since time.Time, want float64) {
	d.t.Helper()
	if got := d.coreHours(since); math.Abs(got-want) > 1e-9*max(1, want) {
		d.t.Fatalf("core hours since %v: got %v, want %v", since, got, want)
	}
}

// expectRows takes each row as its label and its core, GPU and memory hours.
func (d *driver) expectRows(by Grouping, want ...string) {
	d.t.Helper()
	var got []string
	for _, row := range d.report(always, by).Rows {
		label := row.User + row.Pool
		if by == ByJob {
			label = fmt.Sprint(row.Job, "/", row.Name, "/", row.User)
		}
		got = append(got, fmt.Sprintf("%s %.6g %.6g %.6g", label, row.CoreHours, row.GPUHours, row.MemoryGiBHours))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		d.t.Fatalf("by %s: got %q, want %q", by, got, want)
	}
}

var always time.Time
