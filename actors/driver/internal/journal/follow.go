package journal

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// copiedAtOnce keeps a copy from holding up the writes of other jobs for long.
var copiedAtOnce = store.Limit{Tasks: 16 << 10, Bytes: 1 << 20}

// copyInputs gives a job the values of its leader's next tasks.
func copyInputs(s *store.Store, job *store.Job, c *control.Copy) error {
	have := job.Summary().Tasks
	if leader := s.Job(uint64(c.From)); have < c.Tasks {
		chunk, err := readValues(leader, job.Spec().Work.Command, have, c.Tasks)
		if store.Passing(err) {
			return err
		} else if err != nil {
			return job.Seal(fmt.Sprintf("the inputs of job %d cannot be read: %v", c.From, err))
		}
		if err := job.AppendTasks(context.Background(), chunk); err != nil {
			return err
		}
		have = chunk.Next()
	}
	if have < c.Tasks || !c.Seal {
		return nil
	}
	return job.Seal(c.Broken)
}

func readValues(leader *store.Job, command *messages.Command, from, to uint64) (*messages.TaskChunk, error) {
	if leader == nil {
		return nil, store.ErrRemoved
	}
	prefer, err := template.ParseText(command.Prefer, template.SyntaxOf(command))
	if err != nil {
		return nil, err
	}
	tasks, err := leader.Outline(store.Cursor{Index: task.Index(from)}, store.Limit{Tasks: int(min(uint64(copiedAtOnce.Tasks), to-from)), Bytes: copiedAtOnce.Bytes})
	if err == nil && len(tasks.Inputs) == 0 {
		err = errors.New("it has fewer than it had")
	}
	chunk := &messages.TaskChunk{First: from}
	for i, encoded := range tasks.Inputs {
		var input messages.TaskInput
		_ = input.Unmarshal(encoded) // a garbled task fails, so its follower never starts
		hosts := prefer.Expand(template.Values{Args: input.Args, Number: uint64(task.NumberOf(tasks.Indexes[i], &input)), Slot: 1})
		chunk.Add(&messages.TaskInput{Args: input.Args, Number: input.Number, Prefer: task.Hosts(nil, hosts)})
	}
	return chunk, err
}

// readSuccesses takes a leader that is gone for one with nothing new. The control hears of its removal otherwise.
func readSuccesses(s *store.Store, l control.Load) *control.Loaded {
	m := &control.Loaded{Load: l, Next: l.From}
	leader := s.Job(uint64(l.Leader))
	if leader == nil {
		return m
	}
	var successes []messages.TaskResult
	successes, m.Next.Offset, m.More, m.Err = leader.Successes(l.From.Offset)
	m.Passing = store.Passing(m.Err)
	for i := range successes {
		r := &successes[i]
		m.Successes = append(m.Successes, control.Success{Index: task.Index(r.Index), Host: r.Host})
	}
	return m
}
