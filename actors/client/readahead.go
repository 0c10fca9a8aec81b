package client

import (
	"context"
	"sync"

	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/messages"
)

const (
	// largestAhead is the size from which an output is only streamed, since a round trip adds little to its time.
	largestAhead = 4 << 20
	// The window, in bytes, grows fourfold with each batch that is read. So a reader who soon stops has
	// fetched little, and on a thin link the first outputs do not wait for many others.
	firstAhead, mostAhead = 2 * blob.BatchBytes, 32 * blob.BatchBytes
)

// readahead spares a reader the round trip for each output. It has the blobs of one kind, such as stdout, that
// one reply of the driver names. It fetches nothing until one is read, and then also those that follow it.
// A nil readahead has nothing.
type readahead struct {
	job *Job
	// ctx ends when the reader has gone on to the next reply.
	ctx   context.Context
	parts []blob.Part

	mu      sync.Mutex
	batches []*aheadBatch
	places  map[string]aheadPlace
	// The batches from first up to next have been started, and not dropped.
	first, next int
	window      int64
	// ends serves Output.Tail.
	ends *readahead
}

type aheadPlace struct{ batch, part int }

type aheadBatch struct {
	parts []blob.Part
	// done is closed once contents is set, which stays nil after a failure.
	done     chan struct{}
	contents [][]byte
}

// weight is the batch's share of the window.
func (b *aheadBatch) weight() int64 { return max(b.parts[0].Size(), blob.BatchBytes) }

// replyAhead has the readaheads of one reply. The zero value has none.
type replyAhead struct {
	stdout, stderr, files, arguments *readahead

	ctx    context.Context
	cancel context.CancelFunc
}

// add lists a blob, from an offset on, in one of the reply's readaheads.
func (a *replyAhead) add(ctx context.Context, job *Job, to **readahead, data *messages.Data, offset uint64) {
	if data == nil || data.Blob == "" || offset >= data.BlobSize || job.client.IsLocal() {
		return
	}
	if a.ctx == nil {
		a.ctx, a.cancel = job.client.bound(ctx)
	}
	if *to == nil {
		*to = &readahead{job: job, ctx: a.ctx}
	}
	(*to).parts = append((*to).parts, blob.Part{Name: data.Blob, Offset: offset, Length: data.BlobSize})
}

// close frees what has been fetched. Outputs that are read later come one by one.
func (a *replyAhead) close() {
	if a.ctx != nil {
		a.cancel()
		for _, r := range []*readahead{a.stdout, a.stderr, a.files, a.arguments} {
			r.drop()
		}
	}
	*a = replyAhead{}
}

func (r *readahead) drop() {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.parts, r.batches, r.places = nil, nil, nil
		r.ends.drop()
	}
}

// tails returns a readahead of what Output.Tail looks at first.
func (r *readahead) tails() *readahead {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ends == nil {
		r.ends = &readahead{job: r.job, ctx: r.ctx}
		for _, part := range r.parts {
			part.Offset = part.Length - min(part.Length, firstWindow+1)
			r.ends.parts = append(r.ends.parts, part)
		}
	}
	return r.ends
}

// read returns a blob from an offset on. If it reports false, the caller downloads it, and so learns of any error.
func (r *readahead) read(ctx context.Context, name string, offset uint64) ([]byte, bool) {
	if r == nil {
		return nil, false
	}
	batch, i := r.advanceTo(name, offset)
	if batch == nil {
		return nil, false
	}
	select {
	case <-batch.done:
	case <-ctx.Done():
		return nil, false
	}
	if part := batch.parts[i]; batch.contents != nil && int64(len(batch.contents[i])) == part.Size() {
		return batch.contents[i][offset-part.Offset:], true
	}
	return nil, false
}

// advanceTo drops the batches before a blob's and fills the window from there. It returns nil if it cannot serve the read.
func (r *readahead) advanceTo(name string, offset uint64) (batch *aheadBatch, part int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.places == nil {
		r.plan()
	}
	place, listed := r.places[name]
	if !listed || place.batch < r.first || offset < r.batches[place.batch].parts[place.part].Offset {
		return nil, 0
	}
	if place.batch > r.first {
		clear(r.batches[r.first:place.batch])
		r.first, r.next, r.window = place.batch, max(r.next, place.batch), min(4*r.window, mostAhead)
	}
	room := r.window
	for i := r.first; i < len(r.batches) && room > 0; i++ {
		if room -= r.batches[i].weight(); i == r.next {
			r.next++
			go r.fetch(r.batches[i])
		}
	}
	return r.batches[place.batch], place.part
}

func (r *readahead) plan() {
	var parts []blob.Part
	for _, part := range r.parts {
		if part.Size() <= largestAhead {
			parts = append(parts, part)
		}
	}
	r.places, r.window = map[string]aheadPlace{}, firstAhead
	for together := range blob.Batches(parts) {
		for i := range together {
			r.places[together[i].Name] = aheadPlace{len(r.batches), i}
		}
		r.batches = append(r.batches, &aheadBatch{parts: together, done: make(chan struct{})})
	}
}

func (r *readahead) fetch(batch *aheadBatch) {
	defer close(batch.done)
	if contents, err := r.job.blobs().Fetch(r.ctx, batch.parts); err == nil {
		batch.contents = contents
	}
}
