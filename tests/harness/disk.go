package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Disk is a small file system that a test can fill.
type Disk struct {
	// Dir is its top folder.
	Dir   string
	shell *Shell
}

// NewDisk mounts a tmpfs of a size such as 8m. It lives in the namespace of a process that does
// nothing else, so it needs no privilege and goes away with the test.
func (s *Shell) NewDisk(size string) *Disk {
	s.T.Helper()
	point := s.T.TempDir()
	command := exec.Command(Need(s.T, "unshare"), "-Urm", "sh", "-c", `mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && exec cat`, "sh", size, point)
	if _, err := command.StdinPipe(); err != nil {
		s.T.Fatal(err)
	}
	holder := s.Spawn(command)
	Eventually(s.T, "a tmpfs is mounted", func() bool { return holder.Ended() || holder.Stdout() != "" })
	if holder.Stdout() == "" {
		Unable(s.T, "cannot mount a tmpfs in a user namespace: "+holder.Stderr())
	}
	return &Disk{Dir: fmt.Sprintf("/proc/%d/root%s", command.Process.Pid, point), shell: s}
}

func (d *Disk) ballast() string { return filepath.Join(d.Dir, "ballast") }

// Fill takes all the space that is free.
func (d *Disk) Fill() {
	d.shell.T.Helper()
	file, err := os.OpenFile(d.ballast(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if _ = file.Close(); !errors.Is(err, syscall.ENOSPC) {
		d.shell.T.Fatal(err)
	}
}

// Free gives back what Fill took.
func (d *Disk) Free() {
	d.shell.T.Helper()
	if err := os.Remove(d.ballast()); err != nil {
		d.shell.T.Fatal(err)
	}
}
