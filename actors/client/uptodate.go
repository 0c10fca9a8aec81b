package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/actors/internal/uptodate"
	"github.com/muster/muster/messages"
)

func (c *Command) declaresFiles() bool { return len(c.Inputs)+len(c.Outputs) > 0 }

// checkDeclared refuses the templates with which no task could be told to be up to date.
func checkDeclared(m *messages.Command) error {
	if len(m.Inputs)+len(m.Outputs) == 0 {
		return nil
	}
	if m.Scratch {
		return errors.New("--input and --output compare files in the work folder, but tasks that send or return files run in an empty scratch folder; use a shared disk, or --joblog with --resume")
	}
	if slices.Contains(m.Inputs, "") || slices.Contains(m.Outputs, "") {
		return errors.New("--input and --output need the name of a file")
	}
	for _, text := range slices.Concat(m.Inputs, m.Outputs, []string{m.StdoutFile, m.Workdir}) {
		parsed, err := template.ParseText(text, template.SyntaxOf(m))
		if err != nil {
			return err
		}
		if parsed.Expand(template.Values{Slot: 1}) != parsed.Expand(template.Values{Slot: 2}) {
			return fmt.Errorf("%q depends on the slot, which differs from run to run, so --input and --output cannot apply; use {#} or a value in place of {%%}", text)
		}
	}
	return nil
}

// requireDeclared refuses a job whose declared files the driver would ignore, or its options defeat.
func (c *Client) requireDeclared(command *Command, o *JobOptions) error {
	switch {
	case !command.declaresFiles():
		return nil
	case o.Speculate && len(command.Outputs) > 0:
		return errors.New("--speculate would let two copies of a task write the same --output; leave it out, or write the file with --stdout")
	case o.Gang && !command.Rerun && (len(command.Outputs) > 0 || command.Stdout != ""):
		return errors.New("the tasks of a --gang run together, so none can be skipped as up to date; add --rerun")
	}
	return c.require(api.FeaturePipelines, "--input and --output")
}

// describeDeclared lists the task's files, which for a task of a graph are part of its input.
func (d *TaskDetail) describeDeclared(ctx context.Context) error {
	if node := d.input.Node; node != nil && node.Declared != nil {
		var files messages.Declared
		encoded, err := Output{job: d.job, data: node.Declared}.Bytes(ctx)
		if err == nil {
			err = files.Unmarshal(encoded)
		}
		if err != nil {
			return fmt.Errorf("the files of task %d: %w", d.Task, err)
		}
		d.expanded.Inputs, d.expanded.Outputs = append(d.expanded.Inputs, files.Inputs...), append(d.expanded.Outputs, files.Outputs...)
	}
	d.Inputs, d.Outputs = d.expanded.Inputs, d.expanded.Outputs
	return nil
}

// DryRun tells which tasks of a Command would run. It changes no file, and judges by the files and the
// variables that this process sees.
type DryRun struct {
	job     *uptodate.Job
	encoder *taskEncoder
}

// Forecast is what would become of a task if it were launched now.
type Forecast struct {
	// UpToDate says that it would be skipped. Otherwise Reason says why not, as in `its input "a" has changed`.
	UpToDate bool
	Reason   string
	// MissingInput names an input that does not exist. Unless something makes it first, the task fails.
	MissingInput string
}

// DryRun checks the command's templates.
func (c *Command) DryRun() (*DryRun, error) {
	m, err := c.message()
	if err != nil {
		return nil, err
	}
	parsed, err := template.Parse(m.Words, template.SyntaxOf(m))
	if err != nil {
		return nil, err
	}
	d := new(DryRun)
	if d.encoder, err = newTaskEncoder(c, m); err != nil {
		return nil, err
	}
	d.job, err = new(uptodate.Records).NewJob(m, parsed, os.Environ())
	return d, err
}

// Check judges the job's next task. It fails as Submit would, such as for an output that an earlier task has too.
func (d *DryRun) Check(t Task) (Forecast, error) {
	values, err := d.encoder.check(&t)
	if err != nil {
		return Forecast{}, err
	}
	var stdin []byte
	if len(t.Stdin) > 0 {
		sum := sha256.Sum256(t.Stdin)
		stdin = sum[:]
	}
	return d.forecast(values, nil, stdin)
}

// checkDeclared judges a task of a graph by its shell text and its files alone, whatever the tasks before
// it would do. The Command has no Words.
func (d *DryRun) checkDeclared(line string, number uint64, files *messages.Declared) (Forecast, error) {
	return d.forecast(template.Values{Args: []string{line}, Number: number, Slot: 1}, files, nil)
}

func (d *DryRun) forecast(values template.Values, files *messages.Declared, stdin []byte) (Forecast, error) {
	task, err := d.job.Task(values, files, stdin)
	if err != nil {
		return Forecast{}, err
	}
	reason, err := task.Check(messages.MayBeFresh)
	if input, ok := errors.AsType[*uptodate.FileError](err); ok {
		f := Forecast{Reason: input.Error()}
		if input.Missing() {
			f.MissingInput = input.Name
		}
		return f, nil
	}
	return Forecast{UpToDate: reason == "", Reason: reason}, err
}
