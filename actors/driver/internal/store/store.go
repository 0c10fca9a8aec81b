// Package store keeps jobs with their tasks, results and blobs: in a folder for a driver, or in a
// bounded amount of memory for a local run. docs/state-format.md describes the folder.
//
// Everything is safe for concurrent use, except that a Reader belongs to one goroutine.
package store

import (
	"cmp"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/rs/zerolog"

	"github.com/muster/muster/messages"
)

// The defaults of Options.
const (
	DefaultSizeLimit = 256 << 30
	DefaultRetention = 14 * 24 * time.Hour
)

// recentJobs is how many ended jobs stay loaded although nobody holds them.
const recentJobs = 32

// Options configures a store. Zero values take the defaults.
type Options struct {
	// SizeLimit is the bytes of logs and blobs past which writes fail with ErrFull.
	SizeLimit uint64
	// Retention is how long Expire keeps a job after its end.
	Retention time.Duration
	Log       zerolog.Logger
	// Disk stands in for the operating system in tests; see package storetest.
	Disk Disk
}

// A medium is where a store's jobs live: a folder, or memory.
type medium interface {
	// attach gives a job its log and its blobs, before anyone else sees the job.
	attach(*Job)
	// changed notes that the job has something for the next sync. It does no I/O.
	changed(*Job)
	// sync returns once every change that was noted before the call is durable. If it fails, it may be repeated.
	sync() error
	// raiseFormat durably marks the medium as being in the newest format. It may be repeated.
	raiseFormat() error
	// remove deletes ended jobs for good. If it fails, it may be repeated.
	remove([]*Job) error
	// room is the bytes left below the store's SizeLimit.
	room() uint64
	// roomFor is what a job whose log has this length may still write.
	roomFor(job *Job, logBytes uint64) Room
	// close syncs and releases the medium. No job is used afterwards.
	close() error
}

// Store is a set of jobs.
type Store struct {
	options Options
	medium  medium
	// accountant is nil unless SetAccountant was called.
	accountant Accountant

	// creating orders Create and Close, so that mu is never held over I/O.
	creating sync.Mutex
	spares   spares

	mu      sync.Mutex // taken before a Job's
	nextID  uint64
	entries []*entry // by id
	byKey   map[uint64]*entry
	recent  [recentJobs]*Job
	turn    int
	closed  bool
}

// An entry is all that stays in memory of a job that has ended and is on disk.
type entry struct {
	slot slot
	// position is the slot's place in the catalog, or 0. Only a commit or a removal uses it.
	position int
	pinned   *Job
	loaded   weak.Pointer[Job]
	// userHash is 0 until Search has read the job.
	userHash uint32
	// independent is set once the job is known to run after no other.
	independent bool
}

func (e *entry) job() *Job {
	if e.pinned != nil {
		return e.pinned
	}
	return e.loaded.Value()
}

func newStore(options Options) *Store {
	options.SizeLimit = cmp.Or(options.SizeLimit, DefaultSizeLimit)
	options.Retention = cmp.Or(options.Retention, DefaultRetention)
	return &Store{options: options, nextID: 1, byKey: map[uint64]*entry{}}
}

// Create adds a job, or returns the one that has the same non-empty key.
func (s *Store) Create(spec messages.JobSpec) (job *Job, created bool, err error) {
	s.creating.Lock()
	defer s.creating.Unlock()
	if s.closed {
		return nil, false, ErrClosed
	}
	if job := s.JobByKey(spec.Key); job != nil {
		return job, false, nil
	}
	if needsFormat2(&spec) {
		if err := s.medium.raiseFormat(); err != nil {
			return nil, false, err
		}
	}
	spec.Idle = 0 // it may be a copy of another job's
	job = s.newJob(&entry{slot: newSlot(s.nextID, &spec)})
	job.state = newJobState()
	batch := job.newBatch()
	defer batch.free()
	batch.addSpec(specRecord{run: newRun(), submitted: time.Now(), spec: &spec})
	if err := job.log.append(0, batch.data, withinLimit); err != nil {
		return nil, false, err
	}
	s.spares.created++
	s.mu.Lock()
	defer s.mu.Unlock()
	job.entry.pinned = job
	s.add(job.entry)
	job.publish(batch)
	return job, true, nil
}

func (s *Store) newJob(e *entry) *Job {
	job := &Job{store: s, entry: e, id: e.slot.id}
	s.medium.attach(job)
	return job
}

