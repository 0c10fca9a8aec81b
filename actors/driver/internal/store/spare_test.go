package store_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
)

func logsIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	files, err := os.ReadDir(filepath.Join(dir, "jobs"))
	check(t, err)
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names
}

func TestSpareLogsFollowDemandAndAreNeverJobs(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	s.Prepare()
	equal(t, "logs before any job", logsIn(t, dir), nil)
	newJob(t, s, 1)
	s.Prepare()
	equal(t, "logs after one", logsIn(t, dir), []string{"1.log", "2.log", "3.log"})
	record(t, newJob(t, s, 2), success(1))

	killed := t.TempDir()
	check(t, os.CopyFS(killed, os.DirFS(dir)))
	check(t, s.Close())
	for _, dir := range []string{dir, killed} {
		s := open(t, dir)
		equal(t, "logs after a restart", logsIn(t, dir), []string{"1.log", "2.log"})
		equal(t, "results in a log that was a spare", indexesOf(readAll(t, s.Job(2), false)), []uint64{1})
		equal(t, "the next id", newJob(t, s, 1).ID(), 3)
	}
}

func TestSpareLogsDoNotKeepADriverFromStartingOnAFullDisk(t *testing.T) {
	dir, killed := t.TempDir(), t.TempDir()
	s := open(t, dir)
	newJob(t, s, 1)
	check(t, s.Sync())
	s.Prepare()
	check(t, os.CopyFS(killed, os.DirFS(dir)))
	disk := storetest.NewDisk(t, killed)
	disk.Intercept(func(storetest.Call, string) error { return syscall.ENOSPC })
	openWith(t, killed, store.Options{Disk: disk})
	equal(t, "logs", logsIn(t, killed), []string{"1.log"})
}

func TestSpareLogsAreBoundedAndGoWithTheStore(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for range 100 {
		newJob(t, s, 1)
	}
	s.Prepare()
	equal(t, "logs", len(logsIn(t, dir)), 116)
	newJob(t, s, 1)
	check(t, s.Close())
	s.Prepare()
	equal(t, "logs once it is closed", len(logsIn(t, dir)), 101)
}
