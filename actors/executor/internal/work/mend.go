package work

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Cleaners remove temporary files by age, and people and tasks remove them by mistake. An executor guards
// its folder against the first, and makes again whatever has gone.

// touchInterval is well below the age at which any usual cleaner removes a file.
const touchInterval = 10 * time.Minute

// tempFolder is TMPDIR as the executor found it.
type tempFolder struct {
	// mode is 0 if there was no such folder. That is more likely a mistake, which making one would hide.
	mode fs.FileMode
}

func findTempFolder() tempFolder {
	info, err := os.Stat(os.TempDir())
	if err != nil {
		return tempFolder{}
	}
	return tempFolder{info.Mode()}
}

// restore makes the folder again if it has gone, and reports whether it is there now.
func (t tempFolder) restore() bool {
	dir := os.TempDir()
	if t.mode.IsDir() && !exists(dir) && os.MkdirAll(dir, 0o700) == nil {
		_ = os.Chmod(dir, t.mode) // it serves this user either way
	}
	return exists(dir)
}

// cleanerGuard keeps cleaners away from the cache's folder.
type cleanerGuard struct {
	// folder is locked, which makes systemd-tmpfiles skip it and all that is in it.
	folder *os.File
	// touchAt is in Unix seconds, and 0 while there is no folder.
	touchAt atomic.Int64
}

func (g *cleanerGuard) protect(dir string) {
	if g.folder, _ = os.Open(dir); g.folder != nil { // without the lock, touching still protects it
		_ = unix.Flock(int(g.folder.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	}
	g.touchAt.Store(time.Now().Add(touchInterval).Unix())
}

func (g *cleanerGuard) close() {
	_ = g.folder.Close() // harmless if it was never opened
	g.touchAt.Store(0)
}

func (c *Cache) touchIsDue() bool {
	at := c.guard.touchAt.Load()
	return at != 0 && time.Now().Unix() >= at
}

// touchIfDue renews the times that other cleaners go by. Tasks may rely on when their own files were
// modified, so those get only a new time of access, and with it a new time of change.
func (c *Cache) touchIfDue() {
	if !c.touchIsDue() {
		return
	}
	now := time.Now()
	c.guard.touchAt.Store(now.Add(touchInterval).Unix())
	c.mu.Lock()
	dir := c.dir
	c.mu.Unlock()
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.Type()&fs.ModeSymlink != 0:
		case path == dir || filepath.Dir(path) == dir:
			_ = os.Chtimes(path, now, now)
		default:
			_ = os.Chtimes(path, now, time.Time{})
		}
		return nil // what has gone meanwhile needs no touch
	})
}

// forgetIfRemoved lets go of a folder that is no longer there, so that a new one is made. The caller holds mu.
func (c *Cache) forgetIfRemoved() {
	if c.dir == "" || exists(c.dir) {
		return
	}
	c.evictAll()
	_ = c.lock.Close()
	c.guard.close()
	c.dir, c.lock = "", nil
}

// spare gives up the cached files, all of which the driver can send again. It reports whether there were any.
func (c *Cache) spare() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.evictAll()
}

func (c *Cache) evictAll() (evicted bool) {
	for ; c.byUse.Len() > 0; evicted = true {
		c.evict(c.byUse.Back())
	}
	return evicted
}
