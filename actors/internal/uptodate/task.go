package uptodate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster/muster/actors/internal/umask"
	"github.com/muster/muster/messages"
)

// Task is one task with its files. Call Check first. If the task then runs, call Launch before it
// starts and, if it succeeds, Verify and Record.
type Task struct {
	record *record
	// key names it in the record. It is empty if there is no output.
	key string
	// dir is the folder that it runs in, and ownDir the part of that which differs between tasks.
	dir, ownDir     string
	inputs, outputs []file
	// stdout names the output that muster itself publishes, after Verify.
	stdout             string
	command, variables digest
	rerun              bool
	parents            parents

	// parentRuns stands for its parents' latest runs before its own.
	parentRuns digest
	// before is the outputs as they were at launch.
	before []file
}

// FileError says that a task cannot run, or has not succeeded, because of one of its files.
type FileError struct {
	Name   string
	output bool
	err    error
}

// Missing reports whether the file does not exist, as opposed to being out of reach.
func (e *FileError) Missing() bool { return isMissing(e.err) }

func (e *FileError) Error() string {
	switch {
	case e.Missing() && e.output:
		return fmt.Sprintf("it did not make its output %q", e.Name)
	case e.Missing():
		return fmt.Sprintf("its input %q does not exist", e.Name)
	case e.output:
		return fmt.Sprintf("its output %q: %v", e.Name, e.err)
	default:
		return fmt.Sprintf("its input %q: %v", e.Name, e.err)
	}
}

func (e *FileError) Unwrap() error { return e.err }

// Check says why the task has to run, or nothing if it is up to date. It changes no file. Its error
// is a *FileError for an input.
func (t *Task) Check(known messages.Staleness) (reason string, err error) {
	if err := t.lookAtInputs(); err != nil {
		return "", err
	}
	for i := range t.outputs {
		t.outputs[i].look(t.dir, nil)
	}
	ofParents := t.lookAtParents()
	switch {
	case len(t.outputs) == 0:
		return "it declares no output", nil
	case t.rerun:
		return "--rerun is given", nil
	case known == messages.Stale, known == messages.StaleWithoutInputs && len(t.inputs) == 0:
		return "it is retried, or a task before it has run", nil
	}
	past, err := t.record.find(t.key)
	for i := range t.outputs {
		f := &t.outputs[i]
		if isMissing(f.err) && past.succeeded() {
			f.lookAgain(t.dir, nil)
		}
		if isMissing(f.err) {
			return fmt.Sprintf("its output %q does not exist", f.name), nil
		} else if f.err != nil {
			return (&FileError{Name: f.name, output: true, err: f.err}).Error(), nil
		}
	}
	if err != nil {
		return "the record cannot be used: " + err.Error(), nil //nolint:nilerr // without the record a task just runs
	}
	if reason = cmp.Or(t.differenceFrom(past), ofParents); reason == "" && past.digest(parentsDigest) != t.parentRuns {
		reason = "a task before it has run since its last run, or it is after other tasks than then"
	}
	return reason, nil
}

func (t *Task) lookAtInputs() error {
	for i := range t.inputs {
		f := &t.inputs[i]
		if f.look(t.dir, t.outputs); isMissing(f.err) {
			f.lookAgain(t.dir, t.outputs)
		}
		if f.err != nil {
			return &FileError{Name: f.name, err: f.err}
		}
	}
	return nil
}

func (t *Task) differenceFrom(past entry) string {
	switch {
	case past == "":
		return "it has not succeeded here before"
	case !past.succeeded():
		return "its last run did not succeed"
	case past.digest(commandDigest) != t.command:
		return "its command has changed"
	case past.digest(variablesDigest) != t.variables:
		return "one of its variables has changed"
	case past.digest(namesDigest) != t.names() || past.digests() != firstStamp+len(t.inputs)+len(t.outputs):
		return "it declares other files than before"
	}
	at := firstStamp
	for _, group := range [...]struct {
		role  string
		files []file
	}{{"input", t.inputs}, {"output", t.outputs}} {
		for i := range group.files {
			if f := &group.files[i]; f.special {
				return fmt.Sprintf("its %s %q is neither a file nor a folder", group.role, f.name)
			} else if f.stamp != past.digest(at) {
				return fmt.Sprintf("its %s %q has changed", group.role, f.name)
			}
			at++
		}
	}
	return ""
}

