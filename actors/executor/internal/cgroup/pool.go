package cgroup

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxIdle bounds the groups that are kept for reuse, each of which holds a descriptor.
const maxIdle = 16

// Pool hands out cgroups. Making one takes a good part of the time that starting a small program does,
// so those of small tasks are used again.
type Pool struct {
	root string
	made atomic.Int64

	mu   sync.Mutex
	idle []*Group
	// retired has the folders of groups that still had processes when their tasks ended.
	retired []string
	sweepAt int // the length of retired at which to look for groups that have emptied
}

// Prefix is what Group.Folder puts before Group.Number.
func (p *Pool) Prefix() string { return fmt.Sprint(p.root, "/", groupPrefix, os.Getpid(), "-") }

// Acquire returns an empty group with a limit on memory, in bytes; 0 is none. Release must follow.
func (p *Pool) Acquire(limit uint64) (g *Group, err error) {
	if g = p.takeIdle(); g == nil {
		if g, err = p.create(); err != nil {
			return nil, err
		}
	}
	if err := g.setLimit(limit); err != nil {
		g.retire()
		return nil, err
	}
	return g, nil
}

func (p *Pool) create() (*Group, error) {
	g := &Group{pool: p, Number: p.made.Add(1)}
	g.Folder = p.Prefix() + strconv.FormatInt(g.Number, 10)
	err := os.Mkdir(g.Folder, 0o755)
	if err != nil {
		return nil, err
	}
	if g.fd, err = unix.Open(g.Folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		remove(g.Folder)
		return nil, &os.PathError{Op: "open", Path: g.Folder, Err: err}
	}
	return g, nil
}

func (p *Pool) takeIdle() (g *Group) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		g, p.idle = p.idle[last], p.idle[:last]
	}
	return g
}

// keepIdle reports whether there was room.
func (p *Pool) keepIdle(g *Group) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == maxIdle {
		return false
	}
	p.idle = append(p.idle, g)
	return true
}

// removeLater sweeps each time the list has doubled, so many daemons cost each task little.
func (p *Pool) removeLater(folder string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retired = append(p.retired, folder); len(p.retired) >= p.sweepAt {
		p.retired = slices.DeleteFunc(p.retired, remove)
		p.sweepAt = 2 * len(p.retired)
	}
}

// Tidy removes the groups that are not in use.
func (p *Pool) Tidy() {
	for g := p.takeIdle(); g != nil; g = p.takeIdle() {
		g.retire()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = slices.DeleteFunc(p.retired, remove)
}

// remove removes a cgroup and those inside it, and reports whether it is gone. One with processes stays.
func remove(folder string) bool {
	if err := unix.Rmdir(folder); err == nil || os.IsNotExist(err) {
		return true
	}
	entries, _ := os.ReadDir(folder) // the last try will fail too
	for _, entry := range entries {
		if entry.IsDir() {
			remove(folder + "/" + entry.Name())
		}
	}
	return unix.Rmdir(folder) == nil
}
