package store

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/docker/go-units"

	"github.com/muster/muster/actors/internal/shortage"
)

// The last part of the room is kept for small jobs, much as a file system keeps blocks for root.
// A job that holds more than that part cannot write into it, so it waits alone.
const (
	headroomOneIn = 16
	maxHeadroom   = 64 << 20
)

// freeSpaceLife is how long a measurement of the disk is used. On a network disk it takes a round trip.
const freeSpaceLife = 100 * time.Millisecond

// diskSpace is the latest measurement of the file system that holds a folder.
type diskSpace struct {
	mu          sync.Mutex
	measured    time.Time
	free, total int64
	// used is the folder's count of its own bytes at that time.
	used int64
}

// space returns the bytes that are free on the folder's disk, and the disk's size.
func (f *folder) space() (free, total uint64) {
	d, used := &f.diskSpace, f.used.Load()
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.measured) > freeSpaceLife {
		d.measured, d.used = time.Now(), used
		d.free, d.total = shortage.Space(f.dir) // where it does not say, a full disk shows only when a write fails
	}
	return uint64(max(0, d.free-(used-d.used))), uint64(d.total)
}

func (f *folder) room() uint64 {
	limit := f.store.options.SizeLimit
	return limit - min(limit, uint64(max(0, f.used.Load())))
}

func (f *folder) roomFor(j *Job, logBytes uint64) Room {
	free, total := f.space()
	limit, held := f.store.options.SizeLimit, logBytes+j.blobs.(*diskBlobs).held()
	room := Room{Bytes: min(f.room(), free), Capacity: min(limit, total), folder: f, onDisk: free < f.room()}
	if headroom := min(room.Capacity/headroomOneIn, maxHeadroom); held > headroom {
		room.Bytes, room.large = room.Bytes-min(room.Bytes, headroom), true
	}
	return room
}

func (f *folder) atLimit() error {
	return fmt.Errorf("%w: %s has reached its limit of %s; raise --max-state-size, or remove ended jobs with muster rm",
		ErrFull, f.dir, units.BytesSize(float64(f.store.options.SizeLimit)))
}

// Room is what one job may still write.
type Room struct {
	// Bytes is within the store's SizeLimit and the free space of its disk.
	Bytes uint64
	// Capacity is what the store could hold if it were empty.
	Capacity uint64

	folder *folder
	// onDisk says that the disk is the tighter bound, and large that the job is kept out of the headroom.
	onDisk, large bool
}

// Room never waits for a write.
func (j *Job) Room() Room {
	j.mu.Lock()
	logBytes := j.state.length
	j.mu.Unlock()
	return j.store.medium.roomFor(j, logBytes)
}

var errCallsHeldBack = errors.New("the driver has little room, so it takes more arguments only as calls end")

// durableInputRoom leaves half of the room to the results of a Python program's calls, whose ends free their arguments.
func (j *Job) durableInputRoom(bytes uint64) (Room, error) {
	room := j.Room()
	j.mu.Lock()
	unfinished := j.state.hasUnfinished()
	j.mu.Unlock()
	if unfinished && bytes <= room.Bytes && j.blobs.(*diskBlobs).argumentBytes()+bytes > room.Bytes {
		return room, errCallsHeldBack
	}
	return room, room.Check(bytes)
}

// Check returns an ErrFull that says what to do, unless so many bytes fit.
func (r Room) Check(bytes uint64) error {
	if bytes <= r.Bytes {
		return nil
	}
	cause, cure := fmt.Sprintf("%s would pass its limit of %s", r.folder.dir, units.BytesSize(float64(r.folder.store.options.SizeLimit))), "raise --max-state-size"
	if r.onDisk {
		cause, cure = fmt.Sprintf("%s: %v", r.folder.dir, syscall.ENOSPC), "free some space"
	}
	if r.large {
		cause += " (the last of the room is kept for small jobs)"
	}
	return fmt.Errorf("%w: %s; %s, or remove ended jobs with muster rm", ErrFull, cause, cure)
}

// Room is the bytes left below SizeLimit.
func (s *Store) Room() uint64 { return s.medium.room() }

// Full returns an ErrFull that says what to do once the store has reached its SizeLimit, and nil before.
func (s *Store) Full() error {
	if f, onDisk := s.medium.(*folder); onDisk && f.room() == 0 {
		return f.atLimit()
	}
	return nil
}