// names stands for which files the task declares.
func (t *Task) names() digest {
	text := make([]byte, 0, 256)
	for _, files := range [...][]file{t.inputs, t.outputs} {
		for i := range files {
			text = append(append(text, files[i].name...), 0)
		}
		text = append(text, 0)
	}
	return digestBytes(text)
}

// Launch erases the task's success from the record, and makes the folders that its outputs go in.
// It may be repeated.
func (t *Task) Launch(ctx context.Context, mask umask.Mask) error {
	if len(t.outputs) == 0 {
		return nil
	}
	if err := t.awaitSettledInputs(ctx); err != nil {
		return err
	}
	if t.record.erase(t.key) != nil {
		t.backdateOutputs()
	}
	t.before = slices.Clone(t.outputs)
	for i := range t.outputs {
		if f := &t.outputs[i]; f.err != nil {
			if err := t.makeFolderFor(f.name, mask); err != nil {
				return fmt.Errorf("cannot make the folder for its output %q: %w", f.name, err)
			}
		}
	}
	return nil
}

// awaitSettledInputs is for file systems that keep times in whole seconds. An input that was written
// in this second could be written again without a trace, so the task starts in the next.
func (t *Task) awaitSettledInputs(ctx context.Context) error {
	var wait time.Duration
	for i := range t.inputs {
		wait = max(wait, t.inputs[i].unsettledFor())
	}
	if wait == 0 {
		return nil
	}
	select {
	case <-time.After(wait):
		return t.lookAtInputs()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// backdateOutputs stands in for erasing where the record cannot be written: with other times, the
// outputs no longer match it. They get older, not newer, so that make does not take them for fresh.
func (t *Task) backdateOutputs() {
	for i := range t.outputs {
		f := &t.outputs[i]
		path := within(t.dir, f.name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			_ = os.Chtimes(path, time.Time{}, info.ModTime().Add(-2*time.Second)) // nothing else is left to try
			f.look(t.dir, nil)
		}
	}
}

// makeFolderFor does not make the task's own folder, whose absence is a mistake that the start reports.
func (t *Task) makeFolderFor(output string, mask umask.Mask) (err error) {
	folder, _ := filepath.Split(output)
	if folder == "" {
		return nil
	}
	folder = within(t.dir, folder)
	if _, err := plainStat(folder); err == nil {
		return nil
	}
	if _, err := plainStat(t.dir); isMissing(err) {
		return nil
	}
	mask.Do(func() { err = os.MkdirAll(folder, 0o777) })
	return err
}

// Verify returns a *FileError if the task has not made one of its outputs.
func (t *Task) Verify() error {
	for i := range t.outputs {
		f := &t.outputs[i]
		if f.name == t.stdout {
			continue
		}
		if f.look(t.dir, nil); isMissing(f.err) {
			f.lookAgain(t.dir, nil)
		}
		if f.err != nil {
			return &FileError{Name: f.name, output: true, err: f.err}
		}
	}
	return nil
}

// Record notes that the task has succeeded, and returns a warning or nothing.
func (t *Task) Record() (warning string) {
	if len(t.outputs) == 0 {
		return ""
	}
	digests := make([]digest, firstStamp, firstStamp+len(t.inputs)+len(t.outputs))
	digests[commandDigest], digests[variablesDigest], digests[namesDigest] = t.command, t.variables, t.names()
	digests[parentsDigest] = t.parentRuns
	for i := range t.inputs {
		digests = append(digests, t.inputs[i].stamp)
	}
	for i := range t.outputs {
		f, before := &t.outputs[i], &t.before[i]
		if t.stdout != "" { // it has been published since Verify, perhaps into a folder that is an output too
			f.look(t.dir, nil)
		}
		if warning == "" && before.err == nil && !f.special && f.stamp == before.stamp && f.touched == before.touched {
			warning = fmt.Sprintf("it left its output %q untouched", f.name)
		}
		digests = append(digests, f.stamp)
	}
	if err := t.record.succeed(t.key, digests); err != nil {
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err // without the log's random name, the warnings of many tasks are one
		}
		return fmt.Sprintf("it will run again next time, because its success cannot be recorded in %s: %v", t.record.folder, err)
	}
	return warning
}
