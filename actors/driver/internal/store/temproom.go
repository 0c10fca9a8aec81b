package store

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// A Memory store keeps its blobs on the temporary disk, where its running tasks need room too. So neither
// input that waits for a core nor output that waits for its reader may take more than a part of it.

// crowdsTempDisk reports whether so many bytes are more than their part, beside what is still free.
func crowdsTempDisk(bytes int64) bool {
	if bytes == 0 {
		return false
	}
	free, _ := shortage.Space(os.TempDir())
	return bytes > free/3
}

// HoldsBack reports whether a task must not start, because unread output crowds the temporary disk. Horizon keeps
// such tasks from being launched, but an executor may have many in its queue already. If it returns true,
// OnHorizon has been told, so a task that is handed back is not launched again too soon.
func (j *Job) HoldsBack(index uint64) bool {
	if j.backlog == nil || !crowdsTempDisk(j.backlog.blobs.adopted.Load()) {
		return false
	}
	if spec := j.Spec(); spec.Scheduling.Gang || spec.Graph != messages.NoGraph { // the reader's next task may need this one
		return false
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	j.settle()
	return index >= j.backlog.reported
}

var openFileLimit = sync.OnceValue(func() uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return limit.Cur
})

// maxSpools is how many blobs of input, and again of output, a job may hold. Each takes a descriptor.
func maxSpools() int { return int(min(backlogSpools, openFileLimit()/8)) }

// freeingTime is how long a program may take to send the call for a value, or to free that of a call that has ended.
const freeingTime = 3 * time.Second

var errInputHeldBack = errors.New("temporary space or open files are short, so more input is taken only as tasks end (see TMPDIR and ulimit -n)")

// InputRoom is Room for a blob of input, with the complaint if so many bytes do not fit. tasksSent is as in a BlobChunk.
func (j *Job) InputRoom(bytes, tasksSent uint64) (Room, error) {
	w := j.backlog
	if w == nil {
		return j.durableInputRoom(bytes)
	}
	free, total := shortage.Space(os.TempDir())
	held, count, arguments := w.blobs.total()
	j.mu.Lock()
	l, blocks, base := &j.state, false, int64(0)
	if command := l.spec.Work.Command; command != nil {
		blocks = command.Pipe && !command.Scratch
		for i := range command.BaseFiles {
			base += int64(command.BaseFiles[i].Data.BlobSize)
		}
		held, count = held-base, count-len(command.BaseFiles) // they stay to the end, and the executor needs room for a copy
	}
	// Holding input back must not wait for itself, as it would with the second file of the only task.
	// A block is all that its task needs, so one that is here will be run even if its task has not arrived yet.
	frees := l.succeeded+l.failed < max(l.tasks, tasksSent) || w.readers > 0 && w.tasks > 0 || blocks && w.tasks == 0 && held > 0
	if w.keepsAll { // its program frees its blobs, and only the arguments are sure to go
		at := w.blobs.activeAt.Load()
		busy := l.hasUnfinished() || at != nil && time.Since(*at) < freeingTime
		frees = busy && (arguments > 0 || held > 0 && bytes > uint64(free))
		held, count = arguments, 0
	}
	frees = frees && !l.spec.Scheduling.Gang
	j.mu.Unlock()

	room, complaint := Room{Bytes: uint64(free), Capacity: uint64(free)}, errInputHeldBack
	if frees {
		room.Bytes, room.Capacity = uint64(max(0, (free-base)/2-max(held, 0))), uint64(total)
		if maxSpools() < backlogSpools && count > 2*maxSpools() {
			room.Bytes = 0
		}
	} else if held > 0 && l.spec.Scheduling.Gang {
		room.Capacity += uint64(held)
	}
	if bytes <= room.Bytes {
		return room, nil
	}
	if bytes > room.Capacity || !frees {
		room.Capacity = 0
		complaint = cannotKeep("the input")
	}
	return room, complaint
}

// RefuseOutput says why a result that did not fit is not worth another try, or returns nil. In a local run, a graph keeps
// all its results, and any other job can free only what it holds.
func (j *Job) RefuseOutput(bytes uint64) error {
	if j.backlog == nil {
		return nil
	}
	free, _ := shortage.Space(os.TempDir())
	held, _, _ := j.backlog.blobs.total()
	if j.Spec().Graph == messages.GrowingGraph {
		held = 0
	}
	if int64(bytes) <= free+held {
		return nil
	}
	return cannotKeep("its result")
}

func cannotKeep(what string) error {
	return fmt.Errorf("cannot keep %s in %s: %w (set TMPDIR to choose the place)", what, os.TempDir(), syscall.ENOSPC)
}

// total is the size and the number of a job's blobs, and the size of the arguments among them.
func (b *memoryBlobs) total() (bytes int64, count int, arguments int64) {
	b.spools.mu.Lock()
	defer b.spools.unlock()
	return b.bytes, len(b.held), b.arguments.bytes
}

// IsLocal reports whether the job is in a Memory store.
func (j *Job) IsLocal() bool { return j.backlog != nil }
