package usage

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

func startSimulated(t *testing.T) (*driver, *storetest.Disk) {
	dir := t.TempDir()
	disk := storetest.NewDisk(t, dir)
	return startOn(t, dir, disk), disk
}

// endedJobs makes jobs of one core hour each.
func (d *driver) endedJobs(count int) (jobs []*store.Job) {
	for range count {
		jobs = append(jobs, d.end(d.submit(spec("a", "", 1), d.attempt(2*hour, hour))))
	}
	return jobs
}

func (d *driver) expectWarning(text string) {
	d.t.Helper()
	if said := strings.Join(d.report(always, ByUser).Warnings, "\n"); !strings.Contains(said, text) || text == "" && said != "" {
		d.t.Fatalf("got the warnings %q, want %q", said, text)
	}
}

func TestAPowerLossAtAnyStepOfARemovalChangesNoFigure(t *testing.T) {
	d, disk := startSimulated(t)
	jobs, random := d.endedJobs(4), rand.New(rand.NewPCG(3, 4))
	var images []string
	disk.Intercept(func(storetest.Call, string) error {
		for range 3 {
			images = append(images, disk.PowerLoss(random))
		}
		return nil
	})
	d.remove(jobs[0]) // makes the file
	d.remove(jobs[1]) // appends to it
	d.compactAt = 0
	d.remove(jobs[2]) // and replaces it
	disk.Intercept(nil)

	for _, dir := range append(images, disk.PowerLoss(random)) {
		after := start(t, dir)
		after.serial = d.serial
		after.expectCoreHours(always, 4)
		after.expectWarning("")
		// What is left of a removal must not stand in for a job that has run again since.
		left := after.store.Jobs(0, 0)
		for _, job := range left {
			_, err := job.Change(store.Change{JobChange: api.NewChange(messages.ChangeRetry), Spec: spec("a", "", 10)})
			check(t, err)
			check(t, job.AppendResults([]messages.TaskResult{after.attempt(hour, hour)}))
			after.remove(after.end(job))
		}
		after = after.restart()
		after.expectCoreHours(always, float64(4+10*len(left)))
		check(t, after.store.Close())
	}
}

func TestARemovalWorksOnAFullDisk(t *testing.T) {
	for _, withReserve := range []bool{true, false} {
		d, disk := startSimulated(t)
		attempts := make([]messages.TaskResult, 100)
		for i := range attempts {
			attempts[i] = d.attempt(2*hour, hour/100)
		}
		job := d.end(d.submit(spec("a", "", 1), attempts...))
		if !withReserve {
			check(t, os.Truncate(filepath.Join(d.dir, "reserve"), 0))
		}
		disk.Fill(0)
		d.remove(job)
		start(t, disk.PowerLoss(rand.New(rand.NewPCG(5, 6)))).expectCoreHours(always, 1)
	}
}

func TestUsageThatCannotBeWrittenIsKeptAndReported(t *testing.T) {
	d, disk := startSimulated(t)
	jobs := d.endedJobs(3)
	d.remove(jobs[0])
	fail := func(failing storetest.Call, cause error) {
		disk.Intercept(func(call storetest.Call, path string) error {
			if call == failing && strings.HasPrefix(filepath.Base(path), "usage") {
				return cause
			}
			return nil
		})
	}
	fail(storetest.Sync, syscall.EIO)
	if err := d.store.Remove(jobs[1]); !store.Passing(err) {
		t.Fatalf("a removal whose usage could not be synced gave %v", err)
	}
	d.expectCoreHours(always, 3)
	fail(storetest.Write, syscall.ENOSPC)
	d.remove(jobs[1])
	d.remove(jobs[2])
	d.expectCoreHours(always, 3)
	d.expectWarning("not on disk")
	disk.Intercept(nil)
	d.expectWarning("")
	start(t, disk.PowerLoss(rand.New(rand.NewPCG(7, 8)))).expectCoreHours(always, 3)
}

func TestADamagedFileIsReportedAndItsSoundRecordsCount(t *testing.T) {
	flip := func(at func(size int) int) func([]byte) []byte {
		return func(data []byte) []byte { data[at(len(data))]++; return data }
	}
	for name, c := range map[string]struct {
		damage func([]byte) []byte
		left   float64
	}{
		"header":      {flip(func(int) int { return 33 }), 3},
		"middle":      {flip(func(size int) int { return size / 2 }), 2},
		"last byte":   {flip(func(size int) int { return size - 1 }), 2},
		"cut":         {func(data []byte) []byte { return data[:len(data)-10] }, 2},
		"emptied":     {func([]byte) []byte { return nil }, 0},
		"overwritten": {func([]byte) []byte { return bytes.Repeat([]byte{1}, 5000) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			d := start(t, t.TempDir())
			jobs, path := d.endedJobs(4), filepath.Join(d.dir, "usage")
			for _, job := range jobs[:3] {
				d.remove(job)
			}
			data, err := os.ReadFile(path)
			check(t, err)
			data = c.damage(data)
			check(t, os.WriteFile(path, data, 0o600))

			d = d.restart()
			d.remove(d.store.Job(4))
			d = d.restart()
			d.expectCoreHours(always, c.left+1)
			d.expectWarning(path + " was damaged")
			if kept, err := os.ReadFile(path + ".damaged"); err != nil || !bytes.Equal(kept, data) {
				t.Fatalf("the damaged file was not kept: %v", err)
			}
			check(t, os.Remove(path+".damaged"))
			d.restart().expectWarning("")
		})
	}
}

func TestADamagedJobCountsAsFarAsItCanBeReadAndCanBeRemoved(t *testing.T) {
	d := start(t, t.TempDir())
	second := d.attempt(2*hour, hour)
	second.Host = "marked"
	d.end(d.submit(spec("a", "", 1), d.attempt(2*hour, hour), second))
	path := filepath.Join(d.dir, "jobs", "1.log")
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.Replace(data, []byte("marked"), []byte("marred"), 1), 0o600))
	d = d.restart()
	d.expectCoreHours(always, 1)
	d.expectWarning("job 1 is counted only as far as")
	d.remove(d.store.Job(1))
	d.expectCoreHours(always, 1)
}
