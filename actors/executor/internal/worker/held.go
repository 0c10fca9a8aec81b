package worker

import (
	"io"
	"slices"
)

const (
	// A worker keeps this much of the shared values that its present call does not need.
	maxHeldBytes, maxHeldValues = 256 << 20, 256
)

// heldValues are the large shared values, such as functions, that a worker has. The last was used last.
type heldValues []heldValue

type heldValue struct {
	name string
	size int64
}

// Holds reports whether the worker has a shared value, and counts that as a use.
func (w *Worker) Holds(name string) bool {
	last := len(w.held) - 1
	if last >= 0 && w.held[last].name == name {
		return true
	}
	at := slices.IndexFunc(w.held, func(v heldValue) bool { return v.name == name })
	if at >= 0 {
		value := w.held[at]
		w.held = append(slices.Delete(w.held, at, at+1), value)
	}
	return at >= 0
}

type holdHead struct {
	Name string `json:"name"`
	// Keep is not set for a value that only the next call takes.
	Keep bool     `json:"keep"`
	Drop []string `json:"drop"`
}

// Lend sends a value for the next call alone, which names it. fill writes its size in bytes.
func (w *Worker) Lend(name string, size int64, fill func(io.Writer) error) error {
	return w.sendLarge(kindHold, holdHead{Name: name}, size, fill)
}

// Hold is Lend for a value that later calls may take too. It makes room among those that are not needed.
func (w *Worker) Hold(name string, size int64, needed func(name string) bool, fill func(io.Writer) error) error {
	head, bytes, count := holdHead{Name: name, Keep: true}, size, len(w.held)
	for _, value := range w.held {
		bytes += value.size
	}
	w.held = slices.DeleteFunc(w.held, func(value heldValue) bool {
		if bytes <= maxHeldBytes && count < maxHeldValues || needed(value.name) {
			return false
		}
		head.Drop, bytes, count = append(head.Drop, value.name), bytes-value.size, count-1
		return true
	})
	w.held = append(w.held, heldValue{name, size})
	return w.sendLarge(kindHold, head, size, fill)
}
