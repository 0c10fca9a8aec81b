package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"sync"
)

const (
	// A scan starts with a small read, since many want one record, and doubles it.
	firstRead   = 8 << 10
	longestRead = 256 << 10
)

var readBuffers = sync.Pool{New: func() any { return new([longestRead]byte) }}

// A diskLog is a job's file of records.
type diskLog struct {
	folder *folder
	id     uint64
}

func (l *diskLog) path() string { return l.folder.jobPath(l.id, logSuffix) }

func (l *diskLog) damaged(problem string) error {
	return damaged(l.path(), problem, fmt.Sprintf("give up job %d by creating the file %s and starting the driver again",
		l.id, l.folder.jobPath(l.id, discardSuffix)))
}

func (l *diskLog) acquire(flags int) (*handle, error) {
	if flags != 0 { // they may empty the file
		l.folder.lock.hold()
	}
	file, err := l.folder.handles.acquire(l.id, func() (*os.File, error) { return os.OpenFile(l.path(), os.O_RDWR|flags, fileMode) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil, l.damaged("is missing")
	}
	return file, markFull(err)
}

func (l *diskLog) append(offset uint64, data []byte, allowed allowance) error {
	flags := 0
	if offset == 0 {
		flags = os.O_CREATE | os.O_TRUNC
	}
	file, err := l.acquire(flags)
	if err != nil {
		return err
	}
	defer l.folder.handles.release(file)
	err = l.folder.write(file.File, data, int64(offset), allowed)
	switch {
	case err == nil:
		return nil
	case offset == 0:
		return errors.Join(err, l.unlink())
	default:
		return errors.Join(err, file.Truncate(int64(offset)))
	}
}

func (l *diskLog) unlink() error {
	l.folder.lock.hold()
	err := os.Remove(l.path())
	l.folder.handles.forget(l.id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (l *diskLog) records(from, to uint64) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		if from >= to {
			return
		}
		if err := l.read(from, to, func(rec record, _ []byte) bool { return yield(rec, nil) }); err != nil {
			yield(record{}, err)
		}
	}
}

// read calls visit with each record and its bytes until it returns false.
func (l *diskLog) read(at, to uint64, visit func(record, []byte) bool) error {
	file, err := l.acquire(0)
	if err != nil {
		return err
	}
	defer l.folder.handles.release(file)
	pooled := readBuffers.Get().(*[longestRead]byte)
	defer readBuffers.Put(pooled)

	var data []byte
	for stride := uint64(firstRead); at < to; {
		rec, err := parseRecord(l.id, at, data)
		if err == nil {
			if !visit(rec, data[:rec.size()]) {
				return nil
			}
			at, data = rec.end(), data[rec.size():]
			continue
		}
		needed := recordSize(data)
		if !errors.Is(err, errShort) || needed > to-at {
			return l.damaged(fmt.Sprintf("is not sound at byte %d (%v)", at, err))
		}
		if size := min(max(needed, stride), to-at); size <= longestRead {
			data = pooled[:size]
		} else {
			data = make([]byte, size)
		}
		n, err := file.ReadAt(data, int64(at))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if data = data[:n]; uint64(n) < needed {
			return l.damaged(fmt.Sprintf("is cut short at byte %d", at+uint64(n)))
		}
		stride = min(2*stride, longestRead)
	}
	return nil
}

// rewrite checks records and writes them again. After a failed fsync the kernel may count their
// pages as clean, and the next fsync would then succeed without them.
func (l *diskLog) rewrite(file *os.File, from, to uint64) (err error) {
	var pending []byte
	readErr := l.read(from, to, func(rec record, data []byte) bool {
		if pending = append(pending, data...); len(pending) >= longestRead || rec.end() == to {
			err = markFull(l.folder.disk.WriteAt(file, pending, int64(rec.end())-int64(len(pending))))
			pending = pending[:0]
		}
		return err == nil
	})
	return errors.Join(readErr, err)
}

// sync makes the log durable. The records in doubt are those that an earlier fsync may have failed on.
func (l *diskLog) sync(inDoubt extent) error {
	file, err := l.acquire(0)
	if err != nil {
		return err
	}
	defer l.folder.handles.release(file)
	if inDoubt.from < inDoubt.to {
		if err := l.rewrite(file.File, inDoubt.from, inDoubt.to); err != nil {
			return err
		}
	}
	return markFull(l.folder.disk.Sync(file.File))
}
