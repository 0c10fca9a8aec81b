// Package cgroup gives each task a cgroup of its own, inside a cgroup v2 that was delegated to this process:
//
//	muster-executor.service/    the delegated cgroup
//	    executor/               this process and its guardian
//	    task-812-1/             a task's processes
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	mountPoint = "/sys/fs/cgroup"
	// ownName is the cgroup that this process moves to. A cgroup that limits its children cannot hold processes itself.
	ownName     = "executor"
	groupPrefix = "task-"
)

// ErrNotDelegated says that this process has no cgroup to manage, which is the usual case.
var ErrNotDelegated = errors.New("no cgroup v2 is delegated to this process")

// Claim takes charge of this process's cgroup, if that was delegated to it. Otherwise it writes nothing.
// It must be called before the process has children. Later calls return the same answer.
var Claim = sync.OnceValues(func() (*Pool, error) {
	root := ownCgroup()
	if filepath.Base(root) == ownName { // as systemd's DelegateSubgroup arranges
		root = filepath.Dir(root)
	}
	if root == "" || !isDelegated(root) {
		return nil, ErrNotDelegated
	}
	if err := checkUnshared(root); err != nil {
		return nil, err
	}
	if !slices.Contains(words(root+"/cgroup.controllers"), "memory") {
		return nil, fmt.Errorf("the cgroup %s was delegated without the memory controller", root)
	}
	if unix.Access(root+"/cgroup.kill", unix.F_OK) != nil {
		return nil, errors.New("cgroups need Linux 5.14 or later")
	}
	pool := &Pool{root: root}
	if err := pool.setUp(); err != nil {
		return nil, fmt.Errorf("cannot use the cgroup %s: %w", root, err)
	}
	return pool, nil
})

// ownCgroup is a folder, or nothing on a system that still has cgroups of version 1.
func ownCgroup() string {
	text, _ := os.ReadFile("/proc/self/cgroup") // other systems have no such file
	path, found := strings.CutPrefix(strings.TrimSpace(string(text)), "0::/")
	if !found || !filepath.IsLocal(path) {
		return ""
	}
	return filepath.Join(mountPoint, path)
}

// isDelegated looks for the marks that a manager leaves. Permission to write proves nothing: root may write
// to every cgroup, and a user owns all those of a desktop session.
func isDelegated(folder string) bool {
	for _, mark := range []string{"user.delegate", "trusted.delegate"} {
		var value [1]byte
		if n, _ := unix.Getxattr(folder, mark, value[:]); n == 1 && value[0] == '1' {
			return true
		}
	}
	// Other managers, and an older systemd, only hand the cgroup over to a user.
	isOurs := func(path string) bool {
		var stat unix.Stat_t
		return unix.Stat(path, &stat) == nil && int(stat.Uid) == os.Geteuid()
	}
	return os.Geteuid() != 0 && isOurs(folder) && isOurs(folder+"/cgroup.subtree_control") && !isOurs(filepath.Dir(folder))
}

// checkUnshared refuses a cgroup that was delegated to another program, such as the shell of a container.
func checkUnshared(root string) error {
	members := slices.Concat(words(root+"/cgroup.procs"), words(root+"/"+ownName+"/cgroup.procs"))
	entries, _ := os.ReadDir(root) // if it cannot be read, it has no members either
	foreign := slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return entry.IsDir() && entry.Name() != ownName && !strings.HasPrefix(entry.Name(), groupPrefix)
	})
	if foreign || !slices.Equal(members, []string{strconv.Itoa(os.Getpid())}) {
		return fmt.Errorf("%w alone: others use %s", ErrNotDelegated, root)
	}
	return nil
}

func (p *Pool) setUp() error {
	own := p.root + "/" + ownName
	if err := os.Mkdir(own, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if err := write(own+"/cgroup.procs", strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	if err := write(p.root+"/cgroup.subtree_control", "+memory"); err != nil {
		return err
	}
	entries, _ := os.ReadDir(p.root) // an earlier executor's groups do no harm
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), groupPrefix) {
			remove(p.root + "/" + entry.Name())
		}
	}
	return p.checkStart()
}

// checkStart makes sure that a process can start inside a cgroup, which a seccomp filter may forbid.
func (p *Pool) checkStart() error {
	g, err := p.Acquire(0)
	if err != nil {
		return err
	}
	defer g.Release()
	var sys syscall.SysProcAttr
	g.StartInside(&sys)
	// There can be no such program, so this error shows that the child came as far as exec.
	if _, err := syscall.ForkExec(os.DevNull+"/none", nil, &syscall.ProcAttr{Sys: &sys}); !errors.Is(err, syscall.ENOTDIR) {
		return os.NewSyscallError("clone3", err)
	}
	return nil
}

func words(path string) []string {
	text, _ := os.ReadFile(path) // a missing file lists nothing
	return strings.Fields(string(text))
}

func write(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
