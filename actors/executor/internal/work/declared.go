package work

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/actors/internal/uptodate"
	"github.com/muster/muster/messages"
)

// declaredFiles is an attempt's inputs and outputs. The zero value is for one that declares none.
type declaredFiles struct{ task *uptodate.Task }

func (j *Job) prepareDeclared(c *command) {
	c.declared = shortage.Once(func() (*uptodate.Job, error) {
		return j.env.Records.NewJob(c.Command, c.template, os.Environ())
	})
}

func (c *command) declaresFiles(input *messages.TaskInput) bool {
	return len(c.Inputs)+len(c.Outputs) > 0 || input.Node != nil && input.Node.Declared.Len() > 0
}

// checkDeclared decides whether an attempt has to run, and if so readies its outputs. If not, it returns
// false and outcome is final: the task is up to date, or it lacks an input.
func (j *Job) checkDeclared(ctx context.Context, a *Attempt, c *command, values template.Values, input *messages.TaskInput, outcome *messages.Outcome) (d declaredFiles, run bool, err error) {
	if !c.declaresFiles(input) {
		return d, true, nil
	}
	if d.task, err = j.describeTask(ctx, c, values, input); err != nil {
		return d, false, err
	}
	known := messages.MayBeFresh
	if a.Terms != nil {
		known = a.Terms.Staleness
	}
	err = j.env.retryShortage(ctx, func() error {
		reason, err := d.task.Check(known)
		if run = reason != ""; !run {
			return err
		}
		return d.task.Launch(ctx, c.umask)
	})
	if err != nil {
		if dir := c.folder(values); dir != "" && !exists(dir) {
			return d, false, fmt.Errorf("cannot run in the folder %q: %w; choose another with --workdir", dir, syscall.ENOENT)
		}
		a.mishap = err // another host may have the file
		return d, false, blameFile(err, outcome)
	}
	outcome.Skipped = !run
	return d, run, nil
}

func (j *Job) describeTask(ctx context.Context, c *command, values template.Values, input *messages.TaskInput) (*uptodate.Task, error) {
	if c.Scratch {
		return nil, errors.New("a task in a scratch folder cannot declare inputs and outputs")
	}
	job, err := c.declared()
	if err != nil {
		return nil, err
	}
	var files *messages.Declared
	if input.Node != nil && input.Node.Declared != nil {
		if files, err = j.fetchDeclared(ctx, input.Node.Declared); err != nil {
			return nil, fmt.Errorf("the list of its files: %w", err)
		}
	}
	var stdin []byte
	if input.Data.Len() > 0 {
		digest := sha256.New()
		if err := j.copyData(ctx, input.Data, digest); err != nil {
			return nil, fmt.Errorf("cannot give it its input: %w", err)
		}
		stdin = digest.Sum(nil)
	}
	return job.Task(values, files, stdin)
}

func (j *Job) fetchDeclared(ctx context.Context, data *messages.Data) (*messages.Declared, error) {
	encoded := data.Inline
	if data.Blob != "" {
		var whole bytes.Buffer
		if err := j.copyData(ctx, data, &whole); err != nil {
			return nil, err
		}
		encoded = whole.Bytes()
	}
	files := new(messages.Declared)
	return files, files.Unmarshal(encoded)
}

func (j *Job) copyData(ctx context.Context, data *messages.Data, to io.Writer) error {
	if data.Blob != "" {
		return j.blobs().Download(ctx, data.Blob, 0, to)
	}
	_, err := to.Write(data.Inline)
	return err
}

// blameFile fails an attempt for a file that is missing, and passes any other error on. Unlike those, it
// names no host, since the failure counts only if no host does better.
func blameFile(err error, outcome *messages.Outcome) error {
	if file, ok := errors.AsType[*uptodate.FileError](err); !ok || !file.Missing() {
		return err
	}
	failure := Broken(err)
	outcome.Cause, outcome.Error, outcome.ExitCode = failure.Cause, failure.Error, failure.ExitCode
	return nil
}

// verify fails a command that has succeeded without making its outputs.
func (d declaredFiles) verify(ctx context.Context, j *Job, outcome *messages.Outcome) error {
	if d.task == nil || outcome.Cause != messages.Succeeded {
		return nil
	}
	return blameFile(j.env.retryShortage(ctx, d.task.Verify), outcome)
}

// record notes a success. A command that was told to stop may have ended well with half its work done.
func (d declaredFiles) record(ctx context.Context, outcome *messages.Outcome) {
	if d.task != nil && outcome.Cause == messages.Succeeded && ctx.Err() == nil {
		outcome.Hint = clip(d.task.Record())
	}
}
