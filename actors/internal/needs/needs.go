// Package needs works out what one task asks for, where that differs between the tasks of a job:
// from the task's stage in a graph, from its columns, and from the job's own options.
package needs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// Vary reports whether the tasks of a job may differ in their needs.
func Vary(spec *messages.JobSpec) bool {
	return spec.Graph != messages.NoGraph || spec.Scheduling.Varying != nil
}

// A Resolver answers for the tasks of one job. It is not safe for concurrent use.
type Resolver struct {
	spec *messages.JobSpec
	// options has those of Scheduling.Varying that are set.
	options []option
	// known has the stages that it has worked out, by what they were made from.
	known map[string]*messages.Stage
	key   []byte
}

type option struct {
	flag string
	text *template.Text
}

// maxKnown bounds a Resolver's memory where every task differs.
const maxKnown = 1 << 14

// NewResolver fails if one of the job's templates cannot be parsed.
func NewResolver(spec *messages.JobSpec) (*Resolver, error) {
	r, varying := &Resolver{spec: spec, known: map[string]*messages.Stage{}}, spec.Scheduling.Varying
	if varying == nil {
		return r, nil
	}
	syntax := template.SyntaxOf(cmp.Or(spec.Work.Command, new(messages.Command)))
	for _, given := range [][2]string{
		{"cpus", varying.CPUs}, {"mem", varying.Memory}, {"gpus", varying.GPUs}, {"timeout", varying.Timeout}, {"estimate", varying.Estimate},
	} {
		if given[1] != "" {
			text, err := template.ParseText(given[1], syntax)
			if err != nil {
				return nil, fmt.Errorf("--%s: %w", given[0], err)
			}
			r.options = append(r.options, option{given[0], text})
		}
	}
	return r, nil
}

// Resolve returns all that a task needs, and how long it is expected to take. Tasks that need the
// same tend to share the Stage, which must not be changed. An empty cell leaves a need unset.
func (r *Resolver) Resolve(input *messages.TaskInput, number uint64) (stage *messages.Stage, estimate time.Duration, err error) {
	node := cmp.Or(input.Node, &noNode)
	estimate, r.key = r.spec.Scheduling.Estimate, append(r.key[:0], node.Stage...)
	var cells [5]string
	for i, o := range r.options {
		cells[i] = strings.TrimSpace(o.text.Expand(template.Values{Args: input.Args, Number: number, Slot: 1}))
		if o.flag != "estimate" {
			r.key = append(append(r.key, 0), cells[i]...)
		} else if cells[i] != "" {
			if estimate, err = ParseDuration(cells[i]); err != nil {
				return nil, 0, r.badCell(o.flag, cells[i], err)
			}
		}
	}
	if !r.overrides("estimate") {
		estimate = cmp.Or(node.Estimate, estimate)
	}
	if stage = r.known[string(r.key)]; stage != nil {
		return stage, estimate, nil
	}
	if stage, err = r.combine(node.Stage, cells[:]); err != nil {
		return nil, 0, err
	}
	if len(r.known) == maxKnown {
		clear(r.known)
	}
	r.known[string(r.key)] = stage
	return stage, estimate, nil
}

// badCell explains braces that are left in a value: without columns, a name in them is plain text.
func (r *Resolver) badCell(flag, cell string, err error) error {
	if c := r.spec.Work.Command; c != nil && len(c.Columns) == 0 && strings.Contains(cell, "{") {
		return fmt.Errorf("--%s is %q, but the input has no named columns; `--header :` takes their names from its first row", flag, cell)
	}
	return fmt.Errorf("--%s is %q: %w", flag, cell, err)
}

var noNode messages.Node

func (r *Resolver) overrides(flag string) bool {
	return slices.Contains(r.spec.Scheduling.Overrides, flag)
}

// Plain is the stage of a task that asks for nothing of its own.
func Plain(spec *messages.JobSpec) *messages.Stage {
	s := &spec.Scheduling
	stage := &messages.Stage{Function: spec.Work.Function, CPUs: s.CPUs, GPUs: s.GPUs, Resources: s.Resources, MaxAttempts: s.MaxAttempts, RetryDelay: s.RetryDelay}
	if s.Memory > 0 {
		stage.Memory = []uint64{s.Memory}
	}
	if spec.Work.Timeout > 0 {
		stage.Timeouts = []time.Duration{spec.Work.Timeout}
	}
	return stage
}

// combine lays a task's cells over the job's options, and its own stage over those.
func (r *Resolver) combine(encoded []byte, cells []string) (stage *messages.Stage, err error) {
	stage = Plain(r.spec)
	for i, o := range r.options {
		switch cell := cells[i]; {
		case cell == "":
		case o.flag == "cpus":
			stage.CPUs, err = ParseCores(cell)
		case o.flag == "gpus":
			stage.GPUs, err = ParseGPUs(cell)
		case o.flag == "mem":
			stage.Memory, err = ParseList(cell, ParseSize)
		case o.flag == "timeout":
			stage.Timeouts, err = ParseList(cell, ParseDuration)
		}
		if err != nil {
			return nil, r.badCell(o.flag, cells[i], err)
		}
	}
	var own messages.Stage
	if own.Unmarshal(encoded) != nil {
		return nil, errors.New("its stage is garbled")
	}
	stage.Name, stage.Function = own.Name, cmp.Or(own.Function, stage.Function)
	take(r, "cpus", &stage.CPUs, own.CPUs, own.CPUs != 0)
	take(r, "gpus", &stage.GPUs, own.GPUs, own.GPUs != 0)
	take(r, "mem", &stage.Memory, own.Memory, len(own.Memory) > 0)
	take(r, "timeout", &stage.Timeouts, own.Timeouts, len(own.Timeouts) > 0)
	take(r, "resource", &stage.Resources, own.Resources, len(own.Resources) > 0)
	take(r, "retries", &stage.MaxAttempts, own.MaxAttempts, own.MaxAttempts != 0)
	take(r, "retry-delay", &stage.RetryDelay, own.RetryDelay, own.RetryDelay != 0)
	return stage, nil
}

func take[T any](r *Resolver, flag string, into *T, own T, isSet bool) {
	if isSet && !r.overrides(flag) {
		*into = own
	}
}
