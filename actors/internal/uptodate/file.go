package uptodate

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ownPrefix begins the names of the record's folder and of output that is not yet published.
const ownPrefix = ".muster-"

// file is an input or output as it was at one moment.
type file struct {
	name string
	// stamp stands for the name, size and time. For a folder it covers the files below it.
	stamp digest
	// touched changes whenever the file is written, even by a program that restores its time, as cp -p does.
	touched int64
	// newest is the latest time among the files, in Unix nanoseconds.
	newest int64
	// special is set for a pipe or a device, whose size and time say nothing of what it holds.
	special bool
	err     error
}

// status is the part of stat's answer that matters here.
type status struct {
	kind                    uint32 // one of syscall.S_IFMT
	size, modified, changed int64
}

func (s *status) stampAs(name string) digest {
	text := binary.LittleEndian.AppendUint64(make([]byte, 0, 128), uint64(s.size))
	text = binary.LittleEndian.AppendUint64(text, uint64(s.modified))
	return digestBytes(append(text, name...))
}

func isMissing(err error) bool {
	return err != nil && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR))
}

// look reads the file's state, through any links. If it is a folder, the files of apart are not part of it.
func (f *file) look(dir string, apart []file) {
	path := within(dir, f.name)
	s, err := stat(path)
	*f = file{name: f.name, err: err}
	switch {
	case err != nil:
	case s.kind == syscall.S_IFREG:
		f.stamp, f.touched, f.newest = s.stampAs(f.name), s.changed, s.modified
	case s.kind == syscall.S_IFDIR:
		skipped := make(map[string]bool, len(apart))
		for i := range apart {
			skipped[filepath.Clean(within(dir, apart[i].name))] = true
		}
		f.stamp, f.touched = digestOf(f.name), s.changed
		f.err = f.addFolder(path, f.name, skipped)
	default:
		f.special = true
	}
}

// lookAgain is for a file that should exist and seems not to. An NFS client remembers for up to a
// minute that a name was absent, unless the folders on the way are opened.
func (f *file) lookAgain(dir string, apart []file) {
	path := within(dir, f.name)
	for end := 1; end < len(path); end++ {
		if path[end] != '/' {
			continue
		}
		if folder, err := openFolder(path[:end]); err == nil {
			_ = folder.Close()
		}
	}
	f.look(dir, apart)
}

func openFolder(path string) (*os.File, error) { return open(path, os.O_RDONLY|syscall.O_DIRECTORY) }

// open spares os.OpenFile's attempt to add the file to the poller, which takes several system calls.
func open(path string, flags int) (*os.File, error) {
	for {
		fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, 0o666)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		} else if !errors.Is(err, syscall.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

func listFolder(path string) ([]string, error) {
	folder, err := openFolder(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// addFolder adds the files below a folder to the stamp. Folders' own times are left out, since a
// temporary file changes them. A link to a folder counts by its text, so that no walk goes in circles.
func (f *file) addFolder(path, name string, skipped map[string]bool) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path, name := path+"/"+entry.Name(), name+"/"+entry.Name()
		if strings.HasPrefix(entry.Name(), ownPrefix) || len(skipped) > 0 && skipped[filepath.Clean(path)] {
			continue
		}
		if entry.IsDir() {
			if err := f.addFolder(path, name, skipped); err != nil && !isMissing(err) {
				return err
			}
			continue
		}
		switch s, err := stat(path); {
		case err == nil && s.kind == syscall.S_IFREG:
			f.stamp += s.stampAs(name)
			f.touched, f.newest = max(f.touched, s.changed), max(f.newest, s.modified)
		case entry.Type() == fs.ModeSymlink:
			target, _ := os.Readlink(path) // if it has just gone, it differs all the same
			f.stamp += digestOf(name, target)
		case err != nil && !isMissing(err):
			return err
		}
	}
	return nil
}

// coarseTick is the step of file times on the file systems that keep no fractions of a second, with a
// margin for the kernel's clock, which lags by some milliseconds.
const coarseTick = time.Second + 20*time.Millisecond

// unsettledFor is how much longer a change to the file could leave its time as it is.
func (f *file) unsettledFor() time.Duration {
	if f.newest%int64(time.Second) != 0 {
		return 0
	}
	age := time.Since(time.Unix(0, f.newest))
	if age < -coarseTick || age > coarseTick {
		return 0
	}
	return coarseTick - age
}

func plainStat(path string) (status, error) {
	var s unix.Stat_t
	err := unix.Stat(path, &s)
	for errors.Is(err, unix.EINTR) {
		err = unix.Stat(path, &s)
	}
	return status{kind: uint32(s.Mode) & unix.S_IFMT, size: s.Size, modified: s.Mtim.Nano(), changed: s.Ctim.Nano()}, err //nolint:unconvert // Mode is narrower on macOS
}
