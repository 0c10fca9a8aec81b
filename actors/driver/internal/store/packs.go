package store

import (
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/actors/internal/shortage"
)

// Each spool takes a descriptor, and a program may keep any number of values. So once spools have taken their part of
// the descriptors, further ones share files. Each frees its part of such a pack, if the file system can.

// packBytes bounds what one spool can keep from being freed where it cannot. A larger spool has its own file.
const packBytes = 16 << 20

// wholeBlocks rounds a size up, since only whole blocks of a file are freed.
func wholeBlocks(size int64) int64 { return (size + 4095) &^ 4095 }

// spoolFile is the unlinked file of one spool, or a pack.
type spoolFile struct {
	*os.File
	spools atomic.Int32
}

// spoolFiles counts the files of a store's spools.
type spoolFiles struct {
	open atomic.Int64

	// mu is held while a spool is added to pack, of which filled bytes are taken.
	mu     sync.Mutex
	pack   *spoolFile
	filled int64
}

// take returns where the content of a file is kept from now on. It closes the file if that is not the place.
func (s *spoolFiles) take(file *os.File, size int64) (place *spoolFile, offset int64) {
	if s.open.Load() >= int64(openFileLimit()/8*3) && size < packBytes {
		if place, offset, err := s.addToPack(file, size); err == nil { // otherwise its own file must do
			_ = file.Close()
			return place, offset
		}
	}
	return s.own(file), 0
}

func (s *spoolFiles) own(file *os.File) *spoolFile {
	s.open.Add(1)
	place := &spoolFile{File: file}
	place.spools.Store(1)
	return place
}

func (s *spoolFiles) addToPack(file *os.File, size int64) (place *spoolFile, offset int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pack == nil || s.filled+size > packBytes || !s.pack.join() {
		fresh, err := shortage.NewBlobFile()
		if err != nil {
			return nil, 0, err
		}
		s.pack, s.filled = s.own(fresh), 0
	}
	offset = s.filled
	if _, err := io.CopyN(io.NewOffsetWriter(s.pack, offset), io.NewSectionReader(file, 0, size), size); err != nil {
		s.leave(s.pack, offset, size)
		return nil, 0, err
	}
	s.filled += wholeBlocks(size)
	return s.pack, offset, nil
}

// join fails if the last spool has left, which closes the file.
func (f *spoolFile) join() bool {
	for spools := f.spools.Load(); spools > 0; spools = f.spools.Load() {
		if f.spools.CompareAndSwap(spools, spools+1) {
			return true
		}
	}
	return false
}

func (s *spoolFiles) leave(f *spoolFile, offset, size int64) {
	if f.spools.Add(-1) > 0 {
		shortage.PunchHole(f.File, offset, wholeBlocks(size))
		return
	}
	_ = f.Close() // its content is no longer wanted
	s.open.Add(-1)
}
