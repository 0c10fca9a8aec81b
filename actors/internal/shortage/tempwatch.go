package shortage

import (
	"os"
	"sync/atomic"
)

// NearlyFull is the free space below which a disk counts as full.
const NearlyFull = 128 << 10

// A command that finds the temporary disk full tells only its own stderr, and by the time it has ended there may
// be room again. But a disk stays full until something is freed. So this process announces what it frees, and
// looks at the disk afterwards: if little more than that is free, the disk may have been full before.
var temp struct {
	watches atomic.Int64
	// announced counts the bytes given to Freeing, and settled those after which the disk has been looked at.
	announced, settled atomic.Int64
	timesFull          atomic.Uint64
}

// tempSpace is replaced by tests.
var tempSpace = func() int64 {
	free, _ := Space(os.TempDir())
	return free
}

// Freeing announces that at most so many bytes of the temporary disk are about to be freed. Call done once they are.
func Freeing(bytes int64) (done func()) {
	temp.announced.Add(bytes)
	return func() {
		if bytes > 0 && temp.watches.Load() > 0 {
			lookAtTemp()
		}
		temp.settled.Add(bytes)
	}
}

// NoteTempFull records that a write has found the temporary disk full.
func NoteTempFull() { temp.timesFull.Add(1) }

// lookAtTemp reads the counters on either side of the disk, so that it allows for all that others free meanwhile.
func lookAtTemp() {
	settled := temp.settled.Load()
	free := tempSpace()
	if free-(temp.announced.Load()-settled) < NearlyFull {
		NoteTempFull()
	}
}

// A TempWatch tells whether the temporary disk has been full since the watch began.
type TempWatch struct{ timesFull uint64 }

// WatchTemp begins a watch. Stop must follow.
func WatchTemp() *TempWatch {
	temp.watches.Add(1)
	return &TempWatch{temp.timesFull.Load()}
}

// WasFull errs toward true on a disk that has less room than was freed at once. It misses a moment of fullness
// that another process has ended.
func (w *TempWatch) WasFull() bool {
	lookAtTemp()
	return temp.timesFull.Load() != w.timesFull
}

// Stop ends the watch. Without any, Freeing makes no system call.
func (*TempWatch) Stop() { temp.watches.Add(-1) }
