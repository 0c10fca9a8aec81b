package journal

import (
	"hash/crc32"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler/dag"
)

var dagStates = map[store.Filter]dag.State{store.Succeeded: dag.Succeeded, store.Failed: dag.Failed, store.Cancelled: dag.Failed, store.NoResult: dag.Blocked}

// readOutline decodes tasks here, so that the DriverActor need not.
func readOutline(job *store.Job, l control.Load) *control.Loaded {
	pending, err := job.Outline(store.Cursor(l.From), store.Limit{Tasks: l.Tasks, Bytes: l.Bytes})
	o := outliner{spec: job.Spec()}
	if err == nil {
		o.resolver, err = needs.NewResolver(o.spec)
	}
	m := loaded(l, &pending, err)
	if err != nil {
		return m
	}
	m.Outline = make([]control.Outlined, len(m.Indexes))
	for i, index := range m.Indexes {
		t := &m.Outline[i]
		t.State, t.Ran = dagStates[pending.States[i]], pending.States[i] == store.Succeeded && !pending.Skipped[index]
		if t.State == dag.Blocked || o.spec.Graph == messages.GrowingGraph {
			t.Defective = o.describe(t, index, m.Inputs[i]) != nil
		}
	}
	return m
}

type outliner struct {
	spec     *messages.JobSpec
	resolver *needs.Resolver
	// parents holds those of all tasks, and the others are kept only for their memory.
	parents []dag.Range
	numbers []messages.TaskRange
	input   messages.TaskInput
	node    messages.Node
}

func (o *outliner) describe(t *control.Outlined, index task.Index, encoded []byte) (err error) {
	node := &o.node
	*node = messages.Node{Stage: node.Stage[:0], After: node.After[:0], Makers: node.Makers[:0]}
	o.input = messages.TaskInput{Args: o.input.Args[:0], Node: node}
	if err := o.input.Unmarshal(encoded); err != nil {
		return err
	}
	if o.spec.Graph == messages.GrowingGraph {
		t.AddedBy, t.GivesResult, t.Digest = task.Number(node.AddedBy), node.GivesResult, crc32.ChecksumIEEE(encoded)
	}
	if o.spec.Graph != messages.NoGraph {
		first := len(o.parents)
		if o.parents, err = AppendParents(o.parents, &o.numbers, index, node); err != nil {
			return err
		}
		t.Parents = o.parents[first:]
	}
	t.Needs, t.Estimate, err = o.resolver.Resolve(&o.input, uint64(task.NumberOf(index, &o.input)))
	return err
}

// AppendParents appends the ranges of a node's parents, as control.Outlined has them. It reuses the memory of numbers.
func AppendParents(parents []dag.Range, numbers *[]messages.TaskRange, index task.Index, node *messages.Node) (_ []dag.Range, err error) {
	before, shift := uint64(index), uint64(0)
	if node.AddedBy != 0 {
		before = min(node.Place-1, before)
		shift = uint64(index) - before
	}
	*numbers = (*numbers)[:0]
	for _, packed := range [][]byte{node.After, node.Makers} {
		if *numbers, err = messages.UnpackRanges(*numbers, packed, before); err != nil {
			return parents, err
		}
	}
	for _, r := range *numbers {
		parents = append(parents, dag.Range{First: int32(r.First + shift - 1), Last: int32(r.Last + shift - 1)})
	}
	return parents, nil
}
