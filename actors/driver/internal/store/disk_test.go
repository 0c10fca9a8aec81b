package store_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
	"github.com/muster/muster/messages"
)

func TestSecondDriverAndNewerFormatAreRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	_, err := store.Open(dir, store.Options{})
	refused(t, err, nil, "another driver", dir)
	check(t, s.Close())

	check(t, os.WriteFile(filepath.Join(dir, "catalog"), []byte("muster state format 3\nanything"), 0o600))
	_, err = store.Open(dir, store.Options{})
	refused(t, err, nil, "format 3", "upgrade muster", dir)
}

func TestIDsAreNotGivenOutAgain(t *testing.T) {
	s, disk := openSimulated(t, t.TempDir())
	job := newJob(t, s, 1)
	check(t, s.Sync())
	check(t, job.End(failedEnd))
	check(t, s.Remove(job))
	equal(t, "next id", newJob(t, open(t, disk.PowerLoss(rand.New(rand.NewPCG(1, 1)))), 0).ID(), 2)
}

// closedFolder has an unfinished job 1 and an ended job 2, each with a blob.
func closedFolder(t *testing.T) string {
	dir := t.TempDir()
	s := open(t, dir)
	for range 2 {
		job := newJob(t, s, 300)
		record(t, job, append(successes(1, 300), printing(0, putBlob(t, job, "out", strings.Repeat("x", 140_000))))...)
	}
	check(t, s.Job(2).End(succeededEnd))
	check(t, s.Close())
	return dir
}

func readEverything(dir string) error {
	s, err := store.Open(dir, store.Options{Disk: unsyncedDisk{}})
	if err != nil {
		return err
	}
	for _, job := range s.Jobs(0, 0) {
		_, resultsErr := tryReadAll(job, true, 0)
		_, blobErr := readBlob(job, "out")
		err = errors.Join(err, resultsErr, blobErr)
	}
	return errors.Join(err, s.Close())
}

func TestDamageToSyncedFilesIsNamed(t *testing.T) {
	dir := closedFolder(t)
	for _, name := range []string{"catalog", "jobs/1.log", "jobs/2.log", "jobs/1.blobs/out"} {
		path := filepath.Join(dir, name)
		sound, err := os.ReadFile(path)
		check(t, err)
		variants := [][]byte{sound[:len(sound)-1], sound[:min(len(sound)/2, 64<<10)]}
		for at := 0; at < len(sound); at += len(sound) / 20 {
			zeroed, flipped := bytes.Clone(sound), bytes.Clone(sound)
			clear(zeroed[at:min(at+512, len(sound))])
			flipped[at] ^= 0x80
			variants = append(variants, sound[:at], zeroed, flipped)
		}
		for _, variant := range variants {
			check(t, os.WriteFile(path, variant, 0o600))
			refused(t, readEverything(dir), store.ErrDamaged, path, "restore it from a backup, or")
		}
		check(t, os.Remove(path))
		refused(t, readEverything(dir), nil, path, "is missing")
		check(t, os.WriteFile(path, sound, 0o600))
		check(t, readEverything(dir))
	}
}

func TestTheWayForwardFromDamageWorks(t *testing.T) {
	for _, test := range []struct {
		damaged, request string
		left             []uint64
	}{
		{"jobs/1.log", "jobs/1.discard", []uint64{2}},
		{"jobs/2.log", "jobs/2.discard", []uint64{1}},
		{"catalog", "catalog.discard", []uint64{2, 1}},
	} {
		dir := closedFolder(t)
		request := filepath.Join(dir, test.request)
		check(t, os.Truncate(filepath.Join(dir, test.damaged), 100))
		refused(t, readEverything(dir), store.ErrDamaged, request)
		check(t, os.WriteFile(request, nil, 0o600))
		check(t, readEverything(dir))
		_, err := os.Stat(request)
		refused(t, err, fs.ErrNotExist)

		s := open(t, dir)
		equal(t, "jobs left", idsOf(s.Jobs(0, 0)), test.left)
		equal(t, "results", s.Job(test.left[0]).Summary().Succeeded, 300)
		equal(t, "next id", newJob(t, s, 0).ID(), 3)
	}
}

func TestUnreadableEndedJobSaysSoAndCanBeRemoved(t *testing.T) {
	dir := closedFolder(t)
	path := filepath.Join(dir, "jobs", "2.log")
	info, err := os.Stat(path)
	check(t, err)
	check(t, os.WriteFile(path, make([]byte, info.Size()), 0o600))
	s := open(t, dir)
	if end := s.Job(2).Summary().End; !end.Broken || !strings.Contains(end.Reason, path) {
		t.Fatalf("the job's end is %v", end)
	}
	refused(t, retryWith(s.Job(2), messages.JobSpec{}), store.ErrDamaged, path)
	check(t, s.Remove(s.Job(2)))
	check(t, s.Close())
	check(t, readEverything(dir))
}

