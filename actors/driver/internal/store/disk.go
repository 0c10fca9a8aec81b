package store

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
)

// The names in a state folder.
const (
	catalogName = "catalog"
	reserveName = "reserve"
	jobsName    = "jobs"
	inputsName  = "inputs"
	partialName = "partial"

	logSuffix     = ".log"
	blobsSuffix   = ".blobs"
	discardSuffix = ".discard"
)

const (
	fileMode   = 0o600
	folderMode = 0o700
)

// Disk is the two calls on which durability rests, so that a test can fail them or undo their effect.
type Disk interface {
	// WriteAt writes all of data or returns an error, after which a part of it may be in the file.
	WriteAt(file *os.File, data []byte, offset int64) error
	// Sync makes a file or a folder durable.
	Sync(file *os.File) error
}

type systemDisk struct{}

func (systemDisk) Sync(file *os.File) error { return file.Sync() }

func (systemDisk) WriteAt(file *os.File, data []byte, offset int64) error {
	_, err := file.WriteAt(data, offset)
	return err
}

// A folder is the medium of a durable store.
type folder struct {
	store   *Store
	dir     string
	disk    Disk
	lock    *folderLock
	handles handles
	// used is the bytes of all logs and blobs.
	used      atomic.Int64
	diskSpace diskSpace

	// sharing orders changes to the inputs folder, where a file's links count its users.
	sharing sync.Mutex
	// reserving orders changes to the reserve.
	reserving sync.Mutex

	commits
}

func (f *folder) path(names ...string) string {
	return filepath.Join(append([]string{f.dir}, names...)...)
}

func (f *folder) jobPath(id uint64, suffix string) string {
	return f.path(jobsName, strconv.FormatUint(id, 10)+suffix)
}

func (f *folder) attach(j *Job) {
	j.log = &diskLog{folder: f, id: j.id}
	j.blobs = &diskBlobs{folder: f, job: j, bytes: int64(j.entry.slot.blobBytes)}
}

// write counts data against the limit and writes it. If it fails, some of it may be in the file.
func (f *folder) write(file *os.File, data []byte, offset int64, allowed allowance) error {
	size, limit := int64(len(data)), f.store.options.SizeLimit
	if used := f.used.Add(size); allowed == withinLimit && uint64(max(0, used)) > limit {
		f.used.Add(-size)
		return f.atLimit()
	}
	write := func() error { return markFull(f.disk.WriteAt(file, data, offset)) }
	var err error
	if allowed == fromReserve {
		err = f.withReserve(write)
	} else {
		err = write()
	}
	if err != nil {
		f.used.Add(-size)
	}
	return err
}

func (f *folder) syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(markFull(f.disk.Sync(file)), file.Close())
}

func (f *folder) close() error {
	f.removeSpares()
	err := f.sync()
	f.committing.Lock()
	defer f.committing.Unlock()
	return errors.Join(err, f.release())
}

// release closes the folder's files and unlocks it.
func (f *folder) release() error {
	f.handles.close()
	var err error
	if f.catalog != nil {
		err = f.catalog.file.Close()
	}
	return errors.Join(err, unlock(f.lock))
}