// add appends an entry whose id is the highest so far.
func (s *Store) add(e *entry) {
	s.entries = append(s.entries, e)
	s.nextID = max(s.nextID, e.slot.id+1)
	if e.slot.keyHash != 0 {
		s.byKey[e.slot.keyHash] = e
	}
}

func (s *Store) search(id uint64) (int, bool) {
	return slices.BinarySearchFunc(s.entries, id, func(e *entry, id uint64) int { return cmp.Compare(e.slot.id, id) })
}

// Job finds a job by its id, or returns nil. A job that ended a while ago costs two small reads;
// if they fail, see Job.Unreadable.
func (s *Store) Job(id uint64) *Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	var read *Job
	var readFrom slot
	for {
		at, found := s.search(id)
		if !found {
			return nil
		}
		e := s.entries[at]
		if job := e.job(); job != nil {
			return job
		}
		if s.closed {
			return nil
		}
		if read != nil && readFrom == e.slot {
			if !Passing(read.unreadable) { // otherwise the next caller tries again
				s.unpin(read)
			}
			return read
		}
		read, readFrom = s.newJob(e), e.slot
		s.mu.Unlock()
		read.loadEnded(readFrom)
		s.mu.Lock()
	}
}

// Removed reports whether an id was given to a job that the store no longer has.
func (s *Store) Removed(id uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, found := s.search(id)
	return !found && id != 0 && id < s.nextID
}

// unpin lets an ended job leave memory once nobody holds it.
func (s *Store) unpin(job *Job) {
	job.entry.pinned, job.entry.loaded = nil, weak.Make(job)
	s.recent[s.turn] = job
	s.turn = (s.turn + 1) % recentJobs
}

// JobByKey finds the job that was submitted with a key, or returns nil.
func (s *Store) JobByKey(key string) *Job {
	var id uint64
	s.mu.Lock()
	if e := s.byKey[hashText(key)]; e != nil {
		id = e.slot.id
	}
	s.mu.Unlock()
	if job := s.Job(id); job != nil && (job.unreadable != nil || job.Spec().Key == key) {
		return job
	}
	return nil
}

// JobsNamed lists the jobs with a name, oldest first.
func (s *Store) JobsNamed(name string) []*Job {
	hash := uint32(hashText(name))
	jobs := s.load(s.ids(func(e *entry) bool { return e.slot.nameHash == hash }))
	return slices.DeleteFunc(jobs, func(job *Job) bool { return job.unreadable == nil && job.Spec().Name != name })
}

// Jobs lists up to limit jobs with ids below before, newest first. Zero lifts either bound.
func (s *Store) Jobs(before uint64, limit int) []*Job {
	s.mu.Lock()
	end := len(s.entries)
	if before != 0 {
		end, _ = s.search(before)
	}
	var ids []uint64
	for at := end - 1; at >= 0 && (limit <= 0 || len(ids) < limit); at-- {
		ids = append(ids, s.entries[at].slot.id)
	}
	s.mu.Unlock()
	return s.load(ids)
}

// Unfinished lists the jobs that have not ended, oldest first.
func (s *Store) Unfinished() []*Job {
	return s.load(s.ids(func(e *entry) bool { return e.pinned != nil && e.pinned.endedAt().IsZero() }))
}

func (s *Store) ids(match func(*entry) bool) []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ids []uint64
	for _, e := range s.entries {
		if match(e) {
			ids = append(ids, e.slot.id)
		}
	}
	return ids
}

func (s *Store) load(ids []uint64) []*Job {
	jobs := make([]*Job, 0, len(ids))
	for _, id := range ids {
		if job := s.Job(id); job != nil {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// Sync returns once everything that was written before the call is on disk.
func (s *Store) Sync() error { return s.medium.sync() }

// Close syncs and unlocks the store. Whatever waits on one of its jobs returns ErrClosed.
func (s *Store) Close() error {
	s.creating.Lock()
	defer s.creating.Unlock()
	if s.closed {
		return nil
	}
	var jobs []*Job
	s.mu.Lock()
	s.closed = true
	for _, e := range s.entries {
		if job := e.job(); job != nil {
			jobs = append(jobs, job)
		}
	}
	s.mu.Unlock()
	for _, job := range jobs {
		job.writing.Lock()
		job.setGone(ErrClosed)
		job.writing.Unlock()
		job.blobs.close()
	}
	return s.medium.close()
}