func TestCursorMissesNothingAfterAPowerLoss(t *testing.T) {
	s, disk := openSimulated(t, t.TempDir())
	job := newJob(t, s, 30)
	record(t, job, successes(0, 10)...)
	check(t, s.Sync())
	record(t, job, successes(10, 20)...)
	batch := next(t, job.Results(false, 0))
	equal(t, "seen before", len(batch.Results), 20)
	for seed := range uint64(10) {
		job := open(t, disk.PowerLoss(rand.New(rand.NewPCG(seed, 0)))).Job(1)
		record(t, job, append(successes(20, 30), successes(10, 20)...)...)
		results, err := tryReadAll(job, false, batch.Cursor)
		check(t, err)
		equal(t, "read after", len(results), 20)
	}
}

func TestAppendsPassASyncAndWaitersShareTheNext(t *testing.T) {
	s, disk := openSimulated(t, t.TempDir())
	job := newJob(t, s, 10)
	var syncs atomic.Int64
	entered, proceed := make(chan struct{}), make(chan struct{})
	disk.Intercept(func(call storetest.Call, path string) error {
		if call == storetest.Sync && strings.HasSuffix(path, ".log") && syncs.Add(1) == 1 {
			close(entered)
			<-proceed
		}
		return nil
	})
	calls := []call{start(s.Sync)}
	<-entered
	record(t, job, successes(0, 10)...)
	equal(t, "read during the sync", len(readAll(t, job, true)), 10)
	for range 20 {
		calls = append(calls, start(s.Sync))
	}
	close(proceed)
	for _, c := range calls {
		check(t, <-c)
	}
	check(t, s.Sync())
	equal(t, "syncs of the log", syncs.Load(), 2)
}

func TestFailedSyncIsMadeGoodByTheNext(t *testing.T) {
	s, disk := openSimulated(t, t.TempDir())
	record(t, newJob(t, s, 100), successes(0, 100)...)
	var once sync.Once
	disk.Intercept(func(call storetest.Call, _ string) (err error) {
		if call == storetest.Sync {
			once.Do(func() { err = syscall.EIO })
		}
		return err
	})
	refused(t, s.Sync(), syscall.EIO)
	check(t, s.Sync())
	for seed := range uint64(10) {
		equal(t, "results", open(t, disk.PowerLoss(rand.New(rand.NewPCG(seed, 0)))).Job(1).Summary().Succeeded, 100)
	}
}

func TestFullDiskRecoversOnceAJobIsRemoved(t *testing.T) {
	dir := t.TempDir()
	s, disk := openSimulated(t, dir)
	hog, job := newJob(t, s, 100_000), newJob(t, s, 1000)
	disk.Fill(100)
	refused(t, job.AppendResults(successes(0, 1000)), store.ErrFull, "muster rm")
	refused(t, job.PutBlob("out", strings.NewReader(strings.Repeat("x", 1000))), store.ErrFull)
	disk.Fill(0)
	_, _, err := s.Create(messages.JobSpec{})
	refused(t, err, store.ErrFull)
	equal(t, "results of the failed call", job.Summary().Succeeded, 0)

	check(t, hog.End(messages.JobEnd{State: messages.JobCancelled}))
	check(t, s.Close())
	disk.Fill(0)
	s = openWith(t, dir, store.Options{Disk: disk})
	check(t, s.Remove(s.Job(1)))
	record(t, s.Job(2), successes(0, 1000)...)
	putBlob(t, s.Job(2), "out", "text")
	equal(t, "next id", newJob(t, s, 0).ID(), 3)
}

func TestRemovingASmallJobMakesRoomOnAFullDisk(t *testing.T) {
	s, disk := openSimulated(t, t.TempDir())
	hog, job := newJob(t, s, 500), newJob(t, s, 1)
	check(t, s.Sync())
	disk.Fill(0)
	check(t, hog.End(failedEnd))
	disk.Fill(0)
	check(t, s.Remove(hog))
	record(t, job, success(0))
}

func TestJobsCanEndAtTheSizeLimit(t *testing.T) {
	dir, options := t.TempDir(), store.Options{SizeLimit: 10_000, Disk: unsyncedDisk{}}
	s := openWith(t, dir, options)
	job := newJob(t, s, 1000)
	record(t, job, printing(0, putBlob(t, job, "out", strings.Repeat("x", 60))))
	putBlob(t, job, someContent, "input")
	equal(t, "output", job.Summary().Output, 60)
	room := s.Room()
	check(t, s.Close())

	s = openWith(t, dir, options)
	job = s.Job(1)
	equal(t, "room after a restart", []uint64{s.Room(), job.Summary().Output}, []uint64{room, 60})
	refused(t, job.AppendTasks(t.Context(), chunk(1000, 2000)), store.ErrFull, "9.766KiB")
	refused(t, job.AppendResults([]messages.TaskResult{printing(1, messages.Data{Inline: make([]byte, 5000)})}), store.ErrFull)
	record(t, job, successes(1, 1000)...)
	check(t, job.Seal(""))
	check(t, job.End(succeededEnd))
	check(t, s.Close())

	s = openWith(t, dir, options)
	_, _, err := s.Create(messages.JobSpec{})
	refused(t, err, store.ErrFull)
	check(t, s.Remove(s.Job(1)))
	equal(t, "room when empty", s.Room(), options.SizeLimit)
}
