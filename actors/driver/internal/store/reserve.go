package store

import (
	"errors"
	"os"
)

// The reserve is a file that gives up its space when the disk is full, so that a job can be ended
// and then removed.
const (
	reserveBytes = 1 << 20
	reserveStep  = 4 << 10
)

// withReserve repeats a write that finds the disk full, giving up a part of the reserve each time.
func (f *folder) withReserve(write func() error) error {
	for {
		if err := write(); !errors.Is(err, ErrFull) || !f.shrinkReserve() {
			return err
		}
	}
}

func (f *folder) shrinkReserve() bool {
	f.reserving.Lock()
	defer f.reserving.Unlock()
	info, err := os.Stat(f.path(reserveName))
	return err == nil && info.Size() > 0 && os.Truncate(f.path(reserveName), max(0, info.Size()-reserveStep)) == nil
}

// fillReserve makes good what was spent, but takes at most half of the free space, which is found
// by writing twice as much. It does its best and no more: a store works without a reserve.
func (f *folder) fillReserve() {
	f.reserving.Lock()
	defer f.reserving.Unlock()
	file, err := os.OpenFile(f.path(reserveName), os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	before, err := file.Stat()
	if err != nil || before.Size() >= reserveBytes {
		return
	}
	_ = f.disk.WriteAt(file, make([]byte, 2*(reserveBytes-before.Size())), before.Size())
	if after, err := file.Stat(); err == nil {
		_ = file.Truncate((before.Size() + after.Size()) / 2)
	}
}
