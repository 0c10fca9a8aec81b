package uptodate

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The record of a work folder is a folder of logs. Each process that writes has a log of its own, so
// nothing needs a lock or O_APPEND, which NFS cannot be trusted with. A reader takes from all the logs the
// entry with the highest version for each task. A log is opened for each read and write and then closed,
// because that is when NFS makes one host's writes visible to another.

// recordFolder is the name of the record within a work folder.
const recordFolder = ownPrefix + "up-to-date"

// The endings of the names in a record's folder. A later format would use others.
const (
	// openLog is written by the process that made it.
	openLog = ".log"
	// sealedLog was an open log until a merge renamed it.
	sealedLog = ".sealed"
	// mergedLog is the result of a merge, and unfinishedLog one that is being written.
	mergedLog     = ".merged"
	unfinishedLog = ".tmp"
)

const (
	// trustedFor bounds how long what was read is used without a look at the logs; see also Expire.
	trustedFor = 50 * time.Millisecond
	// keptFor is how long a record stays in memory for later jobs.
	keptFor = time.Minute
	// maxTries bounds how often a step is repeated because other processes merge the logs meanwhile.
	maxTries = 20
)

var errBusy = errors.New("other processes keep rewriting it")

// Records holds the records of the work folders that are in use. The zero value is ready for
// concurrent use.
type Records struct {
	epoch    atomic.Uint64
	mu       sync.Mutex
	byFolder map[string]*record
}

// Expire makes the next check read what other processes have written. Call it when tasks arrive:
// whatever another host did before they were sent is then seen, at one look for the whole batch.
func (r *Records) Expire() { r.epoch.Add(1) }

func (r *Records) of(workFolder string) *record {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.byFolder[workFolder]; known != nil {
		known.forget.Reset(keptFor)
		return known
	}
	if r.byFolder == nil {
		r.byFolder = map[string]*record{}
	}
	added := &record{workFolder: workFolder, folder: filepath.Join(workFolder, recordFolder), epoch: &r.epoch}
	added.forget = time.AfterFunc(keptFor, func() { // jobs that have it go on using it
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.byFolder, workFolder)
	})
	r.byFolder[workFolder] = added
	return added
}

// record is one process's view of a record, and its log in it.
type record struct {
	workFolder, folder string
	epoch              *atomic.Uint64
	forget             *time.Timer

	mu sync.Mutex
	view
	// readAt and readEpoch say when the view was last brought up to date, and readErr how that went.
	readAt    time.Time
	readEpoch uint64
	readErr   error
	// own is the name of this process's log, or empty while it has none.
	own string
	// wrote is set once it has had one.
	wrote bool
	// mergeAbove holds off another merge, after one has failed, until the logs have grown to this size.
	mergeAbove int64
}

// view is what has been read of the logs.
type view struct {
	entries map[string]entry
	// lengths has the number of bytes read of each log.
	lengths map[string]int64
	// bytes sums those lengths, and mergedBytes is that of the largest merged log.
	bytes, mergedBytes int64
}

func (v *view) add(key string, e entry) {
	if e.replaces(v.entries[key]) {
		v.entries[key] = e
	}
}

func (v *view) advance(name string, bytes int) {
	v.lengths[name] += int64(bytes)
	v.bytes += int64(bytes)
	if strings.HasSuffix(name, mergedLog) {
		v.mergedBytes = max(v.mergedBytes, v.lengths[name])
	}
}

// find fails if any log is damaged or unreadable, since that one might have erased the entry.
func (r *record) find(key string) (entry, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.refresh(); err != nil {
		return "", err
	}
	return r.entries[key], nil
}

func (r *record) refresh() error {
	if epoch := r.epoch.Load(); epoch != r.readEpoch || time.Since(r.readAt) > trustedFor {
		r.readErr = r.read()
		r.readEpoch, r.readAt = epoch, time.Now()
	}
	return r.readErr
}

// read catches up with the logs. A listing can miss a log that a merge is renaming, so after any
// change it is repeated until two agree that nothing has gone.
func (r *record) read() error {
	for try := range maxTries {
		names, err := r.logs()
		if err != nil {
			return err
		}
		known := 0
		for _, name := range names {
			if _, ok := r.lengths[name]; ok {
				known++
			}
		}
		whole := r.lengths != nil && known == len(r.lengths)
		if !whole {
			r.view, r.own = view{lengths: map[string]int64{}}, ""
		}
		err = r.readLogs(names)
		switch {
		case isGone(err):
			r.view = view{}
		case err != nil:
			return err
		case whole && (known == len(names) || try > 0):
			return nil
		}
	}
	return errBusy
}

