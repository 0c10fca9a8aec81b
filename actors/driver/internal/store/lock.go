package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

const (
	// lockName is held with flock, the only lock that older drivers know. On GPFS it is local to a host.
	lockName = "lock"
	// sharedLockName is held with fcntl, which more file systems show to other hosts. It is a file of its
	// own, since on NFS the two kinds conflict.
	sharedLockName = "lock.fcntl"
)

// folderLock keeps other drivers out of a state folder: with two file locks, and with a lease for the
// mounts on which neither reaches another host.
type folderLock struct {
	local, shared *os.File
	*lease
}

func lock(dir string, log zerolog.Logger) (*folderLock, error) {
	self := thisDriver()
	l, err := lockFiles(dir, self, log)
	if err != nil {
		return nil, err
	}
	return l.takeLease(dir, self, defaultLeaseTimes, log)
}

// lockFiles returns a lock that has no lease yet.
func lockFiles(dir string, self owner, log zerolog.Logger) (l *folderLock, err error) {
	l = new(folderLock)
	// The flock comes first. An fcntl lock would not keep out this same process, and would be lost when
	// the process closed the file again.
	l.local, err = lockFile(dir, lockName, func(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_EX|unix.LOCK_NB) })
	if err != nil {
		return nil, err
	}
	l.shared, err = lockFile(dir, sharedLockName, func(fd uintptr) error {
		if err := unix.FcntlFlock(fd, unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1}); err != nil {
			return err
		}
		return unix.FcntlFlock(fd, unix.F_SETLK, self.ownByte())
	})
	if errors.Is(err, ErrFull) || errors.Is(err, errors.ErrUnsupported) {
		log.Warn().Err(err).Msg("going on without the second lock of the state folder")
	} else if err != nil {
		return nil, errors.Join(err, l.unlockFiles())
	}
	return l, nil
}

// takeLease gives the file locks back if it fails.
func (l *folderLock) takeLease(dir string, self owner, times leaseTimes, log zerolog.Logger) (_ *folderLock, err error) {
	if l.lease, err = acquireLease(dir, self, times, log); err != nil {
		return nil, errors.Join(err, l.unlockFiles())
	}
	return l, nil
}

func lockFile(dir, name string, take func(fd uintptr) error) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, markFull(err)
	}
	if err = take(file.Fd()); err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EACCES) { // fcntl may answer either
		return nil, inUse(dir)
	}
	return nil, fmt.Errorf("cannot lock %s: %w; give --state a folder on a file system that has locks", file.Name(), err)
}

func unlock(l *folderLock) error {
	l.release()
	return l.unlockFiles()
}

// unlockFiles does not leave the flock to Close, since a child between fork and exec shares it.
func (l *folderLock) unlockFiles() (err error) {
	if l.shared != nil {
		err = l.shared.Close()
	}
	return errors.Join(err, unix.Flock(int(l.local.Fd()), unix.LOCK_UN), l.local.Close())
}

// leasedDisk lets nothing be written once another driver may have the folder.
type leasedDisk struct {
	Disk
	lease *lease
}

func (d leasedDisk) WriteAt(file *os.File, data []byte, offset int64) error {
	d.lease.hold()
	return d.Disk.WriteAt(file, data, offset)
}

func (d leasedDisk) Sync(file *os.File) error {
	d.lease.hold()
	return d.Disk.Sync(file)
}

// AwaitLease is for whoever else writes to the folder, before each write. It returns at once, unless
// another driver may have the folder.
func (s *Store) AwaitLease() {
	if f, durable := s.medium.(*folder); durable {
		f.lock.hold()
	}
}

// Renewals counts the times that the lease was confirmed. It stands still while the folder is out of reach.
func (s *Store) Renewals() uint64 {
	if f, durable := s.medium.(*folder); durable {
		return f.lock.confirmed.Load()
	}
	return 0
}

// OnLost calls lost if another driver takes the folder over, or the folder is deleted. From then on, whatever
// would change the folder never returns, and that includes Close.
func (s *Store) OnLost(lost func(error)) {
	if f, durable := s.medium.(*folder); durable {
		go func() {
			if <-f.lock.ended; f.lock.lost != nil {
				lost(f.lock.lost)
			}
		}()
	}
}
