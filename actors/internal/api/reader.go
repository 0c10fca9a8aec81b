package api

import (
	"sync/atomic"

	"github.com/muster/muster/messages"
)

// LocalReader joins the client of a local run to its executor, since the two share a temporary disk. When
// that is full, what the client does decides whether a task can expect room.
type LocalReader struct {
	// Busy counts the readers that are handling output, which frees its room. Ordered counts those that
	// take results in the order of their tasks.
	Busy, Ordered atomic.Int32
	// HoldsBack reports whether a task must not start yet, because unread output crowds the disk. The driver sets it.
	HoldsBack func(job, index uint64) bool
	// Discard frees the first bytes of a running attempt's stream. The executor sets it as it starts.
	Discard func(id messages.AttemptID, stderr bool, bytes int64)
}
