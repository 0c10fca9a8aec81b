package runner

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/template"
)

// The runner opens only regular files and /dev/null for a task. Opening a named pipe or a device may block or act
// on it, and a path such as /dev/stdout or /proc/self/stat would name this process's own files.

var errSpecialFile = errors.New("only a shell can redirect to this file")

var openFlags = [...]int{
	template.Read:   unix.O_RDONLY,
	template.Write:  unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC,
	template.Append: unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND,
}

// procDevice is the device of the files in /proc, or nil if there are none.
var procDevice = sync.OnceValue(func() *unix.Stat_t {
	var stat unix.Stat_t
	if unix.Stat("/proc/self/stat", &stat) != nil {
		return nil
	}
	return &stat
})

func isOrdinaryFile(stat *unix.Stat_t) bool {
	proc := procDevice()
	return stat.Mode&unix.S_IFMT == unix.S_IFREG && (proc == nil || stat.Dev != proc.Dev)
}

// hasSpecialName also covers /dev/tcp and the like, which only bash knows.
func hasSpecialName(path string) bool {
	path = filepath.Clean(path)
	return strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/")
}

// mayBlock reports whether writing to a file that a task was given could keep the runner waiting.
func mayBlock(file *os.File) bool {
	if file == nil || file.Name() == os.DevNull {
		return false
	}
	info, err := file.Stat()
	return err != nil || !info.Mode().IsRegular()
}

// canRedirect accepts a file that does not exist yet, since this command or an earlier one may make it.
func (s *sequence) canRedirect(r template.Redirect) bool {
	if r.Mode == template.Duplicate || r.Path == os.DevNull {
		return true
	}
	if hasSpecialName(r.Path) {
		return false
	}
	var stat unix.Stat_t
	err := unix.Fstatat(s.folder, r.Path, &stat, 0)
	return errors.Is(err, unix.ENOENT) || err == nil && isOrdinaryFile(&stat)
}

// redirect applies a command's redirections to its files. closeFiles must follow, also after an error.
func (p *Process) redirect(files *[3]int, redirects []template.Redirect) (closeFiles func(), err error) {
	s := p.sequence
	var opened []int
	closeFiles = func() {
		for i := range opened {
			closeDescriptor(&opened[i])
		}
		if len(s.pipelines) > 1 && slices.ContainsFunc(redirects, writesFile) {
			s.holders = append(s.holders, p.runner.forks.underWay()...)
		}
	}
	for _, r := range redirects {
		if r.Mode == template.Duplicate {
			files[r.Descriptor] = files[r.Source]
			continue
		}
		if s.isLater && !s.canRedirect(r) {
			return closeFiles, errSpecialFile
		}
		p.task.Umask.Do(func() { files[r.Descriptor], err = s.open(r) })
		if err != nil {
			return closeFiles, err
		}
		opened = append(opened, files[r.Descriptor])
	}
	return closeFiles, nil
}

func writesFile(r template.Redirect) bool {
	return (r.Mode == template.Write || r.Mode == template.Append) && r.Path != os.DevNull
}

// open does not block on a named pipe that has only just taken the file's place.
func (s *sequence) open(r template.Redirect) (int, error) {
	flags := openFlags[r.Mode] | unix.O_CLOEXEC | unix.O_NOCTTY
	if r.Path == os.DevNull {
		return unix.Open(r.Path, flags&^unix.O_CREAT, 0)
	}
	fd, err := openWithoutMagic(s.folder, r.Path, flags|unix.O_NONBLOCK)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EPERM) { // a container may forbid the call
		fd, err = s.openWithoutLinks(r.Path, flags|unix.O_NONBLOCK)
	}
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || !isOrdinaryFile(&stat) {
		err = errSpecialFile
	} else {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags&unix.O_APPEND)
	}
	if err != nil {
		closeDescriptor(&fd)
	}
	return fd, err
}

// openWithoutLinks stands in for openWithoutMagic. It refuses a link, and a folder that links lead into /dev or /proc.
func (s *sequence) openWithoutLinks(path string, flags int) (int, error) {
	parent, name := filepath.Split(path)
	if !filepath.IsAbs(path) {
		dir, _ := filepath.Abs(s.dir) // if empty, the rest is looked for in the wrong place, and bash takes over
		parent = dir + "/" + parent
	}
	if parent, err := filepath.EvalSymlinks(parent); err != nil || hasSpecialName(parent+"/"+name) {
		return -1, errSpecialFile
	}
	return unix.Openat(s.folder, path, flags|unix.O_NOFOLLOW, 0o666)
}
