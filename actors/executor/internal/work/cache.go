package work

import (
	"container/list"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/shortage"
)

const (
	folderPrefix = "muster-executor-"
	// lockName exists only in a folder whose executor has locked it.
	lockName = "lock"
)

// Cache is an executor's temporary folder. It holds scratch folders, and input files by content
// up to a size, dropping the least recently used.
type Cache struct {
	limit uint64
	temp  tempFolder
	guard cleanerGuard

	mu      sync.Mutex
	dir     string
	lock    *os.File
	closed  bool
	size    uint64
	entries map[string]*list.Element
	// byUse holds *cached, the latest at the front.
	byUse    list.List
	fetching map[string]chan struct{}
}

type cached struct {
	name string
	size uint64
}

// NewCache makes no file until it is used.
func NewCache(limit uint64) *Cache {
	return &Cache{limit: limit, temp: findTempFolder(), entries: map[string]*list.Element{}, fetching: map[string]chan struct{}{}}
}

func (c *Cache) folder() (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return "", os.ErrClosed
	}
	if c.forgetIfRemoved(); c.dir != "" {
		return c.dir, nil
	}
	c.temp.restore()
	removeAbandoned()
	dir, err := os.MkdirTemp("", folderPrefix)
	if err != nil {
		return "", fmt.Errorf("cannot make a scratch folder (set TMPDIR to choose the place): %w", err)
	}
	lock, err := os.CreateTemp(dir, "")
	if err == nil {
		err = markInUse(lock)
	}
	if err != nil {
		_ = lock.Close() // harmless if it was never opened
		removeFolder(dir)
		return "", err
	}
	c.dir, c.lock = dir, lock
	c.guard.protect(dir)
	return dir, nil
}

// markInUse locks a new file in an executor's folder, and names it so that removeAbandoned finds it. Where there are
// no locks, as on Lustre with noflock, the folder serves all the same, but stays behind if the executor is killed.
func markInUse(file *os.File) error {
	if locked := unix.Flock(int(file.Fd()), unix.LOCK_EX) == nil; !locked {
		return nil
	}
	host, _ := os.Hostname()
	if _, err := file.WriteString(host); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(filepath.Dir(file.Name()), lockName))
}

// lockedElsewhere reports whether a lock file is another host's. On a shared disk, its lock may not show here.
func lockedElsewhere(file *os.File) bool {
	theirs, _ := io.ReadAll(io.LimitReader(file, 256))
	host, _ := os.Hostname()
	return len(theirs) > 0 && string(theirs) != host
}

// removeAbandoned clears away the folders of this user's executors that were killed.
func removeAbandoned() {
	locks, _ := filepath.Glob(filepath.Join(os.TempDir(), folderPrefix+"*", lockName))
	for _, path := range locks {
		var folder unix.Stat_t
		if unix.Lstat(filepath.Dir(path), &folder) != nil || int(folder.Uid) != os.Getuid() {
			continue
		}
		if lock, err := os.OpenFile(path, os.O_RDWR, 0); err == nil {
			if !lockedElsewhere(lock) && unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
				removeFolder(filepath.Dir(path))
			}
			_ = lock.Close()
		}
	}
}

// NewFolder makes an empty folder, which the caller removes.
func (c *Cache) NewFolder() (string, error) {
	dir, err := c.folder()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(dir, "task-")
}

// Open opens a blob. If it is missing, one caller fetches it for all. A name as long as a SHA-256 must
// be that of the content; any other must be unique among all jobs, as those of results are.
func (c *Cache) Open(ctx context.Context, name string, fetch func(io.Writer) error) (*os.File, error) {
	dir, err := c.folder()
	if err != nil {
		return nil, err
	}
	for {
		c.mu.Lock()
		if entry := c.entries[name]; entry != nil {
			c.byUse.MoveToFront(entry)
			file, err := os.Open(filepath.Join(dir, name)) // once open, it outlasts its eviction
			if err == nil || shortage.Is(err) {            // a shortage says nothing against the file
				c.mu.Unlock()
				return file, err
			}
			c.evict(entry)
		}
		fetched, busy := c.fetching[name]
		if !busy {
			c.fetching[name] = make(chan struct{})
			c.mu.Unlock()
			return c.fill(dir, name, fetch)
		}
		c.mu.Unlock()
		select {
		case <-fetched:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// has reports whether a blob is in the cache or on its way there.
func (c *Cache) has(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[name] != nil || c.fetching[name] != nil
}

// reserve makes the caller the one who fetches a blob, unless the cache has it. It must then call fill.
func (c *Cache) reserve(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[name] != nil || c.fetching[name] != nil {
		return false
	}
	c.fetching[name] = make(chan struct{})
	return true
}

func (c *Cache) fill(dir, name string, fetch func(io.Writer) error) (*os.File, error) {
	file, size, err := download(dir, name, fetch)
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.fetching[name])
	delete(c.fetching, name)
	if err != nil {
		return nil, err
	}
	entry := c.byUse.PushFront(&cached{name, size})
	c.entries[name], c.size = entry, c.size+size
	if size > c.limit {
		c.evict(entry)
	}
	for c.size > c.limit {
		c.evict(c.byUse.Back())
	}
	return file, nil
}

func download(dir, name string, fetch func(io.Writer) error) (*os.File, uint64, error) {
	file, err := os.CreateTemp(dir, "partial-")
	if err != nil {
		return nil, 0, err
	}
	if len(name) == hex.EncodedLen(sha256.Size) {
		err = fetchVerified(name, file, fetch)
	} else {
		err = fetch(file)
	}
	size, _ := file.Seek(0, io.SeekCurrent)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err == nil {
		err = os.Rename(file.Name(), filepath.Join(dir, name))
	}
	if err != nil {
		_, _ = file.Close(), os.Remove(file.Name())
		return nil, 0, err
	}
	return file, uint64(size), nil
}

func (c *Cache) evict(entry *list.Element) {
	file := c.byUse.Remove(entry).(*cached)
	delete(c.entries, file.name)
	c.size -= file.size
	defer shortage.Freeing(int64(file.size))()
	_ = os.Remove(filepath.Join(c.dir, file.name))
}

// Names lists at most limit cached files, the most recently used first.
func (c *Cache) Names(limit int) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for entry := c.byUse.Front(); entry != nil && len(names) < limit; entry = entry.Next() {
		names = append(names, entry.Value.(*cached).name)
	}
	return names
}

// Close removes the folder.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed = true; c.dir != "" {
		removeFolder(c.dir)
		_ = c.lock.Close()
		c.guard.close()
	}
}
