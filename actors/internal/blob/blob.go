// Package blob moves bulk data to and from the driver. Small blobs travel together and large ones side by
// side, so that a slow link costs few round trips, and a transfer that breaks off goes on where it was.
package blob

import (
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

const (
	// ChunkBytes is the size of the pieces in which blobs travel. A blob of one piece counts as small.
	ChunkBytes = 256 << 10
	// SmallestChunk is what the pieces shrink to on a link that keeps breaking, where each break loses one.
	SmallestChunk = 8 << 10

	// BatchBytes and BatchBlobs bound the small blobs that travel together.
	BatchBytes, BatchBlobs = 512 << 10, 256
	// sideBySide is how many blobs of a batch travel at once if they have to go one by one.
	sideBySide = 8
)

// Remote is the blobs of one job on its driver. It is safe for concurrent use if its functions are.
type Remote struct {
	Conn rpc.Conn
	Job  messages.JobRef
	// Log is told of transfers that keep failing, as often as Warnings allows.
	Log      *zerolog.Logger
	Warnings *Throttle
	// Waiting, if set, is called each time that the driver cannot take an upload yet, as when it has no room.
	Waiting func(reason error)
	// MayReturn, if set, reports whether a job that the driver does not know may yet be submitted to it again.
	MayReturn func() bool
	// TasksSent, if set, is as in a BlobChunk.
	TasksSent func() uint64
}

// batchRoom counts what a batch holds.
type batchRoom struct{ blobs, bytes int64 }

// take reports whether a small blob fits, and if so counts it.
func (b *batchRoom) take(size int64) bool {
	if b.blobs == BatchBlobs || b.bytes+size > BatchBytes {
		return false
	}
	b.blobs, b.bytes = b.blobs+1, b.bytes+size
	return true
}
