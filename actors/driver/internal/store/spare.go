package store

import "os"

const (
	// maxSpareLogs bounds the blank logs that wait for the next jobs.
	maxSpareLogs = 16
	// spareBytes are written to each, since the first write to a file is the slow one.
	spareBytes = 1
)

// spares is the range of ids whose logs were made ahead. Store.creating guards it.
type spares struct {
	// end is one more than the highest id that may have a blank log.
	end uint64
	// created counts the jobs since the last Prepare.
	created uint64
}

// Prepare makes the logs of the next jobs, as many as recent ones suggest, because making a file
// takes longer than all else that a small job asks of the store. It does its best and no more.
func (s *Store) Prepare() {
	f, onDisk := s.medium.(*folder)
	if !onDisk {
		return
	}
	s.creating.Lock()
	wanted := s.nextID + min(2*s.spares.created, maxSpareLogs)
	s.spares.created = 0
	s.creating.Unlock()
	for f.addSpare(wanted) {
		continue
	}
}

// addSpare makes one log with an id below end, so that a Create waits for no more than one.
func (f *folder) addSpare(end uint64) (added bool) {
	s := f.store
	s.creating.Lock()
	defer s.creating.Unlock()
	log := diskLog{folder: f, id: max(s.spares.end, s.nextID)}
	if s.closed || log.id >= end {
		return false
	}
	file, err := log.acquire(os.O_CREATE | os.O_TRUNC)
	if err != nil {
		return false
	}
	defer f.handles.release(file)
	_ = f.disk.WriteAt(file.File, make([]byte, spareBytes), 0) // the job's spec will cover them
	s.spares.end = log.id + 1
	return true
}

// removeSpares is called with Store.creating held. What it leaves, the next start discards.
func (f *folder) removeSpares() {
	for id := f.store.nextID; id < f.store.spares.end; id++ {
		_ = (&diskLog{folder: f, id: id}).unlink()
	}
}
