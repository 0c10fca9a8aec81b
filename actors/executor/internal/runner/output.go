package runner

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/shortage"
)

const (
	// memoryOutput is the most of a stream that is kept in memory.
	memoryOutput = 32 << 10
	// A task whose output needs a file waits this long for a free descriptor.
	spoolTimeout = 5 * time.Second
	// discardUnit is a multiple of the usual block sizes, since only whole blocks are freed.
	discardUnit = 64 << 10
)

var shortagePauses = retry.Pauses{First: 5 * time.Millisecond, Longest: 50 * time.Millisecond}

// Output is one captured stream: in memory up to 32 KiB, and beyond that in a file with no name.
// Its methods may be called from any goroutine, while the task runs too.
type Output struct {
	mu     sync.Mutex
	size   int64
	memory []byte
	file   *os.File
	closed bool
	// discarded is the length of the hole at the start of the file.
	discarded int64
}

// Size is the number of bytes captured so far.
func (o *Output) Size() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size
}

// Bytes returns the output and true if it is small enough to be in memory. The slice outlives Close.
func (o *Output) Bytes() ([]byte, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.memory[:len(o.memory):len(o.memory)], int64(len(o.memory)) == o.size
}

// ReadAt implements io.ReaderAt over what has been captured so far. Output that is not in memory
// gives os.ErrClosed after Close or TakeFile.
func (o *Output) ReadAt(b []byte, off int64) (n int, err error) {
	o.mu.Lock()
	size, memory, file := o.size, o.memory, o.file
	o.mu.Unlock()
	switch {
	case off < 0:
		return 0, os.ErrInvalid
	case off >= size:
	case file != nil:
		n, err = file.ReadAt(b[:min(int64(len(b)), size-off)], off)
		if off < o.Discarded() { // asked afterwards, since it may have happened during the read
			n, err = 0, errDiscarded
		}
	case int64(len(memory)) == size:
		n = copy(b, memory[off:])
	default:
		err = os.ErrClosed
	}
	if err == nil && n < len(b) {
		err = io.EOF
	}
	return n, err
}

// TakeFile, after Wait, hands over the spool file, positioned at its start; nil if the output is in memory.
func (o *Output) TakeFile() *os.File {
	o.mu.Lock()
	defer o.mu.Unlock()
	file := o.file
	o.file, o.closed = nil, true
	return file
}

// Discard frees the room that the first so many bytes take up on disk. ReadAt then fails for them.
func (o *Output) Discard(bytes int64) {
	o.mu.Lock()
	file, from := o.file, o.discarded
	bytes = min(bytes, o.size) &^ (discardUnit - 1)
	if file == nil || bytes <= from {
		o.mu.Unlock()
		return
	}
	o.discarded = bytes
	o.mu.Unlock()
	defer shortage.Freeing(bytes - from)()
	shortage.PunchHole(file, from, bytes-from)
}

var errDiscarded = errors.New("this part of the output is no longer kept")

// Discarded is how many bytes Discard has given up.
func (o *Output) Discarded() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.discarded
}

// Close frees the spool file, unless it was taken. A task that writes more after this fails.
func (o *Output) Close() {
	if file := o.TakeFile(); file != nil {
		defer shortage.Freeing(o.Size() - o.Discarded())()
		_ = file.Close() // its content is not wanted
	}
}

// append has one caller at a time. It writes outside the lock, so that readers never wait for the disk.
func (o *Output) append(b []byte, spoolDir string) error {
	o.mu.Lock()
	size, memory, file, closed := o.size, o.memory, o.file, o.closed
	if !closed && file == nil && len(memory)+len(b) <= memoryOutput {
		o.memory = append(memory, b...)
		o.size += int64(len(b))
		o.mu.Unlock()
		return nil
	}
	o.mu.Unlock()
	if closed {
		return os.ErrClosed
	}
	if file == nil {
		var err error
		if file, err = o.moveToFile(memory, spoolDir); err != nil {
			return err
		}
	}
	n, err := file.WriteAt(b, size)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.size += int64(n)
	return err
}

func (o *Output) moveToFile(memory []byte, spoolDir string) (*os.File, error) {
	file, err := createSpool(spoolDir)
	if err != nil {
		return nil, err
	}
	_, err = file.WriteAt(memory, 0)
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil && o.closed {
		err = os.ErrClosed
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	o.file, o.memory = file, nil
	return file, nil
}

// createSpool waits only so long for a shortage to pass, because the task holds its pipes meanwhile, and
// other tasks may be waiting for those descriptors.
func createSpool(dir string) (file *os.File, err error) {
	began := time.Now()
	passing := func(err error) bool { return shortage.Is(err) && time.Since(began) < spoolTimeout }
	err = shortagePauses.While(context.Background(), passing, func() (err error) {
		file, err = os.CreateTemp(dir, "muster-output-")
		return err
	})
	if err == nil {
		_ = os.Remove(file.Name()) // at worst a file is left; the output is safe either way
	}
	return file, err
}
