package work

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// An error's number rarely says whose fault it is: ENOENT may be about the job's folder, the task's or the
// temporary one. So after a failure the executor looks at each thing that the task needs. The same look
// answers the driver's probes, and costs nothing while tasks succeed.

// nearlyFull is the free space below which a disk counts as full, and what a probe must be able to write.
const nearlyFull = shortage.NearlyFull

// diskErrors are those that another host's disk may well not give.
var diskErrors = []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS, syscall.EIO, syscall.ESTALE, syscall.EFBIG}

// A shellError says that a job cannot be prepared because the host lacks its shell.
type shellError struct{ error }

func (e shellError) Unwrap() error { return e.error }

func newFault(scope messages.FaultScope, err error) *messages.HostFault {
	return &messages.HostFault{Scope: scope, Reason: clip(err.Error()), Probeable: true}
}

// diagnose says what the host lacked for an attempt that has failed with err, or returns nil if the task is to
// blame. It is called once the attempt has freed its files.
func (j *Job) diagnose(a *Attempt, input *messages.TaskInput, err error) *messages.HostFault {
	var number syscall.Errno
	fromSystem := errors.As(err, &number)
	switch {
	case errors.Is(err, errCannotStart):
		return j.env.fallSick(err)
	case shortage.Is(err), a.ran && !fromSystem:
		return nil
	}
	if fault := j.check(a.Ref.Index, a.Slot, input, a.ran); fault != nil {
		return fault
	}
	if !fromSystem {
		return nil
	}
	if c := j.Work.Command; a.ran || c == nil || c.Scratch {
		if err := j.env.checkTemp(); err != nil {
			return j.env.fallSick(err)
		}
	}
	if errors.Is(err, errCleaned) || slices.ContainsFunc(diskErrors, func(kind error) bool { return errors.Is(err, kind) }) {
		return &messages.HostFault{Scope: messages.ScopeTask, Reason: clip(err.Error())}
	}
	return nil
}

// Probe says what would keep a task from starting on this host, or returns nil. It may block on a disk.
func (j *Job) Probe(probe *messages.Probe) *messages.HostFault {
	if reason := j.env.health.current(); reason != "" {
		return newFault(messages.ScopeHost, errors.New(reason))
	}
	var input messages.TaskInput
	_ = input.Unmarshal(probe.Input) // a garbled task fails alike on any host
	return j.check(probe.Index, 1, &input, false)
}

// check looks at a task's shell, its folder, the folders of its output files and the files that it declares.
func (j *Job) check(index uint64, slot int, input *messages.TaskInput, ran bool) *messages.HostFault {
	if j.Work.Python != nil {
		return j.checkPython()
	} else if j.Work.Command == nil {
		return nil
	}
	c, err := j.command()
	if errors.As(err, new(shellError)) && !shortage.Is(err) {
		return newFault(messages.ScopeJob, err)
	} else if err != nil {
		return nil
	}
	own := template.Values{Args: input.Args, Number: uint64(task.NumberOf(task.Index(index), input)), Slot: slot}
	if err := c.program.CheckShell(own); err != nil && !shortage.Is(err) {
		j.prepared.Store(nil) // it may remember where the shell was, or that there was none
		return newFault(messages.ScopeJob, err)
	}
	// A folder belongs to the whole job if a task with quite other values would have it too.
	other := template.Values{Args: slices.Repeat([]string{"\x01"}, len(own.Args)), Number: own.Number + 1, Slot: slot + 1}
	scope := func(folder func(template.Values) string) messages.FaultScope {
		if folder(own) == folder(other) {
			return messages.ScopeJob
		}
		return messages.ScopeTask
	}
	if dir := c.folder(own); !c.Scratch && dir != "" {
		if err := unix.Access(dir+"/.", unix.X_OK); err != nil && !shortage.Is(err) {
			return newFault(scope(c.folder), fmt.Errorf("cannot run in the folder %q: %w", dir, err))
		}
	}
	for _, name := range [...]*template.Text{c.stdout, c.stderr} {
		if name == nil || c.Scratch && !filepath.IsAbs(name.Expand(own)) {
			continue
		}
		target := func(v template.Values) string { return within(c.folder(v), name.Expand(v)) }
		if info, err := os.Stat(target(own)); err == nil && !info.Mode().IsRegular() {
			continue // it is opened as it is
		}
		folder := func(v template.Values) string { return filepath.Dir(target(v)) }
		if err := checkWritable(existingPart(folder(own))); err != nil {
			return newFault(scope(folder), fmt.Errorf("cannot write in the folder %q: %w", folder(own), err))
		}
	}
	return j.checkDeclaredFiles(c, own, input, ran)
}

// folder is where a task runs, unless it has a scratch folder.
func (c *command) folder(values template.Values) string {
	if c.workdir == nil {
		return c.Dir
	}
	return within(c.Dir, c.workdir.Expand(values))
}

// existingPart is the folder in which the missing ones of a path would be made.
func existingPart(dir string) string {
	for {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(dir) == dir {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

// checkWritable writes a small file in a folder, and leaves nothing. Its error names no file, so that it
// reads the same each time. A lack of descriptors says nothing against the folder.
func checkWritable(dir string) error {
	file, err := createUnnamed(dir)
	if err != nil {
		if file, err = os.OpenFile(filepath.Join(dir, ".muster-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			defer os.Remove(file.Name())
		}
	}
	if err == nil {
		_, err = file.Write(make([]byte, nearlyFull))
		err = errors.Join(err, file.Close()) // a network disk may complain only now
	}
	if number := syscall.Errno(0); errors.As(err, &number) {
		err = number
	}
	if shortage.Is(err) {
		return nil
	}
	return err
}

var errCleaned = fmt.Errorf("its scratch folder was removed while it ran: %w", syscall.ENOENT)

// mishap says what has happened to the files of a command that has failed, if that may be why. A command
// writes these files itself, so only it sees the error.
func (f *taskFiles) mishap() error {
	if f.scratch && !exists(filepath.Dir(f.dir)) {
		return errCleaned
	}
	var folders []string
	if f.scratch {
		folders = append(folders, f.dir)
	}
	for _, out := range f.outputs {
		if out.partial != "" {
			folders = append(folders, filepath.Dir(out.target))
		}
	}
	for _, dir := range folders {
		if free, _ := shortage.Space(dir); free < nearlyFull {
			return fmt.Errorf("it failed while the disk of its files was full: %w", syscall.ENOSPC)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
