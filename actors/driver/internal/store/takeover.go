package store

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

// lockPoll is how often a standby tries the locks. A call that blocks could not be given up.
const lockPoll = 50 * time.Millisecond

// awaitLock is lock, except that it waits for the file locks. It calls waiting once if it has to.
func awaitLock(ctx context.Context, dir string, log zerolog.Logger, waiting func()) (*folderLock, error) {
	self := thisDriver()
	var seen sighting
	for told := false; ; {
		l, err := lockFiles(dir, self, log)
		if err == nil {
			return l.takeLease(dir, self, seen.leaseTimes(dir, l), log)
		}
		// A lock service that has answered before may be restarting.
		if hiccup := Passing(err) || told && errors.Is(err, unix.ENOLCK); !hiccup && !errors.Is(err, errInUse) {
			return nil, err
		}
		if seen.look(dir, self); !told {
			told = true
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(lockPoll):
		}
	}
}

// ownByte is the part of the shared lock file that only this driver ever locks. The first byte keeps
// other drivers out, and this one shows them who does so. Some file servers take no larger offsets.
func (o owner) ownByte() *unix.Flock_t {
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: 1 + int64(o.epoch%(math.MaxInt32-1)), Len: 1}
}

// A sighting is proof that a driver's lock reaches this host. Once that lock is free, the driver has
// ended, and its lease need not be waited out. Being kept out would be no such proof: where locks are
// local to a host, another standby may have been the one that held them.
type sighting struct {
	epoch uint64
	// file is nil until a lock was seen.
	file os.FileInfo
}

func (s *sighting) look(dir string, self owner) {
	holder, named := currentOwner(dir)
	// On its own machine a driver's end shows anyway. And if it is this process, closing the file would free its lock.
	if !named || holder.sameMachine(self) || s.file != nil && s.epoch == holder.epoch {
		return
	}
	file, err := os.OpenFile(filepath.Join(dir, sharedLockName), os.O_RDWR, fileMode)
	if err != nil {
		return
	}
	defer file.Close()
	if probe := holder.ownByte(); unix.FcntlFlock(file.Fd(), unix.F_GETLK, probe) == nil && probe.Type != unix.F_UNLCK {
		s.epoch = holder.epoch
		s.file, _ = file.Stat() // without it there is no proof
	}
}

// leaseTimes is for a driver that now holds the locks. It shortens the wait if they are the ones that the lease's owner had.
func (s *sighting) leaseTimes(dir string, held *folderLock) leaseTimes {
	times := defaultLeaseTimes
	if holder, named := currentOwner(dir); !named || holder.epoch != s.epoch || held.shared == nil {
		return times
	}
	if file, err := held.shared.Stat(); err == nil && os.SameFile(file, s.file) {
		// One renewal must still be missed, since a file server that restarts can lose a live driver's lock.
		times.expiry = times.renew * 3 / 2
	}
	return times
}

func currentOwner(dir string) (o owner, named bool) {
	if records, _ := listRecords(dir); len(records) == 1 {
		return parseOwner(records[0])
	}
	return o, false
}
