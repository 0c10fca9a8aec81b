package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
)

// diskBlobs is a job's folder of blobs. One that is named by its content is also linked into the
// store's inputs folder, is counted there, and stays as long as the job.
type diskBlobs struct {
	folder *folder
	job    *Job

	mu sync.Mutex
	// bytes is the size of the blobs that are the job's alone, the loose ones included.
	bytes int64
	// brought is the size of the shared blobs that it has added to the store.
	brought   int64
	loose     map[string]int64
	discarded map[string]bool
	arguments arguments
	ended     bool
	// anchored says that the folder and the job are durable.
	anchored bool
}

func (b *diskBlobs) dir() string             { return b.folder.jobPath(b.job.id, blobsSuffix) }
func (b *diskBlobs) path(name string) string { return filepath.Join(b.dir(), name) }

func (b *diskBlobs) put(name string, r io.Reader) error {
	if have, err := b.link(name); have || err != nil {
		return err
	}
	partial, size, err := b.folder.writeBlobFile(r)
	if err != nil {
		return err
	}
	kept, err := b.install(name, partial, size)
	if !kept {
		b.folder.used.Add(-size)
	}
	if err := errors.Join(markFull(err), os.Remove(partial)); err != nil {
		return err
	}
	return b.makeDurable()
}

func (b *diskBlobs) adopt(name string, file *os.File) error {
	if err := b.put(name, io.NewSectionReader(file, 0, math.MaxInt64)); err != nil {
		return err
	}
	_ = file.Close() // it has been copied
	return nil
}

// install gives a whole file its name, and reports whether the store has grown by it.
func (b *diskBlobs) install(name, partial string, size int64) (kept bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return false, ErrEnded
	}
	if IsShared(name) {
		b.folder.sharing.Lock()
		defer b.folder.sharing.Unlock()
		if err := b.linkFrom(partial, name); err != nil {
			return false, ignore(err, fs.ErrExist)
		}
		b.brought += size
		// If another upload got there first, this copy is counted as that one.
		return os.Link(partial, b.folder.path(inputsName, name)) == nil, nil
	}
	if err := b.linkFrom(partial, name); err != nil {
		return false, ignore(err, fs.ErrExist)
	}
	b.addLoose(name, size)
	b.arguments.add(name, size)
	return true, nil
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func (b *diskBlobs) linkFrom(source, name string) error {
	if err := ignore(os.Mkdir(b.dir(), folderMode), fs.ErrExist); err != nil {
		return err
	}
	return os.Link(source, b.path(name))
}

func (b *diskBlobs) addLoose(name string, size int64) {
	b.markLoose(name, size)
	b.bytes += size
}

func (b *diskBlobs) markLoose(name string, size int64) {
	if b.loose == nil {
		b.loose, b.discarded = map[string]int64{}, map[string]bool{}
	}
	b.loose[name] = size
}

func (b *diskBlobs) link(name string) (bool, error) {
	if have, err := b.find(name); !have || err != nil {
		return false, markFull(err)
	}
	return true, b.makeDurable()
}

func (b *diskBlobs) find(name string) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return false, ErrEnded
	}
	if _, err := os.Lstat(b.path(name)); !errors.Is(err, fs.ErrNotExist) {
		delete(b.discarded, name)
		return err == nil, err
	}
	b.folder.sharing.Lock()
	defer b.folder.sharing.Unlock()
	shared := b.folder.path(inputsName, name)
	if !exists(shared) {
		return false, nil
	}
	err := b.linkFrom(shared, name)
	return err == nil, ignore(err, syscall.EMLINK)
}

func (b *diskBlobs) makeDurable() error {
	if err := b.folder.syncPath(b.dir()); err != nil {
		return err
	}
	b.mu.Lock()
	anchored := b.anchored
	b.mu.Unlock()
	if anchored {
		return nil
	}
	if err := errors.Join(b.folder.syncPath(b.folder.path(jobsName)), b.folder.sync()); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.anchored = true
	return nil
}

func (b *diskBlobs) open(name string) (Blob, error) {
	blob, err := openBlobFile(b.path(name), b.job.id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing; restore it from a backup, or submit the work again", ErrNoBlob, b.path(name))
	}
	return blob, err
}

