package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"
)

const (
	// ownerName is the folder that holds the record: one empty file, whose name says which driver has the lease.
	ownerName = "owner"
	// noOwner is the record's name after a driver has stopped in good order.
	noOwner = "none"
)

// leaseTimes are spans that each host measures for itself, so their clocks need not agree.
type leaseTimes struct {
	// renew is the time between renewals, and trust how long the holder may write after the last one.
	renew, trust time.Duration
	// expiry is how long another driver must see no renewal before it takes over. What it has more than
	// trust lets the holder's last writes arrive.
	expiry time.Duration
}

var defaultLeaseTimes = leaseTimes{renew: 500 * time.Millisecond, trust: 4 * time.Second, expiry: 10 * time.Second}

// A lease is a driver's right to write to a state folder. It is taken, renewed and released by renaming the
// record. A rename fails if the old name is gone, so of two drivers that start from the same name only one
// succeeds. The file server decides that, whatever a host has cached, and it needs no lock and no descriptor.
type lease struct {
	dir   string
	times leaseTimes
	log   zerolog.Logger
	// renewed is when the last successful renewal began.
	renewed   atomic.Pointer[time.Time]
	confirmed atomic.Uint64
	// ended is closed when the lease is released or lost; lost is set before that.
	ended chan struct{}
	lost  error

	mu    sync.Mutex
	owner owner
	// record is the record's present name, or empty if it has yet to be made.
	record string
	over   bool
}

// acquireLease fails if another driver renews the record, and otherwise renews it until release.
func acquireLease(dir string, self owner, times leaseTimes, log zerolog.Logger) (*lease, error) {
	l := &lease{dir: dir, times: times, log: log, owner: self, ended: make(chan struct{})}
	records, err := l.awaitExpiry()
	if err != nil {
		return nil, err
	}
	// There are several only if one copy of the folder was laid over another.
	for ; len(records) > 1 && err == nil; records = records[1:] {
		err = os.Remove(l.path(records[0]))
	}
	if len(records) == 1 {
		l.record = records[0]
	}
	if err == nil {
		err = l.renew()
	}
	if takenByAnother(err) {
		return nil, lockedInVain(dir)
	} else if err != nil && !errors.Is(err, ErrFull) { // a driver must start on a full disk
		return nil, err
	}
	go l.keepRenewing()
	return l, nil
}

func (l *lease) path(record string) string { return filepath.Join(l.dir, ownerName, record) }

func listRecords(dir string) (names []string, err error) {
	files, err := os.ReadDir(filepath.Join(dir, ownerName))
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names, ignore(err, fs.ErrNotExist)
}

// awaitExpiry watches the records until no driver can be relying on them, and returns their names.
func (l *lease) awaitExpiry() ([]string, error) {
	records, err := listRecords(l.dir)
	if err != nil {
		return nil, err
	}
	mayRun := func(record string) bool {
		other, named := parseOwner(record)
		return named && !other.knownGone(l.owner)
	}
	for began, told := time.Now(), false; time.Since(began) < l.times.expiry && slices.ContainsFunc(records, mayRun); {
		if !told && time.Since(began) > 4*l.times.renew {
			told = true
			l.log.Warn().Msgf("the last driver of %s%s did not stop in good order; taking over if it stays silent for %v",
				l.dir, describeOwner(records), l.times.expiry)
		}
		time.Sleep(l.times.renew / 20)
		now, err := listRecords(l.dir)
		switch {
		case err != nil:
			return nil, err
		case slices.Equal(now, []string{noOwner}):
			return now, nil
		case !slices.Equal(now, records):
			return nil, lockedInVain(l.dir)
		}
	}
	return records, nil
}

