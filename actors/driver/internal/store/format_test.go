package store_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
	"github.com/muster/muster/messages"
)

func TestFormatIsRaisedOnDiskBeforeTheRecordThatNeedsIt(t *testing.T) {
	writes := map[string]func(*store.Store) error{
		"a change": func(s *store.Store) error { _, err := change(s.Job(1), messages.ChangePause); return err },
		"a redo":   func(s *store.Store) error { _, err := change(s.Job(2), messages.ChangeRetry, 1, 1); return err },
	}
	for name, spec := range map[string]messages.JobSpec{
		"after any end": {AfterAny: []uint64{1}}, "on done": {OnDone: "true"},
		"preemptible": {Scheduling: messages.Scheduling{Preemptible: true}}, "grace": {Work: messages.Work{Grace: time.Second}},
	} {
		writes["a job with "+name] = func(s *store.Store) error { _, _, err := s.Create(spec); return err }
		writes["a retry with "+name] = func(s *store.Store) error { return retryWith(s.Job(2), spec) }
	}
	for name, write := range writes {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s, disk := openSimulated(t, dir)
			newJob(t, s, 1)
			check(t, newJob(t, s, 1).End(failedEnd))
			check(t, s.Sync())
			equal(t, "format", formatOf(t, dir), 1)

			var formats []int
			catalogErr := error(syscall.EIO)
			disk.Intercept(func(call storetest.Call, path string) error {
				if call == storetest.Sync && filepath.Base(path) == "catalog" {
					return catalogErr
				}
				for seed := uint64(0); seed < 4 && call != storetest.Sync && strings.HasSuffix(path, ".log"); seed++ {
					formats = append(formats, formatOf(t, disk.PowerLoss(rand.New(rand.NewPCG(seed, 0)))))
				}
				return nil
			})
			refused(t, write(s), syscall.EIO)
			catalogErr = nil
			check(t, write(s))
			disk.Intercept(nil)
			equal(t, "formats after a power loss as the record is written", formats, []int{2, 2, 2, 2})
		})
	}
}

func TestRebuiltOrRestoredCatalogNamesTheFormatOfItsJobs(t *testing.T) {
	dir := closedFolder(t)
	catalog := filepath.Join(dir, "catalog")
	rebuild := func() (whileReading int) {
		check(t, os.WriteFile(catalog+".discard", nil, 0o600))
		disk := storetest.NewDisk(t, dir)
		disk.Intercept(func(_ storetest.Call, path string) error {
			if path == catalog && whileReading == 0 {
				whileReading = formatOf(t, dir)
			}
			return nil
		})
		check(t, openWith(t, dir, store.Options{Disk: disk}).Close())
		return whileReading
	}
	equal(t, "during and after a rebuild", []int{rebuild(), formatOf(t, dir)}, []int{2, 1})
	backup, err := os.ReadFile(catalog)
	check(t, err)

	s := open(t, dir)
	mustChange(t, s.Job(1), messages.ChangePause)
	check(t, s.Close())
	equal(t, "during and after a rebuild with a change", []int{rebuild(), formatOf(t, dir)}, []int{2, 2})
	check(t, os.WriteFile(catalog, backup, 0o600))
	equal(t, "paused", open(t, dir).Job(1).Summary().Paused, true)
	equal(t, "after a restore", formatOf(t, dir), 2)
}
