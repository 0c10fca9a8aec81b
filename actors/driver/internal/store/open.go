package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/rs/zerolog"

	"github.com/muster/muster/messages"
)

// Open locks a state folder, making it if need be, and recovers its jobs. It refuses a folder that
// another driver uses, one of a newer format, and one that has lost anything that was synced.
func Open(dir string, options Options) (*Store, error) { return openLocked(dir, options, lock) }

// OpenWhenFree is Open for a standby: it waits while another driver holds the folder's locks, or until
// ctx ends. It calls waiting once if it has to wait.
func OpenWhenFree(ctx context.Context, dir string, options Options, waiting func()) (*Store, error) {
	return openLocked(dir, options, func(dir string, log zerolog.Logger) (*folderLock, error) { return awaitLock(ctx, dir, log, waiting) })
}

func openLocked(dir string, options Options, lock func(string, zerolog.Logger) (*folderLock, error)) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, folderMode); err != nil {
		return nil, markFull(err)
	}
	s := newStore(options)
	f := &folder{store: s, dir: dir, disk: options.Disk, handles: handles{byJob: map[uint64]*handle{}}}
	f.dirty, f.inDoubt = map[*Job]struct{}{}, map[*Job]bool{}
	if f.disk == nil {
		f.disk = systemDisk{}
	}
	s.medium = f
	if f.lock, err = lock(dir, options.Log); err != nil {
		return nil, err
	}
	f.disk = leasedDisk{f.disk, f.lock.lease}
	if err := f.recover(); err != nil {
		return nil, errors.Join(err, f.release())
	}
	return s, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// A trace is what the folder has of one job.
type trace struct {
	entry
	hasBlobs, discard bool
}

func (f *folder) recover() error {
	content, err := f.openCatalog()
	if err != nil {
		return err
	}
	if err := f.prepare(); err != nil {
		return err
	}
	if err := f.countInputs(); err != nil {
		return err
	}
	traces, err := f.findJobs(content.slots)
	if err != nil {
		return err
	}
	f.store.nextID = max(1, content.nextID)
	var unwanted []*entry
	for _, id := range slices.Sorted(maps.Keys(traces)) {
		if t := traces[id]; t.discard {
			f.store.nextID = max(f.store.nextID, id+1)
			unwanted = append(unwanted, &t.entry)
		} else if err := f.recoverJob(t); err != nil {
			return err
		}
	}
	if err := f.settleFormat(content.rebuilt); err != nil {
		return err
	}
	for _, e := range unwanted {
		if err := f.giveUp(e); err != nil {
			return err
		}
	}
	// A driver must start on a full disk, or no job could be removed to make room.
	if err := errors.Join(f.syncPath(f.path(jobsName)), f.sync()); err != nil && !errors.Is(err, ErrFull) {
		return err
	}
	f.fillReserve()
	return nil
}

// prepare makes the subfolders, and makes durable what a killed driver may have left unsynced.
func (f *folder) prepare() error {
	for _, name := range []string{jobsName, inputsName, partialName} {
		if err := os.MkdirAll(f.path(name), folderMode); err != nil {
			return markFull(err)
		}
	}
	partial, err := os.ReadDir(f.path(partialName))
	for _, file := range partial {
		err = errors.Join(err, os.Remove(f.path(partialName, file.Name())))
	}
	if err != nil {
		return err
	}
	// The parent may well be one that the driver's user can only pass through.
	_ = f.syncPath(filepath.Dir(f.dir))
	if err := errors.Join(f.syncPath(f.dir), f.syncPath(f.path(catalogName))); !errors.Is(err, ErrFull) {
		return err
	}
	return nil
}

func (f *folder) findJobs(slots []slot) (map[uint64]*trace, error) {
	traces := map[uint64]*trace{}
	for position, s := range slots {
		if s.id != 0 {
			traces[s.id] = &trace{entry: entry{slot: s, position: position}}
		}
	}
	files, err := os.ReadDir(f.path(jobsName))
	for _, file := range files {
		name := file.Name()
		suffix := filepath.Ext(name)
		id, err := strconv.ParseUint(name[:len(name)-len(suffix)], 10, 63)
		if err != nil || id == 0 {
			continue
		}
		if traces[id] == nil {
			traces[id] = &trace{entry: entry{slot: slot{id: id}}}
		}
		traces[id].hasBlobs = traces[id].hasBlobs || suffix == blobsSuffix
		traces[id].discard = traces[id].discard || suffix == discardSuffix
	}
	return traces, err
}