func (b *diskBlobs) names() (names []string) {
	files, _ := os.ReadDir(b.dir()) // a job with no blob has no folder
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names
}

func (b *diskBlobs) wantsClaims() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.loose) > 0
}

func (b *diskBlobs) claim(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.loose, name)
	delete(b.discarded, name)
}

// discard leaves the deletion to the next commit. Until then a power loss could take the winning
// attempt's result, and the loser's would be wanted after all.
func (b *diskBlobs) discard(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, loose := b.loose[name]; loose {
		b.discarded[name] = true
		b.folder.changed(b.job)
	}
}

func (b *diskBlobs) free(name string) {
	info, err := os.Lstat(b.path(name))
	if err != nil || IsShared(name) {
		return // it has been deleted already, or else goes with its job
	}
	b.mu.Lock()
	b.markLoose(name, info.Size())
	b.arguments.remove(name)
	b.mu.Unlock()
	b.discard(name)
}

// held is the bytes of the job's blobs, with the shared ones that it has brought since the driver's start.
func (b *diskBlobs) held() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return uint64(max(0, b.bytes+b.brought))
}

func (b *diskBlobs) argumentBytes() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return uint64(b.arguments.bytes)
}

func (b *diskBlobs) setEnded(ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended = ended; ended && len(b.loose) > 0 {
		for name := range b.loose {
			b.discarded[name] = true
		}
		b.folder.changed(b.job)
	}
}

func (b *diskBlobs) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
}

func (b *diskBlobs) discardedSoFar() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.discarded))
}

func (b *diskBlobs) claimedBytes() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	claimed := b.bytes
	for _, size := range b.loose {
		claimed -= size
	}
	return uint64(max(0, claimed))
}

// sweep deletes those of the named blobs that are still discarded.
func (b *diskBlobs) sweep(names []string) {
	for _, name := range names {
		b.mu.Lock()
		if b.discarded[name] && ignore(os.Remove(b.path(name)), fs.ErrNotExist) == nil {
			b.bytes -= b.loose[name]
			b.folder.used.Add(-b.loose[name])
			delete(b.loose, name)
			delete(b.discarded, name)
		}
		b.mu.Unlock()
	}
}

// recover takes every blob that is the job's alone for loose, until the log's records claim it.
func (b *diskBlobs) recover(hasFolder bool) error {
	if b.bytes = 0; !hasFolder {
		return nil
	}
	files, err := os.ReadDir(b.dir())
	for _, file := range files {
		if IsShared(file.Name()) {
			continue
		}
		info, err := file.Info()
		if err != nil {
			return err
		}
		if b.addLoose(file.Name(), info.Size()); isKept(file.Name()) {
			delete(b.loose, file.Name())
		}
	}
	b.folder.used.Add(b.bytes)
	return err
}

// removeAll deletes the folder. What it cannot delete, the next Open does.
func (b *diskBlobs) removeAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	files, _ := os.ReadDir(b.dir())
	if err := os.RemoveAll(b.dir()); err != nil {
		b.folder.store.options.Log.Warn().Err(err).Msg("cannot delete the blobs of a removed job")
	}
	b.folder.used.Add(-b.bytes)
	b.bytes, b.loose, b.discarded, b.ended = 0, nil, nil, true
	for _, file := range files {
		if IsShared(file.Name()) {
			if size, used := b.folder.pruneInput(file.Name()); !used {
				b.folder.used.Add(-size)
			}
		}
	}
}

// pruneInput deletes a shared input if no job links to it.
func (f *folder) pruneInput(name string) (size int64, used bool) {
	f.sharing.Lock()
	defer f.sharing.Unlock()
	info, err := os.Lstat(f.path(inputsName, name))
	if err != nil {
		return 0, false
	}
	return info.Size(), info.Sys().(*syscall.Stat_t).Nlink > 1 || os.Remove(f.path(inputsName, name)) != nil
}

func (f *folder) countInputs() error {
	files, err := os.ReadDir(f.path(inputsName))
	for _, file := range files {
		if size, used := f.pruneInput(file.Name()); used {
			f.used.Add(size)
		}
	}
	return err
}
