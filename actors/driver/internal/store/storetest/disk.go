// Package storetest simulates what disks do to a store: fill up, fail a sync and lose power.
package storetest

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// Call is one of the two things that a store asks of a disk.
type Call int

// The calls.
const (
	Write Call = iota
	Sync
)

// Disk is a store.Disk over a real folder. It never syncs; instead it remembers what would be durable.
type Disk struct {
	t   testing.TB
	dir string

	mu    sync.Mutex
	nodes map[uint64]*node // by inode
	// capacity is negative while there is no bound.
	capacity  int64
	intercept func(Call, string) error
}

// A node is a file or a folder. It is held open, so that its inode is not used again.
type node struct {
	file    *os.File
	isDir   bool
	content []byte           // durable
	entries map[string]*node // durable
	dirty   []span
}

type span struct{ from, to int64 }

// NewDisk takes what the folder holds now for durable.
func NewDisk(t testing.TB, dir string) *Disk {
	t.Helper()
	d := &Disk{t: t, dir: dir, nodes: map[uint64]*node{}, capacity: -1}
	t.Cleanup(func() {
		for _, n := range d.nodes {
			_ = n.file.Close()
		}
	})
	d.check(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if n := d.node(path); n.isDir {
			n.entries = d.list(n)
		} else {
			n.content = d.read(n)
		}
		return err
	}))
	return d
}

func (d *Disk) check(err error) {
	if err != nil {
		d.t.Errorf("simulated disk: %v", err)
	}
}

// node is nil if there is no such file.
func (d *Disk) node(path string) *node {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	info, err := file.Stat()
	d.check(err)
	inode := info.Sys().(*syscall.Stat_t).Ino
	if d.nodes[inode] != nil {
		d.check(file.Close())
	} else {
		d.nodes[inode] = &node{file: file, isDir: info.IsDir()}
	}
	return d.nodes[inode]
}

func (d *Disk) list(dir *node) map[string]*node {
	entries := map[string]*node{}
	files, _ := os.ReadDir(dir.file.Name()) // a deleted folder is empty
	for _, file := range files {
		if n := d.node(filepath.Join(dir.file.Name(), file.Name())); n != nil {
			entries[file.Name()] = n
		}
	}
	return entries
}

func (d *Disk) read(n *node) []byte {
	data, err := io.ReadAll(io.NewSectionReader(n.file, 0, 1<<62))
	d.check(err)
	return data
}

// Intercept has hook called before each call, with the file's path. An error from it fails the call.
// A failed sync forgets which bytes were dirty, as Linux does. The hook may block, or call PowerLoss.
func (d *Disk) Intercept(hook func(call Call, path string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.intercept = hook
}

func (d *Disk) ask(call Call, file *os.File) error {
	d.mu.Lock()
	hook := d.intercept
	d.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(call, file.Name())
}

// Fill leaves the disk with that many free bytes. Deleting files frees more.
func (d *Disk) Fill(free int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = d.used() + free
}

// Enlarge undoes Fill.
func (d *Disk) Enlarge() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = -1
}

func (d *Disk) used() (total int64) {
	for _, n := range d.nodes {
		if info, err := n.file.Stat(); err == nil && !n.isDir && info.Sys().(*syscall.Stat_t).Nlink > 0 {
			total += info.Size()
		}
	}
	return total
}

// WriteAt writes as much as fits.
func (d *Disk) WriteAt(file *os.File, data []byte, offset int64) error {
	if err := d.ask(Write, file); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var full error
	if info, err := file.Stat(); err == nil && d.capacity >= 0 {
		if fits := max(0, info.Size()-offset) + max(0, d.capacity-d.used()); fits < int64(len(data)) {
			data, full = data[:fits], &fs.PathError{Op: "write", Path: file.Name(), Err: syscall.ENOSPC}
		}
	}
	if _, err := file.WriteAt(data, offset); err != nil {
		return err
	}
	if n := d.node(file.Name()); n != nil {
		n.dirty = append(n.dirty, span{offset, offset + int64(len(data))})
	}
	return full
}

// Sync makes a folder's entries, or a file's length and dirty bytes, durable.
func (d *Disk) Sync(file *os.File) error {
	failure := d.ask(Sync, file)
	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.node(file.Name())
	switch {
	case n == nil:
	case failure != nil:
		n.dirty = nil
	case n.isDir && file.Name() != filepath.Dir(d.dir):
		n.entries = d.list(n)
	case !n.isDir:
		now := d.read(n)
		durable := make([]byte, len(now))
		copy(durable, n.content)
		for _, s := range n.dirty {
			if to := min(s.to, int64(len(now))); s.from < to {
				copy(durable[s.from:to], now[s.from:to])
			}
		}
		n.content, n.dirty = durable, nil
	}
	return failure
}