// renew gives the record this driver's next name.
func (l *lease) renew() (err error) {
	began := time.Now()
	l.owner.renewals++
	next := l.owner.record()
	if l.record == "" {
		err = l.createRecord(next)
	} else if err = os.Rename(l.path(l.record), l.path(next)); err != nil {
		if _, missing := os.Lstat(l.path(next)); missing == nil {
			err = nil // NFS repeats a call whose answer was lost, and the repeat fails
		}
	}
	if err != nil {
		l.owner.renewals--
		return markFull(err)
	}
	l.record = next
	l.renewed.Store(&began)
	return nil
}

// createRecord moves a folder with the record into place, which fails if there is one that is not empty.
func (l *lease) createRecord(name string) error {
	prepared, err := os.MkdirTemp(l.dir, ownerName+".new")
	if err != nil {
		return err
	}
	defer os.RemoveAll(prepared)
	if err := os.WriteFile(filepath.Join(prepared, name), nil, fileMode); err != nil {
		return err
	}
	// Unlike os.Rename, this replaces an empty folder.
	return os.NewSyscallError("rename "+prepared, syscall.Rename(prepared, l.path("")))
}

func takenByAnother(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist)
}

func (l *lease) keepRenewing() {
	ticker := time.NewTicker(l.times.renew)
	defer ticker.Stop()
	for {
		select {
		case <-l.ended:
			return
		case <-ticker.C:
			l.confirm()
		}
	}
}

// confirm renews the lease, and reports whether the driver may write. It ends a lease that is lost.
func (l *lease) confirm() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over {
		return l.lost == nil // after a release, the store refuses writes itself
	}
	switch err := l.renew(); {
	case err == nil, errors.Is(err, ErrFull): // the record is still there, and no other driver has room to rename it
		l.confirmed.Add(1)
		return true
	case Passing(err):
		return false
	case takenByAnother(err):
		l.lost = fmt.Errorf("%s was deleted, or the state folder was moved; this driver stops", l.path(""))
		if records, _ := listRecords(l.dir); len(records) > 0 {
			l.lost = fmt.Errorf("another driver has taken over %s%s, while this one was silent; this driver stops", l.dir, describeOwner(records))
		}
	default:
		l.lost = fmt.Errorf("cannot renew this driver's hold on its state folder, so it stops: %w", err)
	}
	l.over = true
	close(l.ended)
	return false
}

// hold returns once the driver may write, which is nearly always at once. If the lease is lost it never returns:
// an error would make the caller undo its write, by cutting short a file that is now another driver's.
func (l *lease) hold() {
	for tries := 0; !l.trusted() && !l.confirm(); tries++ {
		if tries == 1 {
			l.log.Warn().Msgf("writing nothing, since the record in %s cannot be renewed", l.path(""))
		}
		time.Sleep(l.times.renew)
	}
}

// trusted reads the wall clock too, since the monotonic one stands still while a machine sleeps.
func (l *lease) trusted() bool {
	select {
	case <-l.ended:
		return false
	default:
	}
	renewed, now := l.renewed.Load(), time.Now()
	return renewed != nil && now.Sub(*renewed) < l.times.trust && now.Round(0).Sub(*renewed) < l.times.trust
}

// release lets a driver on any host start at once.
func (l *lease) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over {
		return
	}
	if l.record != "" {
		_ = os.Rename(l.path(l.record), l.path(noOwner)) // otherwise it expires
	}
	l.over = true
	close(l.ended)
}

var errInUse = errors.New("another driver is using")

func inUse(dir string) error {
	records, _ := listRecords(dir) // the refusal stands without a name
	return fmt.Errorf("%w %s%s; stop it, wait for it with --standby, or name another folder with --state", errInUse, dir, describeOwner(records))
}

// lockedInVain refuses a driver that has the file locks, and finds that another renews the lease.
func lockedInVain(dir string) error {
	records, _ := listRecords(dir)
	return fmt.Errorf("%w %s%s, and its locks do not reach this driver, as on NFS with nolock or after the lock files were deleted; "+
		"stop it, or name another folder with --state (a standby needs locks that all hosts share)", errInUse, dir, describeOwner(records))
}
