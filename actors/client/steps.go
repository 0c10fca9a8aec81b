package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// Step is one task in a graph of commands. Steps are numbered from 1, in the order in which they are submitted.
type Step struct {
	// ID and Stage are what results and lists call the step, and the steps of its kind.
	ID, Stage string
	// Command is shell text. It has no placeholders.
	Command string
	// Inputs and Outputs are the files that it reads and makes, by which it can be up to date.
	Inputs, Outputs []string
	// After and Makers are earlier steps that must succeed first. If one of After runs, so does this
	// step. Makers make its Inputs, and those files tell whether it must run.
	After, Makers []TaskRange
	// AfterOutputs has one output of each step of After that has any: the one that sorts first. With them, the step
	// also runs if one of those has run in an earlier job, and it has not since.
	AfterOutputs []string

	// Needs replaces those of the job's CPUs, Memory, GPUs, Resources, Timeout, Varying, Attempts and
	// RetryDelay that are set in it. Steps may share it, and it must not be changed once yielded.
	Needs *JobOptions
	// Estimate and Prefer, if they are set, replace the job's Estimate and its Command's Prefer.
	Estimate time.Duration
	Prefer   []string
}

func (s *Step) declared() *messages.Declared {
	declared := &messages.Declared{Inputs: s.Inputs, Outputs: s.Outputs}
	if len(s.Outputs) > 0 { // any other step always runs
		declared.AfterOutputs = s.AfterOutputs
	}
	return declared
}

// SubmitSteps is Submit for a graph of commands. No step starts before all have arrived, and one that
// fails holds back only those that depend on it. common has no Words: it says how every command is run.
func (c *Client) SubmitSteps(ctx context.Context, common Command, steps iter.Seq2[Step, error], o JobOptions) (*Job, error) {
	if err := c.require(api.FeaturePipelines, "--graph"); err != nil {
		return nil, err
	}
	switch {
	case len(common.Words) > 0 || common.Pipe || common.NoInput:
		return nil, errors.New("each step of a graph has its own command, so the job's cannot have Words, Pipe or NoInput")
	case len(common.BaseFiles)+len(common.TransferFiles)+len(common.Returns) > 0:
		return nil, errors.New("the steps of a graph share one folder, so it cannot send or return files")
	case common.declaresFiles():
		return nil, errors.New("each step of a graph has its own Inputs and Outputs, so the job's command cannot have any")
	case o.Gang || o.AfterEach != "":
		return nil, errors.New("a graph has its own order, so --gang and --after-each cannot apply")
	}
	spec, plain, err := c.prepareCommand(ctx, &common, &o)
	if err != nil {
		return nil, err
	}
	spec.Graph = messages.FixedGraph
	e := &stepEncoder{plain: plain, speculates: o.Speculate, stages: map[stageKey][]byte{}}
	return c.submit(ctx, spec, submitOptions{keyed: o.Key != ""}, func(ctx context.Context, s *submission, add func(*messages.TaskInput) error) error {
		for step, err := range steps {
			if err != nil {
				return err
			}
			if err := e.encode(ctx, s, &step); err != nil {
				return fmt.Errorf("task %d: %w", e.count, err)
			}
			if err := add(&e.input); err != nil {
				return err
			}
		}
		return nil
	})
}

// CheckStep judges a step by the files as they are, whatever the steps before it would do. The Command has no Words.
func (d *DryRun) CheckStep(step Step, number uint64) (Forecast, error) {
	return d.checkDeclared(step.Command, number, step.declared())
}

// stepEncoder makes the input of one step after another.
type stepEncoder struct {
	plain      *taskEncoder
	speculates bool
	stages     map[stageKey][]byte
	count      uint64
	input      messages.TaskInput
	node       messages.Node
}

type stageKey struct {
	name  string
	needs *JobOptions
}

// maxKeptStages bounds an encoder's memory where every step differs.
const maxKeptStages = 1 << 12

func (e *stepEncoder) encode(ctx context.Context, s *submission, step *Step) (err error) {
	e.count++
	notEarlier := func(r TaskRange) bool { return r.First == 0 || r.First > r.Last || r.Last >= e.count }
	if slices.ContainsFunc(step.After, notEarlier) || slices.ContainsFunc(step.Makers, notEarlier) {
		return errors.New("a step can depend only on those before it, which are numbered from 1")
	}
	if e.speculates && len(step.Outputs) > 0 {
		return errors.New("--speculate would let two copies of it write the same outputs; leave that option out")
	}
	e.node = messages.Node{ID: step.ID, Estimate: step.Estimate, After: messages.PackRanges(step.After), Makers: messages.PackRanges(step.Makers)}
	e.input = messages.TaskInput{Args: append(e.input.Args[:0], step.Command), Prefer: step.Prefer, Node: &e.node}
	if len(step.Prefer) == 0 {
		e.input.Prefer = e.plain.appendHosts(nil, template.Values{Args: e.input.Args, Number: e.count, Slot: 1})
	}
	if e.node.Stage, err = e.stage(stageKey{step.Stage, step.Needs}); err != nil {
		return err
	}
	declared, err := step.declared().Marshal()
	if err == nil {
		e.node.Declared, err = sendData(ctx, s, declared)
	}
	return err
}

func (e *stepEncoder) stage(key stageKey) ([]byte, error) {
	if encoded, known := e.stages[key]; known {
		return encoded, nil
	}
	var stage messages.Stage
	if key.needs != nil {
		resolver, err := needs.NewResolver(key.needs.needsSpec(nil))
		if err != nil {
			return nil, err
		}
		resolved, _, err := resolver.Resolve(new(messages.TaskInput), e.count)
		if err != nil {
			return nil, err
		}
		stage = *resolved
	}
	if len(e.stages) == maxKeptStages {
		clear(e.stages)
	}
	stage.Name = key.name
	encoded, err := stage.Marshal()
	e.stages[key] = encoded
	return encoded, err
}

// namesOf returns the id and the stage of a task in a graph.
func namesOf(input *messages.TaskInput) (id, stageName string) {
	if input.Node == nil {
		return "", ""
	}
	var stage messages.Stage
	_ = stage.Unmarshal(input.Node.Stage) // if it is garbled, the task has failed and says so
	return input.Node.ID, stage.Name
}

// describeStep adds the task's place in a graph.
func (d *TaskDetail) describeStep() (err error) {
	node := d.input.Node
	if d.ID, d.Stage = namesOf(d.input); node == nil || d.spec.Graph != messages.FixedGraph {
		return nil
	}
	for _, packed := range [][]byte{node.After, node.Makers} {
		if d.After, err = messages.UnpackRanges(d.After, packed, d.Task-1); err != nil {
			return fmt.Errorf("task %d: %w", d.Task, err)
		}
	}
	return nil
}
