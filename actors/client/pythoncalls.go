package client

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/actors/internal/frame"
	"github.com/muster/muster/messages"
)

const (
	// Uploads overlap, since each waits for the driver's disk. They hold this much memory, or one value.
	uploadingBytes, maxUploads = 256 << 20, 32
	// waitingSteps bounds the calls that wait behind an upload.
	waitingSteps = 1024
)

// pythonBlob names a large value.
type pythonBlob struct {
	Blob string `json:"blob"`
	Size uint64 `json:"size"`
}

func (b pythonBlob) data() messages.Data { return messages.Data{Blob: b.Blob, BlobSize: b.Size} }

// callReader turns frames into steps, which another goroutine takes in order.
type callReader struct {
	bridge    *pythonBridge
	steps     chan func()
	uploading *semaphore.Weighted
	options   optionsCache
	// using is what the last pyUse has set for the calls that follow it.
	using *pythonCallee
}

type pythonCallee struct {
	job *pythonJob
	// input has all but the argument.
	input messages.TaskInput
}

func (b *pythonBridge) takeCalls(calls *frame.Reader) error {
	r := &callReader{bridge: b, steps: make(chan func(), waitingSteps), uploading: semaphore.NewWeighted(uploadingBytes)}
	defer close(r.steps)
	go func() {
		for step := range r.steps {
			step()
		}
	}()
	for {
		f, err := calls.Next()
		if err == nil {
			err = r.take(f)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil // the end of the requests follows
		} else if err != nil {
			return err
		}
	}
}

func (r *callReader) take(f *frame.Frame) error {
	switch {
	case f.Kind == pyCall && r.using != nil:
		return r.call(f)
	case f.Kind == pyUse:
		return r.use(f)
	case f.Kind == pyBlob:
		return r.blob(f)
	case f.Kind == pyOpen:
		return r.open(f)
	case f.Kind == pySeal:
		var head struct{ Job int }
		err := f.Decode(&head)
		r.steps <- r.bridge.job(head.Job).seal
		return err
	}
	return fmt.Errorf("a frame of kind %q is out of place", f.Kind)
}

func (r *callReader) open(f *frame.Frame) error {
	var head pythonOpening
	if err := f.Decode(&head); err != nil {
		return err
	}
	setup, err := f.Bytes(nil, math.MaxInt)
	if err == nil {
		r.bridge.job(head.Job).open(&head, setup)
	}
	return err
}

// use has the function as its body, unless that is a blob.
func (r *callReader) use(f *frame.Frame) error {
	var head struct {
		Job           int
		Name, Options string
		Function      pythonBlob
	}
	if err := f.Decode(&head); err != nil {
		return err
	}
	options, err := r.options.parse(head.Options)
	if err != nil {
		return err
	}
	function, stage := head.Function.data(), options.stage
	if function.Inline, err = f.Bytes(nil, messages.InlineBytes); err != nil {
		return err
	}
	stage.Name = head.Name
	node := &messages.Node{Estimate: options.estimate}
	node.Stage, err = stage.Marshal()
	r.using = &pythonCallee{r.bridge.job(head.Job), messages.TaskInput{Prefer: options.hosts, Node: node, Parts: []messages.Data{function}}}
	return err
}

// call has the argument as its body, unless that is a blob.
func (r *callReader) call(f *frame.Frame) (err error) {
	job, input, argument := r.using.job, r.using.input, new(messages.Data)
	if len(f.Head) > 0 {
		var head struct {
			After    []uint64
			Shared   []pythonBlob
			Argument pythonBlob
		}
		if err := f.Decode(&head); err != nil {
			return err
		}
		*argument, input.Parts, input.Node = head.Argument.data(), input.Parts[:1:1], new(*input.Node)
		for _, shared := range head.Shared {
			input.Parts = append(input.Parts, shared.data())
		}
		var parents []messages.TaskRange
		for _, number := range head.After {
			parents = appendTask(parents, number)
		}
		input.Node.After = messages.PackRanges(parents)
	}
	if argument.Inline, err = f.Bytes(nil, messages.InlineBytes); err == nil {
		input.Data = argument
		r.steps <- func() { job.add(&input) }
	}
	return err
}

// blob uploads its body, or else a copy of the blob of that name which another job has.
func (r *callReader) blob(f *frame.Frame) error {
	var head struct {
		pythonBlob
		Job, From int
	}
	if err := f.Decode(&head); err != nil {
		return err
	}
	job, data := r.bridge.job(head.Job), head.data()
	weight := job.uploadWeight(head.Size)
	if err := r.uploading.Acquire(r.bridge.ctx, weight); err != nil {
		return err
	}
	content, err := f.Bytes(nil, math.MaxInt)
	if err != nil {
		return err
	}
	var source *pythonUpload
	if head.From != 0 {
		source = r.bridge.job(head.From).uploadOf(head.Blob)
	}
	upload := job.beginUpload(head.Blob)
	send := func() {
		var err error
		if head.From != 0 {
			content, err = r.bridge.job(head.From).download(&data, source)
		}
		if err = cmp.Or(err, job.ctx.Err()); err == nil {
			err = job.job.submission.upload(job.ctx, &data, bytes.NewReader(content))
		}
		job.endUpload(upload, err)
	}
	if r.bridge.client.IsLocal() { // it waits for no disk, and its room may hold only one value
		r.steps <- send
	} else {
		go send()
	}
	r.steps <- func() {
		job.awaitUpload(upload)
		r.uploading.Release(weight)
	}
	return nil
}

// uploadWeight is a value's share of uploadingBytes. Calls are added in order, so the values that overtake one must leave
// room for it on the driver, or no call would run and make more.
func (j *pythonJob) uploadWeight(size uint64) int64 {
	share := float64(size) / float64(min(cmp.Or(j.ample, uploadingBytes), uploadingBytes))
	return int64(min(max(share, 1.0/maxUploads), 1) * uploadingBytes)
}
