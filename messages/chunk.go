package messages

import (
	"errors"
	"slices"
)

// Len is the number of tasks in the chunk.
func (c *TaskChunk) Len() int { return len(c.Ends) }

// Next is the index of the first task after the chunk.
func (c *TaskChunk) Next() uint64 { return c.First + uint64(len(c.Ends)) }

// Input is the encoded TaskInput of the chunk's i-th task. It shares the chunk's memory.
func (c *TaskChunk) Input(i int) []byte {
	return c.Inputs[c.start(i):c.Ends[i]:c.Ends[i]]
}

func (c *TaskChunk) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return c.Ends[i-1]
}

// Add appends a task.
func (c *TaskChunk) Add(task *TaskInput) {
	start, size := len(c.Inputs), task.Size()
	c.Inputs = slices.Grow(c.Inputs, size)[:start+size]
	_, _ = task.MarshalToSizedBuffer(c.Inputs[start:]) // a TaskInput has no member that can fail
	c.Ends = append(c.Ends, uint32(len(c.Inputs)))
	c.Placed = c.Placed || len(task.Prefer) > 0 || len(task.Files) > 0
}

// From is the part of the chunk at and after index, which must not be past Next.
func (c *TaskChunk) From(index uint64) *TaskChunk {
	if index <= c.First {
		return c
	}
	skipped := int(index - c.First)
	start := c.start(skipped)
	rest := &TaskChunk{First: index, Inputs: c.Inputs[start:], Ends: slices.Clone(c.Ends[skipped:]), Placed: c.Placed}
	for i := range rest.Ends {
		rest.Ends[i] -= start
	}
	return rest
}

// Validate checks a chunk that came from outside, after which Input cannot panic.
func (c *TaskChunk) Validate() error {
	if !slices.IsSorted(c.Ends) || int(c.start(len(c.Ends))) != len(c.Inputs) || c.Next() < c.First {
		return errors.New("a chunk of tasks has bounds that do not match its data")
	}
	return nil
}