func (r *record) logs() ([]string, error) {
	names, err := listFolder(r.folder)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return slices.DeleteFunc(names, func(name string) bool { return !isLog(name) }), err
}

func isLog(name string) bool {
	ending := filepath.Ext(name)
	return ending == openLog || ending == sealedLog || ending == mergedLog
}

// typicalFrame is about the size of the frame of a task with one input and one output.
const typicalFrame = 80

func (r *record) readLogs(names []string) error {
	for _, name := range names {
		if name == r.own {
			continue
		}
		log, err := readFrom(filepath.Join(r.folder, name), r.lengths[name])
		if err != nil {
			return err
		}
		if len(r.entries) == 0 {
			r.entries = make(map[string]entry, len(log)/typicalFrame)
		}
		read, err := readFrames(log, r.add)
		if r.advance(name, read); err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(r.folder, name), err)
		}
	}
	return nil
}

func readFrom(path string, offset int64) ([]byte, error) {
	file, err := open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	} else if info.Size() < offset {
		return nil, fmt.Errorf("%s: %w", path, errDamaged)
	}
	log := make([]byte, info.Size()-offset)
	n, err := file.ReadAt(log, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return log[:n], err
}

// erase returns once every host would see that the task has no success.
func (r *record) erase(key string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refresh() == nil && !r.entries[key].succeeded() {
		return nil
	}
	return r.write(key, nil)
}

func (r *record) succeed(key string, digests []digest) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// What was read at the task's launch will do. An entry of another process that is newer than that may
	// win over this one, and then the task at worst runs again.
	if r.readAt.IsZero() || r.readErr != nil {
		_ = r.refresh() // it keeps its error
	}
	return r.write(key, digests)
}

func (r *record) write(key string, digests []digest) error {
	if errors.Is(r.readErr, errDamaged) || r.readErr == nil && r.wantsMerge() {
		r.tidy()
	}
	// The version follows all that have been seen, whatever the hosts' clocks say. The clock only orders
	// it after those that could not be read.
	e := newEntry(max(r.entries[key].version()+1, uint64(time.Now().UnixNano())), digests)
	frame := appendFrame(nil, key, e)
	for range maxTries {
		err := r.append(frame)
		if err == nil {
			if r.entries == nil {
				r.entries = map[string]entry{}
			}
			r.add(key, e)
			return r.unreadable()
		}
		// The log may end in a part of the frame, so nothing more goes there.
		hadLog := r.own != ""
		if r.own, r.readAt = "", (time.Time{}); !hadLog || !isGone(err) {
			return err
		}
	}
	return errBusy
}

// unreadable is the error of the last read, unless another try may well succeed.
func (r *record) unreadable() error {
	if errors.Is(r.readErr, errBusy) {
		return nil
	}
	return r.readErr
}

// append adds a frame to this process's log. If a merge has taken the log, it may have read it
// before the frame was there, so then the error is one of isGone.
func (r *record) append(frame []byte) error {
	name, flags := r.own, os.O_WRONLY
	if name == "" {
		if err := r.makeFolder(); err != nil {
			return err
		}
		name, flags = hostTag()+rand.Text()+openLog, flags|os.O_CREATE|os.O_EXCL
	}
	path := r.folder + "/" + name
	file, err := open(path, flags)
	if err != nil {
		return err
	}
	r.own, r.wrote = name, true
	_, err = file.WriteAt(frame, r.lengths[name])
	if err = errors.Join(err, file.Close()); err != nil {
		if r.lengths[name] == 0 {
			_ = os.Remove(path) // or a full disk would collect an empty log for each task
		}
		return err
	}
	if r.lengths == nil {
		r.lengths = map[string]int64{}
	}
	r.advance(name, len(frame))
	// Asking for the folder's status makes an NFS client forget the names that have gone from it.
	if _, err = stat(r.folder); err == nil {
		_, err = stat(path)
	}
	return err
}

func (r *record) makeFolder() error {
	err := os.Mkdir(r.folder, 0o777)
	if err == nil {
		if work, err := os.Stat(r.workFolder); err == nil {
			_ = os.Chmod(r.folder, work.Mode()) // whoever may work there may record it, whatever this user's umask
		}
		_ = os.WriteFile(filepath.Join(r.folder, ".gitignore"), []byte("*\n"), 0o666) // only a courtesy
	} else if !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
