package store

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// parallelSyncs is how many logs are synced at once, which lets the file system commit them together.
const parallelSyncs = 16

// commits is the state of a folder's group commit.
type commits struct {
	// noting guards dirty. It is never held over I/O.
	noting sync.Mutex
	dirty  map[*Job]struct{}
	// noted counts changes, and durable is the count that the last commit covered.
	noted, durable atomic.Uint64

	// committing is held by one commit or removal, and guards the rest.
	committing sync.Mutex
	catalog    *catalog
	// raised is set once the catalog on disk is known to name the newest format.
	raised atomic.Bool
	// inDoubt has the jobs whose unsynced records an fsync may have failed on.
	inDoubt map[*Job]bool
}

func (f *folder) changed(j *Job) {
	f.noting.Lock()
	defer f.noting.Unlock()
	f.dirty[j] = struct{}{}
	f.noted.Add(1)
}

func (f *folder) sync() error {
	wanted := f.noted.Load()
	if f.durable.Load() >= wanted {
		return nil
	}
	f.committing.Lock()
	defer f.committing.Unlock()
	if f.durable.Load() >= wanted {
		return nil
	}
	f.noting.Lock()
	dirty, noted := f.dirty, f.noted.Load()
	f.dirty = map[*Job]struct{}{}
	f.noting.Unlock()

	var changes []change
	for job := range dirty {
		if job.entry.position != removed {
			changes = append(changes, snapshot(job))
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.job.id, b.job.id) })
	if err := f.commit(changes); err != nil {
		for _, c := range changes {
			f.changed(c.job)
		}
		return err
	}
	f.durable.Store(noted)
	return nil
}

// A change is a job as one commit records it.
type change struct {
	job    *Job
	synced uint64
	slot   slot
	// discarded has the blobs that can go once the records which made them useless are durable.
	discarded []string
}

func snapshot(j *Job) change {
	blobs := j.blobs.(*diskBlobs)
	c := change{job: j, slot: j.entry.slot, discarded: blobs.discardedSoFar()}
	j.mu.Lock()
	c.synced, c.slot.length = j.synced, j.state.length
	c.slot.runOffset, c.slot.endOffset, c.slot.ended = j.state.specOffset, j.state.endOffset, 0
	if j.state.end != nil {
		c.slot.ended = j.state.ended.UnixNano()
	}
	j.mu.Unlock()
	c.slot.blobBytes = blobs.claimedBytes()
	return c
}

// commit syncs the logs and only then records their lengths, so that the catalog never promises
// more than the disk has.
func (f *folder) commit(changes []change) error {
	if err := f.syncLogs(changes); err != nil {
		return err
	}
	if slices.ContainsFunc(changes, func(c change) bool { return c.synced == 0 }) {
		if err := f.syncPath(f.path(jobsName)); err != nil {
			return err
		}
	}
	slots := make(map[int]slot, len(changes))
	for _, c := range changes {
		e := c.job.entry
		if e.position == 0 {
			if err := f.withReserve(func() (err error) { e.position, err = f.catalog.take(); return err }); err != nil {
				return err
			}
		}
		slots[e.position] = c.slot
	}
	if err := f.storeSlots(slots); err != nil {
		return err
	}
	for _, c := range changes {
		f.committed(c)
	}
	return nil
}

func (f *folder) storeSlots(slots map[int]slot) error {
	f.store.mu.Lock()
	nextID := f.store.nextID
	f.store.mu.Unlock()
	return f.withReserve(func() error { return f.catalog.store(slots, nextID) })
}

func (f *folder) syncLogs(changes []change) error {
	errs := make([]error, len(changes))
	var workers errgroup.Group
	workers.SetLimit(parallelSyncs)
	for i, c := range changes {
		var inDoubt extent
		if f.inDoubt[c.job] {
			inDoubt = extent{c.synced, c.slot.length}
		}
		workers.Go(func() error {
			errs[i] = c.job.log.(*diskLog).sync(inDoubt)
			return errs[i]
		})
	}
	err := workers.Wait()
	for i, c := range changes {
		if errs[i] != nil {
			f.inDoubt[c.job] = true
		} else {
			delete(f.inDoubt, c.job)
		}
	}
	return err
}

func (f *folder) committed(c change) {
	j, s := c.job, f.store
	s.mu.Lock()
	j.mu.Lock()
	j.entry.slot, j.synced = c.slot, c.slot.length
	if c.slot.endOffset != 0 && j.state.length == c.slot.length {
		s.unpin(j)
	}
	j.mu.Unlock()
	s.mu.Unlock()
	j.blobs.(*diskBlobs).sweep(c.discarded)
}

// removed is the position of a job that has left the folder.
const removed = -1

// remove frees the slots first: a log without a slot is taken in again after a crash, whereas a slot
// without its log is damage.
func (f *folder) remove(jobs []*Job) error {
	f.committing.Lock()
	defer f.committing.Unlock()
	slots := map[int]slot{}
	for _, job := range jobs {
		if position := job.entry.position; position > 0 {
			slots[position] = slot{}
		}
	}
	if err := f.storeSlots(slots); err != nil {
		for _, job := range jobs {
			if position := job.entry.position; position > 0 {
				f.catalog.restore[position] = job.entry.slot
			}
		}
		return err
	}
	var errs []error
	for _, job := range jobs {
		if position := job.entry.position; position > 0 {
			f.catalog.free = append(f.catalog.free, position)
		}
		if job.entry.position != removed {
			f.used.Add(-int64(job.state.length))
		}
		job.entry.position = removed
		delete(f.inDoubt, job)
		errs = append(errs, job.log.(*diskLog).unlink())
	}
	if err := errors.Join(append(errs, f.syncPath(f.path(jobsName)))...); err != nil {
		return err
	}
	for _, job := range jobs {
		job.blobs.(*diskBlobs).removeAll()
	}
	f.fillReserve()
	return nil
}
