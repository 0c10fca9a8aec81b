package store

import (
	"os"
	"sync"
)

// openLogs is how many logs stay open while idle, however many jobs there are.
const openLogs = 64

// handles shares the descriptors of logs between the writers, readers and syncs of their jobs.
type handles struct {
	mu     sync.Mutex
	byJob  map[uint64]*handle
	clock  uint64
	closed bool
}

type handle struct {
	*os.File
	// users includes the cache itself.
	users   int
	lastUse uint64
}

// acquire calls open unless the job's log is open already.
func (h *handles) acquire(id uint64, open func() (*os.File, error)) (*handle, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, ErrClosed
	}
	file := h.byJob[id]
	if file == nil {
		opened, err := open()
		if err != nil {
			return nil, err
		}
		h.makeRoom()
		file = &handle{File: opened, users: 1}
		h.byJob[id] = file
	}
	h.clock++
	file.users, file.lastUse = file.users+1, h.clock
	return file, nil
}

func (h *handles) makeRoom() {
	if len(h.byJob) < openLogs {
		return
	}
	oldest, lastUse := uint64(0), h.clock+1
	for id, file := range h.byJob {
		if file.lastUse < lastUse {
			oldest, lastUse = id, file.lastUse
		}
	}
	h.drop(oldest)
}

func (h *handles) drop(id uint64) {
	if file := h.byJob[id]; file != nil {
		delete(h.byJob, id)
		file.leave()
	}
}

func (f *handle) leave() {
	if f.users--; f.users == 0 {
		_ = f.Close() // durability is the business of the next sync
	}
}

func (h *handles) release(file *handle) {
	h.mu.Lock()
	defer h.mu.Unlock()
	file.leave()
}

func (h *handles) forget(id uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(id)
}

func (h *handles) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for id := range h.byJob {
		h.drop(id)
	}
}
