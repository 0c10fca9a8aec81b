package client

import (
	"errors"
	"sync"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

// pythonBlobs follows a job's large values from their upload until they are freed.
type pythonBlobs struct {
	mu sync.Mutex
	// uploads has those that have not been freed, and those that were freed before they were uploaded.
	uploads map[string]*pythonUpload
	// unfreed gathers what to free while freeing says that a call to the driver is under way.
	unfreed messages.FreeRequest
	freeing bool
}

type pythonUpload struct {
	name string
	// err is set before done is closed.
	err  error
	done chan struct{}
	// These are guarded by pythonBlobs.mu.
	ended, unwanted bool
}

// upload finds or makes the entry for a name. The caller holds mu.
func (b *pythonBlobs) upload(name string) *pythonUpload {
	if b.uploads == nil {
		b.uploads = map[string]*pythonUpload{}
	}
	if b.uploads[name] == nil {
		b.uploads[name] = &pythonUpload{name: name, done: make(chan struct{})}
	}
	return b.uploads[name]
}

func (j *pythonJob) beginUpload(name string) *pythonUpload {
	j.hadBlobs.Store(true)
	j.blobs.mu.Lock()
	defer j.blobs.mu.Unlock()
	return j.blobs.upload(name)
}

// uploadOf is nil for a blob that is a result.
func (j *pythonJob) uploadOf(name string) *pythonUpload {
	j.blobs.mu.Lock()
	defer j.blobs.mu.Unlock()
	return j.blobs.uploads[name]
}

func (j *pythonJob) endUpload(u *pythonUpload, err error) {
	j.blobs.mu.Lock()
	u.err, u.ended = err, true
	unwanted := u.unwanted
	j.blobs.mu.Unlock()
	if close(u.done); unwanted {
		j.free(pythonBlob{Blob: u.name}, false)
	}
}

// awaitUpload holds the calls that follow back, since they may take the value.
func (j *pythonJob) awaitUpload(u *pythonUpload) {
	if <-u.done; u.err != nil {
		j.failed[u.name] = u.err
	}
}

// download reads a whole blob, after its upload if that is not nil.
func (j *pythonJob) download(data *messages.Data, upload *pythonUpload) ([]byte, error) {
	if upload != nil {
		if <-upload.done; upload.err != nil {
			return nil, upload.err
		}
	}
	return Output{job: j.job, data: data}.Bytes(j.bridge.ctx)
}

// free gives up a result, or a value that the program has sent.
func (j *pythonJob) free(blob pythonBlob, isResult bool) {
	b := &j.blobs
	b.mu.Lock()
	defer b.mu.Unlock()
	if isResult {
		b.unfreed.Output += blob.Size
	} else if u := b.upload(blob.Blob); !u.ended {
		u.unwanted = true
		return
	} else if delete(b.uploads, blob.Blob); u.err != nil {
		return
	}
	if b.unfreed.Blobs = append(b.unfreed.Blobs, blob.Blob); !b.freeing {
		b.freeing = true
		j.bridge.chores.Go(j.sendFrees)
	}
}

// maxFrees keeps a request within a frame.
const maxFrees = 2048

func (j *pythonJob) sendFrees() {
	for b := &j.blobs; ; {
		b.mu.Lock()
		request, count := b.unfreed, min(len(b.unfreed.Blobs), maxFrees)
		request.Job, request.Blobs, b.unfreed, b.freeing = j.job.ref, request.Blobs[:count], messages.FreeRequest{Blobs: request.Blobs[count:]}, count > 0
		b.mu.Unlock()
		if count == 0 {
			return
		}
		// What cannot be freed goes with its job.
		c := j.bridge.client
		_ = c.persist(c.closing, func(func()) error {
			_, err := ask(c.closing, c, api.Free, &request)
			return err
		})
	}
}

// fetch sends a large result in pieces. Each says how large the whole is, and an empty one starts it anew.
func (j *pythonJob) fetch(request int, call uint64, data messages.Data) error {
	b := j.bridge
	b.fetching <- struct{}{}
	defer func() { <-b.fetching }()
	send := func() error {
		pieces := b.events.stream(pyPiece, map[string]any{"id": request, "size": data.Len()})
		_, _ = pieces.Write(nil)
		return Output{job: j.job, data: &data}.CopyTo(b.ctx, pieces)
	}
	err := send()
	if !errors.Is(err, ErrNotFound) || b.client.IsLocal() {
		return err
	}
	// A power loss may have taken the result after it was announced. The call then runs again, and makes another blob.
	found := false
	_, _ = j.job.readResults(b.ctx, ResultOptions{Task: call}, func(m *messages.TaskResult, _ *resultReader) bool {
		if found = m.Outcome.Cause == messages.Succeeded && m.Outcome.Value != nil; found {
			data = *m.Outcome.Value
		}
		return false
	})
	if !found {
		return err
	}
	return send()
}
