package work

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// taskFiles is one attempt's folder, and the files that it leaves behind.
type taskFiles struct {
	job     *Job
	command *command
	room    *claim
	values  template.Values
	dir     string
	scratch bool
	// outputs are the files that take stdout and stderr; the two may be one.
	outputs        []outputFile
	stdout, stderr *os.File
	returns        []string
}

// outputFile is written under another name beside its target, unless partial is empty.
type outputFile struct {
	file            *os.File
	partial, target string
	// unnamed is set if it gets even that name only at the end, so that a killed executor leaves nothing.
	unnamed   bool
	namedPipe bool
}

// prepare makes the attempt's folder and opens its output files. After a shortage it may be called again,
// and then keeps the input files that are in place.
func (f *taskFiles) prepare(ctx context.Context, input *messages.TaskInput, task *runner.Task) (err error) {
	c := f.command
	if c.Scratch {
		if err := f.room.fill(ctx, func() error { return f.fillScratch(ctx, input.Files) }, f.removeScratch); err != nil {
			return err
		}
		task.Dir = f.dir
	} else if c.workdir != nil {
		f.dir = c.folder(f.values)
		task.Dir = f.dir
	}
	f.returns = template.Paths(c.returns, f.values)
	for _, path := range f.returns {
		if !filepath.IsLocal(path) {
			continue // it is refused when it is to be returned
		}
		// For any other error, the task itself reports what it cannot write.
		if err := os.MkdirAll(filepath.Dir(filepath.Join(f.dir, path)), 0o777); shortage.Is(err) {
			return err
		}
	}
	if f.stdout, err = f.openOutput(c.stdout); err == nil {
		f.stderr, err = f.openOutput(c.stderr)
	}
	task.Stdout, task.Stderr = f.stdout, f.stderr
	return err
}

// copiedBaseFile is the size up to which each task gets a base file of its own. Tasks share a
// larger one, read-only.
const copiedBaseFile = 1 << 20

func (f *taskFiles) fillScratch(ctx context.Context, own []messages.File) error {
	if !f.scratch {
		dir, err := f.job.env.Cache.NewFolder()
		if err != nil {
			return err
		}
		f.dir, f.scratch = dir, true
	}
	dir := f.dir
	var large []messages.File
	small := slices.Clone(own)
	for _, file := range f.command.BaseFiles {
		if file.Data.Len() <= copiedBaseFile {
			small = append(small, file)
		} else {
			file.Mode &^= 0o222
			large = append(large, file)
		}
	}
	if err := f.job.place(ctx, dir, small); err != nil || len(large) == 0 {
		return err
	}
	shared, err := f.job.shared.stage(ctx, f.job, large)
	if err != nil {
		return err
	}
	for i := range large {
		path := large[i].Path
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o777); err != nil {
			return err
		}
		if err := os.Link(filepath.Join(shared.dir, path), filepath.Join(dir, path)); err != nil && !errors.Is(err, fs.ErrExist) {
			f.job.shared.verify(shared)
			return err
		}
	}
	return nil
}

func (f *taskFiles) openOutput(name *template.Text) (*os.File, error) {
	if name == nil {
		return nil, nil
	}
	path := name.Expand(f.values)
	out := outputFile{target: within(f.dir, path)}
	for _, open := range f.outputs {
		if open.target == out.target {
			return open.file, nil
		}
	}
	if _, err := os.Stat(f.dir); err != nil {
		return nil, fmt.Errorf("the task's folder: %w", err)
	}
	var err error
	mask := f.command.umask
	mask.Do(func() { err = os.MkdirAll(filepath.Dir(out.target), 0o777) })
	info, statErr := os.Stat(out.target)
	switch {
	case err != nil:
	case shortage.Is(statErr):
		err = statErr
	case statErr == nil && !info.Mode().IsRegular(): // such as /dev/null, which a rename would replace
		out.namedPipe = info.Mode()&fs.ModeNamedPipe != 0
		out.file, err = os.OpenFile(out.target, os.O_WRONLY, 0)
	case f.scratch && filepath.IsLocal(path): // the submitter's folder may not be on this host
		f.returns = append(f.returns, path)
		mask.Do(func() { out.file, err = os.Create(out.target) })
	default:
		out.partial = filepath.Join(filepath.Dir(out.target), ".muster-"+rand.Text())
		mask.Do(func() { out.file, err = createUnnamed(filepath.Dir(out.target)) })
		if out.unnamed = err == nil; !out.unnamed {
			mask.Do(func() { out.file, err = os.OpenFile(out.partial, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666) })
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write %q: %w", path, err)
	}
	f.outputs = append(f.outputs, out)
	return out.file, nil
}

// deliver returns and publishes the files of an attempt that has succeeded.
func (f *taskFiles) deliver(ctx context.Context, a *Attempt, outcome *messages.Outcome) error {
	if len(f.returns) > 0 {
		// Blobs have the same names at each try, so those that the driver has are not sent again.
		err := f.job.env.retryShortage(ctx, func() error { return f.sendReturns(ctx, a, outcome) })
		if err != nil {
			return err
		}
	}
	granted := false
	for i := range f.outputs {
		out := &f.outputs[i]
		if out.partial == "" {
			continue
		}
		// Without this a power loss could leave the new name on a file that is cut short. It is never
		// repeated, since a second sync may report success for data that the first one lost.
		if err := out.file.Sync(); err != nil {
			return err
		}
		if granted = granted || a.owner.AwaitCommit(ctx); !granted {
			return ctx.Err()
		}
		if err := f.job.env.retryShortage(ctx, out.publish); err != nil {
			return err
		}
	}
	return nil
}

// publish moves the file into place. If that fails, it may be called again.
func (out *outputFile) publish() error {
	if out.unnamed {
		if err := giveName(out.file, out.partial); err != nil {
			return fmt.Errorf("cannot write %q: %w", out.target, err)
		}
		out.unnamed = false
	}
	return os.Rename(out.partial, out.target)
}

func (out *outputFile) close() {
	_ = out.file.Close()
	if out.partial != "" {
		_ = os.Remove(out.partial) // gone already if it was published
	}
}

// closeOutputsForRetry frees the descriptors of an attempt that could not start. A named pipe stays open,
// because its reader would take the closing for the end of the output.
func (f *taskFiles) closeOutputsForRetry() {
	f.outputs = slices.DeleteFunc(f.outputs, func(out outputFile) bool {
		if !out.namedPipe {
			out.close()
		}
		return !out.namedPipe
	})
}

func (f *taskFiles) close() {
	for i := range f.outputs {
		f.outputs[i].close()
	}
	f.removeScratch()
}

func (f *taskFiles) removeScratch() {
	if f.scratch {
		removeFolder(f.dir)
		f.scratch = false
	}
}
