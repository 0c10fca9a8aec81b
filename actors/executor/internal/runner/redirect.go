package runner

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/template"
)

// The runner opens only /dev/null and regular files for a task. Opening a named pipe or a device may block or act
// on it, and a path such as /dev/stdout or /proc/self/stat would name this process's own files.
//
// Nor does it follow a path onto another mount than the task's folder's, or the root's. That may be a network disk
// whose server is away. A timeout can end a shell that waits for it, but not a call of this process.

var errSpecialFile = errors.New("only a shell can redirect to this file")

var openFlags = [...]int{
	template.Read:   unix.O_RDONLY,
	template.Write:  unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC,
	template.Append: unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND,
}

func isRegular(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
}

// isSpecialFolder is needed besides the rule on mounts for a task that runs there, and for bash's own /dev/tcp.
func isSpecialFolder(dir string) bool {
	dir = filepath.Clean(dir) + "/"
	return strings.HasPrefix(dir, "/proc/") || strings.HasPrefix(dir, "/dev/") && !strings.HasPrefix(dir, "/dev/shm/")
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
	path := s.relative(r.Path)
	if isSpecialFolder(filepath.Dir(path)) || !filepath.IsAbs(path) && isSpecialFolder(s.dir) {
		return false
	}
	fd, err := openOnSameMount(s.folder, path, onlyLook|unix.O_CLOEXEC)
	defer closeDescriptor(&fd)
	return errors.Is(err, unix.ENOENT) || err == nil && isRegular(fd)
}

// relative shortens an absolute path inside the task's folder, which may well be on another mount than the root.
func (s *sequence) relative(path string) string {
	if rest, ok := strings.CutPrefix(path, s.dir+"/"); ok && s.dir != "" && rest != "" && rest[0] != '/' && !s.hasMoved {
		return rest
	}
	return path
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
			s.holders = append(s.holders, forking.underWay()...)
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
	fd, err := openOnSameMount(s.folder, s.relative(r.Path), flags|unix.O_NONBLOCK)
	if err != nil {
		return -1, err
	}
	if !isRegular(fd) {
		err = errSpecialFile
	} else {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags&unix.O_APPEND)
	}
	if err != nil {
		closeDescriptor(&fd)
	}
	return fd, err
}
