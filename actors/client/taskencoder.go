package client

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// taskEncoder does the submitter's share of a command: preferences, files to send, and output names.
type taskEncoder struct {
	prefer    []*template.Text
	transfers []*template.Text
	outputs   []*template.Text
	declared  []*template.Text
	returns   []*template.Text
	workdir   []*template.Text
	// needs is nil unless they vary.
	needs *needs.Resolver
	// written maps the digest of each output path to the task that writes it.
	written map[[16]byte]uint64
	// needsHosts refuses a task that names no host.
	needsHosts bool
	// followers check the tasks of an append for the jobs that run after each.
	followers []follower
	count     uint64
	input     messages.TaskInput
}

type follower struct {
	job uint64
	*taskEncoder
}

// clone is for a trial that must leave no claims behind.
func (e *taskEncoder) clone() *taskEncoder {
	copied := *e
	copied.written, copied.followers = maps.Clone(e.written), nil
	for _, f := range e.followers {
		copied.followers = append(copied.followers, follower{f.job, f.clone()})
	}
	return &copied
}

// newTaskEncoder checks all of a command's templates, and names its base files in work.
func newTaskEncoder(c *Command, work *messages.Command) (*taskEncoder, error) {
	syntax := template.SyntaxOf(work)
	_, failure := template.Parse(c.Words, syntax)
	parse := func(texts ...string) (parsed []*template.Text) {
		for _, text := range texts {
			if text != "" && failure == nil {
				var t *template.Text
				t, failure = template.ParseText(text, syntax)
				parsed = append(parsed, t)
			}
		}
		return parsed
	}
	e := &taskEncoder{
		prefer: parse(c.Prefer), transfers: parse(c.TransferFiles...), outputs: parse(c.Stdout, c.Stderr),
		returns: parse(c.Returns...), workdir: parse(c.Workdir), declared: parse(c.Outputs...), written: map[[16]byte]uint64{},
	}
	if failure != nil {
		return nil, failure
	}
	for _, path := range c.BaseFiles {
		files, err := scanFiles(path)
		if err != nil {
			return nil, err
		}
		work.BaseFiles = append(work.BaseFiles, files...)
	}
	return e, nil
}

func (e *taskEncoder) encodeAll(s *submission, tasks iter.Seq2[Task, error], add func(*messages.TaskInput) error) error {
	for task, err := range tasks {
		if err != nil {
			return err
		}
		input, err := e.encode(s, &task)
		if err != nil {
			return err
		}
		if err := add(input); err != nil {
			return err
		}
	}
	return nil
}

// check begins the next task's input, and returns the values for its templates.
func (e *taskEncoder) check(t *Task) (template.Values, error) {
	e.input = messages.TaskInput{Args: t.Args, Prefer: slices.Clip(t.Prefer)}
	if e.count++; t.Number != e.count {
		e.input.Number = t.Number
	}
	values := template.Values{Args: t.Args, Number: uint64(task.NumberOf(task.Index(e.count-1), &e.input)), Slot: 1}
	e.input.Prefer = e.appendHosts(e.input.Prefer, values)
	if e.needsHosts && len(e.prefer)+len(e.input.Prefer) == 0 {
		return values, fmt.Errorf("task %d names no host, but the job requires hosts and has kept no template for them; submit a new job", values.Number)
	}
	if err := e.checkNeeds(values.Number); err != nil {
		return values, err
	}
	if err := e.claimOutputs(values); err != nil {
		return values, err
	}
	for _, f := range e.followers {
		if _, err := f.check(&Task{Args: t.Args, Number: values.Number}); err != nil {
			return values, fmt.Errorf("job %d takes these inputs too, by --after-each: %w", f.job, err)
		}
	}
	return values, nil
}

// appendHosts adds the hosts that the command prefers for a task.
func (e *taskEncoder) appendHosts(hosts []string, values template.Values) []string {
	for _, text := range e.prefer {
		hosts = task.Hosts(hosts, text.Expand(values))
	}
	return hosts
}

// encode starts to upload what a task needs and returns its input, which is valid until the next call.
func (e *taskEncoder) encode(s *submission, t *Task) (*messages.TaskInput, error) {
	values, err := e.check(t)
	if err != nil {
		return nil, err
	}
	for _, path := range template.Paths(e.transfers, values) {
		files, err := scanFiles(path)
		if errors.Is(err, errUnreadable) {
			if e.input.Files, e.input.Failure = nil, err.Error(); !s.client.IsLocal() {
				e.input.Failure += "; `muster retry` cannot send it, so append or submit the task anew"
			}
			return &e.input, nil
		} else if err != nil {
			return nil, fmt.Errorf("task %d: %w", values.Number, err)
		}
		if err := s.outgoing.sendFiles(files, fmt.Sprintf("task %d: ", values.Number)); err != nil {
			return nil, err
		}
		e.input.Files = append(e.input.Files, files...)
	}
	e.input.Data, err = s.outgoing.sendData(t.Stdin)
	return &e.input, err
}

// claimOutputs refuses a task that would write a file which another task writes, or return one
// from outside its folder.
func (e *taskEncoder) claimOutputs(values template.Values) error {
	for _, path := range template.Paths(e.returns, values) {
		if !filepath.IsLocal(path) {
			return fmt.Errorf("task %d: the file to return, %q, lies outside the task's folder; use a relative path with no \"..\" in it", values.Number, path)
		}
		if err := e.claim(path, values.Number); err != nil {
			return err
		}
	}
	paths := slices.DeleteFunc(template.Paths(e.declared, values), func(path string) bool { return path == "" })
	for _, text := range e.outputs {
		paths = append(paths, text.Expand(values))
	}
	for _, path := range paths {
		if len(e.workdir) > 0 && !filepath.IsAbs(path) {
			path = filepath.Join(e.workdir[0].Expand(values), path)
		}
		if err := e.claim(path, values.Number); err != nil {
			return err
		}
	}
	return nil
}

func (e *taskEncoder) claim(path string, number uint64) error {
	path = filepath.Clean(path)
	if path == os.DevNull {
		return nil
	}
	digest := sha256.Sum256([]byte(path))
	key := [16]byte(digest[:16])
	if other, taken := e.written[key]; taken && other != number {
		return fmt.Errorf("tasks %d and %d both write %q; put a placeholder such as {#} in its name", other, number, path)
	}
	e.written[key] = number
	return nil
}
