package store

import (
	"math"
	"sync"
)

// A Memory store keeps this much of the jobs that have ended and were read, for listings.
const (
	retiredJobs  = 256
	retiredBytes = 16 << 20
)

// Memory returns a store for a local run. It has no journal, and keeps of a job only what its reader
// has not consumed and a little history. Its only files are unlinked temporary ones, for blobs.
func Memory(options Options) *Store {
	s := newStore(options)
	s.medium = &memory{store: s}
	return s
}

// InMemory reports whether the store is one of Memory.
func (s *Store) InMemory() bool {
	_, inMemory := s.medium.(*memory)
	return inMemory
}

type memory struct {
	store  *Store
	spools spools

	mu           sync.Mutex
	retired      []retiredJob
	retiredBytes int
}

type retiredJob struct {
	job   *Job
	bytes int
}

func (m *memory) attach(j *Job) {
	log, blobs := &memoryLog{}, &memoryBlobs{spools: &m.spools}
	j.log, j.blobs, j.backlog = log, blobs, newBacklog(m, log, blobs)
}

func (*memory) changed(j *Job)     { j.synced = j.state.length }
func (*memory) sync() error        { return nil }
func (*memory) raiseFormat() error { return nil }
func (*memory) room() uint64       { return math.MaxUint64 }
func (*memory) close() error       { return nil }

func (*memory) roomFor(*Job, uint64) Room {
	return Room{Bytes: math.MaxUint64, Capacity: math.MaxUint64}
}

func (*memory) remove(jobs []*Job) error {
	for _, job := range jobs {
		job.blobs.close()
		job.backlog.log.clear()
	}
	return nil
}

// retire queues a job for removal, and removes those that it pushes out.
func (m *memory) retire(job *Job) {
	var oldest []*Job
	m.mu.Lock()
	retired := retiredJob{job, job.backlog.log.size()}
	m.retired = append(m.retired, retired)
	m.retiredBytes += retired.bytes
	for len(m.retired) > retiredJobs || len(m.retired) > 1 && m.retiredBytes > retiredBytes {
		oldest = append(oldest, m.retired[0].job)
		m.retiredBytes -= m.retired[0].bytes
		m.retired[0] = retiredJob{}
		m.retired = m.retired[1:]
	}
	m.mu.Unlock()
	for _, job := range oldest {
		_ = m.store.Remove(job) // fails only if it is gone already
	}
}
