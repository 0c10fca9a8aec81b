// Package uptodate decides whether a task that declares its files has to run.
//
// A task is up to date if it has succeeded before with the same command and variables, its inputs have
// the sizes and times that they had before that start, and its outputs those that they had at its end.
// What is known of each such task is kept in a record in the work folder; see record.go.
package uptodate

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// Job is what the tasks of one command share. It is safe for concurrent use.
type Job struct {
	command         *messages.Command
	template        *template.Command
	inputs, outputs []*template.Text
	stdout          *template.Text
	// workdir is set only if it differs between tasks. Otherwise it is part of folder.
	workdir   *template.Text
	folder    string
	variables *variables
	record    *record
	// leader names the outputs of the job that this one runs after task by task, or is nil.
	leader *Job
}

// NewJob reads no file. environ is the environment to which the command's own variables are added.
func (r *Records) NewJob(c *messages.Command, parsed *template.Command, environ []string) (*Job, error) {
	j := &Job{command: c, template: parsed, folder: c.Dir, variables: newVariables(environ, c.Env)}
	var failure error
	parse := func(text string) (t *template.Text) {
		if text != "" && failure == nil {
			t, failure = template.ParseText(text, template.SyntaxOf(c))
		}
		return t
	}
	parseAll := func(texts []string) (all []*template.Text) {
		for _, text := range texts {
			if t := parse(text); t != nil {
				all = append(all, t)
			}
		}
		return all
	}
	j.inputs, j.outputs, j.stdout, j.workdir = parseAll(c.Inputs), parseAll(c.Outputs), parse(c.StdoutFile), parse(c.Workdir)
	if failure != nil {
		return nil, failure
	}
	if j.workdir != nil && j.workdir.Expand(template.Values{}) == c.Workdir {
		j.folder, j.workdir = filepath.Clean(within(c.Dir, c.Workdir)), nil
	}
	if j.record = r.of(j.folder); c.Leader != nil {
		j.leader, failure = r.NewJob(c.Leader, nil, nil)
	}
	return j, failure
}

// Task describes one task. declared is nil unless it belongs to a graph. stdin is the SHA-256 of what it
// is given to read, or nil.
func (j *Job) Task(values template.Values, declared *messages.Declared, stdin []byte) (*Task, error) {
	if err := j.template.Check(values); err != nil {
		return nil, err
	}
	t, err := j.locate(values, declared)
	if err != nil || len(t.outputs) == 0 {
		return t, err
	}
	if t.parents, err = j.parentsOf(values, declared); err != nil {
		return nil, err
	}

	values.Slot = 1 // the slot that a task happens to get does not make it another task
	line := j.template.Line(values)
	pipefail := ""
	if j.command.Pipefail {
		pipefail = "pipefail"
	}
	t.command = digestOf(line, t.ownDir, j.command.Shell, pipefail, t.stdout, string(stdin))
	t.variables = j.variables.digestFor(line, values.Number)
	return t, nil
}

// locate begins a task with its files and its place in the record.
func (j *Job) locate(values template.Values, declared *messages.Declared) (*Task, error) {
	t := &Task{record: j.record, dir: j.folder, rerun: j.command.Rerun}
	if j.workdir != nil {
		t.ownDir = j.workdir.Expand(values)
		t.dir = within(j.folder, t.ownDir)
	}
	inputs, outputs := template.Paths(j.inputs, values), template.Paths(j.outputs, values)
	if declared != nil {
		inputs, outputs = append(inputs, declared.Inputs...), append(outputs, declared.Outputs...)
	}
	if j.stdout != nil {
		t.stdout = clean(j.stdout.Expand(values))
		outputs = append(outputs, t.stdout)
	}
	if slices.ContainsFunc(inputs, hasNUL) || slices.ContainsFunc(outputs, hasNUL) {
		return nil, errors.New("the name of one of its files contains a NUL byte")
	}
	if t.inputs, t.outputs = sortedFiles(inputs), sortedFiles(outputs); len(t.outputs) > 0 {
		t.key = j.keyOf(t.outputs[0].name, t.ownDir)
	}
	return t, nil
}

// keyOf names a task in the record by the path of one output. Where it can, it takes the path from the
// work folder, so that the folder may be moved.
func (j *Job) keyOf(output, ownDir string) string {
	if ownDir != "" {
		output = clean(within(ownDir, output))
	}
	if filepath.IsAbs(output) {
		return strings.TrimPrefix(output, j.folder+"/")
	}
	return output
}

func hasNUL(name string) bool { return strings.IndexByte(name, 0) >= 0 }

// sortedFiles leaves out repeats, the empty name that an empty column gives, and /dev/null.
func sortedFiles(names []string) []file {
	for i, name := range names {
		names[i] = clean(name)
	}
	slices.Sort(names)
	files := make([]file, 0, len(names))
	for _, name := range slices.Compact(names) {
		if name != "" && name != os.DevNull {
			files = append(files, file{name: name})
		}
	}
	return files
}

// clean leaves a path with ".." alone, because link/.. is not the folder that holds the link.
func clean(path string) string {
	if path == "" || strings.Contains(path, "..") {
		return path
	}
	return filepath.Clean(path)
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// A digest stands for some facts. It is only ever compared with one other, so 64 bits are plenty.
type digest uint64

func digestOf(parts ...string) digest {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	return digestBytes(text)
}

func digestBytes(text []byte) digest {
	sum := sha256.Sum256(text)
	return digest(binary.LittleEndian.Uint64(sum[:]))
}
