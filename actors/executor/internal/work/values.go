package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// fillArgument puts the results that a task of a graph takes into the template of its argument.
func (j *Job) fillArgument(ctx context.Context, a *Attempt, template []byte, values *messages.Values) (argument []byte, err error) {
	results, err := j.resultsTaken(ctx, a, values)
	if err != nil {
		return nil, err
	}
	contents := make([][]byte, 0, 4) // a constant size stays on the stack
	prefetched := 0
	for i := range results {
		if i == prefetched && results[i].Blob != "" {
			prefetched += j.prefetchFirst(ctx, len(results)-i, func(k int) *messages.Data { return &results[i+k] })
		}
		prefetched = max(prefetched, i+1)
		content, err := j.fetchResult(ctx, &results[i])
		if err != nil {
			return nil, fmt.Errorf("cannot fetch a result that it takes: %w", err)
		}
		contents = append(contents, content)
	}
	return call.Fill(template, contents)
}

// resultsTaken asks the driver for the results that a launch does not bring along.
func (j *Job) resultsTaken(ctx context.Context, a *Attempt, values *messages.Values) ([]messages.Data, error) {
	if len(values.Results) > 0 {
		return values.Results, nil
	}
	request := &messages.ValuesRequest{Job: j.ref(), Tasks: values.Fetch}
	if values.FetchParents {
		request.ParentsOf = a.Ref.Index + 1
	}
	results, err := j.askForValues(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("cannot fetch the results that it takes: %w", err)
	}
	return results, nil
}

// askForValues begins again if the driver restarts.
func (j *Job) askForValues(ctx context.Context, request *messages.ValuesRequest) (results []messages.Data, err error) {
	err = api.Persist(ctx, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := rpc.Open(ctx, j.env.Driver.Conn, api.Values)
		if err != nil {
			return err
		}
		_ = stream.Send(request) // a failure is explained by Recv
		for results = results[:0]; ; {
			batch, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			results = append(results, batch.Results...)
		}
	})
	return results, err
}

// fetchResult reads a large result through the cache, since other tasks may take it too.
func (j *Job) fetchResult(ctx context.Context, data *messages.Data) ([]byte, error) {
	if data.Blob == "" {
		return j.fetch(ctx, data)
	}
	file, err := j.openCached(ctx, data, func(to io.Writer) error {
		return j.blobs().Download(ctx, data.Blob, 0, to)
	})
	if err == nil {
		defer file.Close()
		content := make([]byte, data.BlobSize)
		if _, err := io.ReadFull(file, content); err == nil {
			return content, nil
		}
	}
	return j.fetch(ctx, data)
}

// keepResult spares a dependent on this executor the download. If it fails, that is all that is lost.
func (j *Job) keepResult(ctx context.Context, data *messages.Data, content []byte) {
	file, err := j.openCached(ctx, data, func(to io.Writer) error {
		_, err := to.Write(content)
		return err
	})
	if err == nil {
		_ = file.Close()
	}
}

var errNotCached = errors.New("it is not worth a place in the cache")

// openCached is Cache.Open, except that a result never takes room on the disk that tasks may need.
func (j *Job) openCached(ctx context.Context, data *messages.Data, fetch func(io.Writer) error) (*os.File, error) {
	if j.env.isLocal() || data.BlobSize > j.env.Cache.limit {
		return nil, errNotCached
	}
	return j.env.Cache.Open(ctx, data.Blob, func(to io.Writer) error {
		if free, _ := shortage.Space(os.TempDir()); int64(data.BlobSize) > free/4 || j.ranShort.Load() {
			return errNotCached
		}
		return fetch(to)
	})
}