func (f *folder) recoverJob(t *trace) error {
	e, id := &t.entry, t.slot.id
	log := &diskLog{folder: f, id: id}
	var size uint64
	switch info, err := os.Stat(log.path()); {
	case err == nil:
		size = uint64(info.Size())
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case e.position != 0:
		return log.damaged("is missing")
	}
	if size < e.slot.length {
		return log.damaged(fmt.Sprintf("is cut short: it has %d of its %d bytes", size, e.slot.length))
	}
	if size <= spareBytes && e.position == 0 && !t.hasBlobs {
		return log.unlink() // unlike a discard, this needs no room
	}
	if size == e.slot.length && e.slot.endOffset != 0 {
		f.used.Add(int64(size + e.slot.blobBytes))
		f.store.add(e)
		return nil
	}
	job := f.store.newJob(e)
	if err := f.replay(job, size, t.hasBlobs); err != nil {
		return err
	}
	if job.state.spec == nil {
		return f.discard(job)
	}
	if e.position == 0 {
		e.slot = newSlot(id, job.state.spec)
	}
	e.pinned, job.synced = job, e.slot.length
	f.used.Add(int64(job.state.length))
	f.store.add(e)
	if size > e.slot.length {
		f.inDoubt[job] = true
		f.changed(job)
	}
	return nil
}

// replay reads a job's log. Past the synced length, the first record that is not sound ends it.
func (f *folder) replay(job *Job, size uint64, hasBlobs bool) error {
	log, blobs := job.log.(*diskLog), job.blobs.(*diskBlobs)
	if err := blobs.recover(hasBlobs); err != nil {
		return err
	}
	job.state = newJobState()
	var broken error
	for rec, err := range log.records(0, size) {
		if broken = err; broken != nil {
			break
		}
		if err := job.state.apply(rec); err != nil {
			broken = log.damaged(fmt.Sprintf("is not sound at byte %d (%v)", rec.offset, err))
			break
		}
		if hasBlobs {
			claimBlobs(blobs, rec)
			freeInput(blobs, rec) // a crash may have come between the sync and the deletion
		}
	}
	length := job.state.length
	if broken != nil {
		if length < job.entry.slot.length || !errors.Is(broken, ErrDamaged) {
			return broken
		}
		f.store.options.Log.Info().Uint64("job", job.id).Uint64("bytes", size-length).Msg("dropping the torn end of a log, which was never synced")
		if err := os.Truncate(log.path(), int64(length)); err != nil {
			return err
		}
	}
	if job.state.spec != nil {
		for _, name := range specBlobs(job.state.spec) {
			blobs.claim(name)
		}
	}
	blobs.setEnded(job.state.end != nil)
	job.completeFailures()
	return nil
}

func waitsFor(spec *messages.JobSpec, id uint64, summary Summary) bool {
	return spec.AfterEach == id || (spec.After == id || slices.Contains(spec.AlsoAfter, id)) && summary.Succeeded+summary.Failed == 0
}

// giveUp does what a discard file asks. It first fails the jobs that still wait for that one,
// which would otherwise take its absence for a success that was removed.
func (f *folder) giveUp(e *entry) error {
	id := e.slot.id
	f.store.options.Log.Warn().Uint64("job", id).Msg("giving up a job, as its discard file asks")
	for _, job := range f.store.Unfinished() {
		if summary := job.Summary(); waitsFor(job.Spec(), id, summary) {
			reason := fmt.Sprintf("job %d, which had to succeed first, was given up; `muster retry %d` runs this one without it", id, job.id)
			if err := job.End(messages.JobEnd{State: messages.JobFailed, Broken: true, Reason: reason}); err != nil {
				return err
			}
		}
	}
	if err := f.sync(); err != nil {
		return err
	}
	e.slot.blobBytes = 0
	return f.discard(f.store.newJob(e))
}

// discard deletes whatever there is of a job that is not to be recovered. The request goes last.
func (f *folder) discard(job *Job) error {
	if err := f.remove([]*Job{job}); err != nil {
		return err
	}
	return os.RemoveAll(f.jobPath(job.id, discardSuffix))
}
