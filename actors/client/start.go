package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

// Start starts a job that calls f for each of inputs, and returns as soon as the job exists. The
// inputs are read on another goroutine, for as long as ctx lasts; once Job.Accepted has returned,
// a job on a cluster needs this program no longer. If ctx ends with input unsent, the job is
// cancelled, unless it has a Key under which to go on. [Values] reads its results.
func Start[In, Out any](ctx context.Context, c *Client, f Func[In, Out], inputs iter.Seq[In]) (*Job, error) {
	plan, err := f.plan(ctx, c)
	if err != nil {
		return nil, err
	}
	return plan.start(ctx, inputs, false)
}

// plan is a job of a function that the driver has not heard of yet.
type plan[In, Out any] struct {
	client *Client
	f      Func[In, Out]
	spec   jobSpec
	// contents are the encoded values of the spec's broadcasts.
	contents [][]byte
	// watch is nil for a local job.
	watch *executorWatch
}

func (f Func[In, Out]) plan(ctx context.Context, c *Client) (*plan[In, Out], error) {
	function := f.id
	if err := f.check(); err != nil {
		return nil, err
	}
	if f.body.expand != nil {
		return nil, fmt.Errorf("%s adds calls, so it runs only in a graph; use NewGraph and Func.Call", function.Label())
	}
	contents, err := encodeBroadcasts(&function, f.broadcasts)
	if err != nil {
		return nil, err
	}
	if err := c.checkKey(ctx, f.options.Key, &function); err != nil {
		return nil, err
	}
	if c.IsLocal() {
		function.Version = rand.Text() // closures that share a name must not stand in for each other
	}
	spec, err := f.options.spec(ctx, c, messages.Work{Function: &function})
	p := &plan[In, Out]{client: c, f: f, spec: spec, contents: contents}
	if err == nil && !c.IsLocal() {
		p.watch = &executorWatch{client: c, function: function.Label()}
		c.checkBuilds(ctx, p.watch.function)
	}
	return p, err
}

func (p *plan[In, Out]) start(ctx context.Context, inputs iter.Seq[In], attached bool) (*Job, error) {
	c, function := p.client, p.spec.Work.Function
	_, handler := p.f.definition()
	o := submitOptions{attached: attached && !c.IsLocal(), keyed: p.f.options.Key != "", watch: p.watch}
	withdraw := c.serveHere(*function, handler)
	job, err := c.submit(ctx, p.spec, o, func(_ context.Context, s *submission, add func(*messages.TaskInput) error) error {
		for i := range p.contents {
			if err := s.outgoing.sendBytes(&function.Broadcasts[i].Data, p.contents[i]); err != nil {
				return err
			}
		}
		p.contents = nil
		return p.f.produce(s, inputs, add)
	})
	withdraw(job)
	return job, err
}

// checkKey refuses a key whose job runs something else, since its results would pass for the function's.
func (c *Client) checkKey(ctx context.Context, key string, function *messages.Function) error {
	if key == "" {
		return nil
	}
	var status JobStatus
	ctx, cancel := c.bound(ctx)
	defer cancel()
	err := c.persist(ctx, func(func()) (err error) {
		status, err = value(ask(ctx, c, api.Job, &messages.JobRef{Key: key}))
		return err
	})
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err != nil:
		return err
	case status.Needs.Function == function.Label() || c.IsLocal() && status.Command == function.Name:
		return nil
	}
	return fmt.Errorf("the key %q belongs to job %d, which does not run %s; choose another key", key, status.ID, function.Label())
}

// serveHere lets the executor in this process, if there is one, run a function until a job has ended.
func (c *Client) serveHere(function messages.Function, handler call.Handler) (until func(*Job)) {
	if !c.IsLocal() {
		return func(*Job) {}
	}
	c.functions.Add(function, handler)
	return func(job *Job) {
		go func() {
			if job != nil {
				_, _ = job.Wait(c.closing) // unless the client is closing, no more tasks follow
			}
			if c.closing.Err() == nil {
				c.functions.Remove(function)
			}
		}()
	}
}

// encodeBroadcasts names the values in function and returns their encodings. Of two values for
// one broadcast the later counts.
func encodeBroadcasts(function *messages.Function, values []BroadcastValue) (contents [][]byte, err error) {
	for _, value := range slices.Backward(values) {
		if value.encode == nil || slices.ContainsFunc(function.Broadcasts, func(f messages.File) bool { return f.Path == value.file }) {
			continue
		}
		content, err := value.encode()
		if err != nil {
			return nil, err
		}
		function.Broadcasts = append(function.Broadcasts, messages.File{Path: value.file, Data: blobOf(content)})
		contents = append(contents, content)
	}
	return contents, nil
}

func (f Func[In, Out]) produce(s *submission, inputs iter.Seq[In], add func(*messages.TaskInput) error) error {
	var task messages.TaskInput
	var in In
	var number uint64
	for in = range inputs {
		number++
		argument, err := f.in.encode(&in)
		if err != nil {
			return fmt.Errorf("input %d cannot be encoded: %w", number, err)
		}
		if task.Data, err = s.outgoing.sendData(argument); err != nil {
			return err
		}
		if f.prefer != nil {
			task.Prefer = f.prefer(in)
		}
		if err := add(&task); err != nil {
			return err
		}
	}
	return nil
}
