package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// Graph is one job of function calls that may take each other's results. [Func.Call] and
// [Func.CallOn] add to it while it runs. It is safe for concurrent use.
type Graph struct {
	// A graph has futures if it comes from NewGraph, and otherwise is that of a running function.
	futures   *graphJob
	expansion *expansion
	// local and scope are as in call.Graph.
	local *call.Registry
	scope string

	staging sync.Mutex
	stages  map[*variant]*stage
}

// graphLabel stands in listings for the function of a graph's job, whose tasks name their own.
const graphLabel = "graph"

var errGraphClosed = rpc.Errorf(ErrClosed, "the graph is closed")

// NewGraph starts a graph with no calls. Its options are those of the job; what a Func sets with
// With goes before them. The end of ctx cancels the graph, and so does closing it or the client.
func NewGraph(ctx context.Context, c *Client, options JobOptions) (*Graph, error) {
	if err := cmp.Or(context.Cause(ctx), c.require(api.FeaturePipelines, "graphs of futures")); err != nil {
		return nil, err
	}
	if options.Key != "" || options.Gang {
		return nil, errors.New("a graph grows while it runs, so it can have no Key and cannot be a Gang")
	}
	g := &Graph{local: c.functions, stages: map[*variant]*stage{}}
	if c.IsLocal() {
		g.scope = rand.Text()
	}
	spec, err := options.spec(ctx, c, messages.Work{Function: &messages.Function{Name: graphLabel, Version: g.scope}})
	if err != nil {
		return nil, err
	}
	spec.Graph = messages.GrowingGraph
	if g.futures, err = startGraph(ctx, c, spec); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return g, nil
}

// Job is the graph's job, for its id, its status and the like. It is nil inside a function.
func (g *Graph) Job() *Job {
	if g.futures == nil {
		return nil
	}
	return g.futures.job
}

// Wait waits until every call has ended, and returns the error of the first that failed or could
// not be made. More calls may follow.
func (g *Graph) Wait(ctx context.Context) error {
	if g.futures == nil {
		return errWaitInFunction
	}
	return g.futures.wait(ctx)
}

// Close ends the job, and cancels it if a call has not ended. From then on the graph's futures give
// an error that matches ErrClosed. Inside a function it does nothing.
func (g *Graph) Close() {
	if g.futures != nil {
		g.futures.close()
	}
}

func (g *Graph) add(c graphCall) *term {
	t := &term{graph: g}
	var err error
	if g.futures != nil {
		err = g.futures.add(&c, t)
	} else {
		t.number, err = g.expansion.add(c)
	}
	if err != nil {
		return g.refuse(err)
	}
	return t
}

// refuse returns the term of a call that could not be made.
func (g *Graph) refuse(err error) *term {
	t := &term{err: err}
	if g != nil && g.futures != nil {
		g.futures.noteRefusal(t)
	}
	return t
}

// graphJob is the job of a graph from NewGraph.
type graphJob struct {
	job *Job
	// ctx ends, with the cause, once the graph takes no more calls and gets no more results.
	ctx  context.Context
	stop context.CancelCauseFunc
	// seal ends the job's input. finished is closed once the job has ended or been cancelled.
	seal     func()
	finished chan struct{}
	closing  sync.Once
	// watch is nil for a local job.
	watch *graphWatch
	// uploaded has the blobs of the broadcast values that the job has. Graph.staging guards it.
	uploaded map[string]bool

	// adding keeps calls in the order of their numbers. It is held while the driver is behind.
	adding sync.Mutex
	calls  uint64

	graphResults
}

func startGraph(ctx context.Context, c *Client, spec jobSpec) (*graphJob, error) {
	tie, err := c.attach(ctx, spec.Key)
	if err != nil {
		return nil, err
	}
	sealed, seal := context.WithCancel(context.Background())
	j := &graphJob{seal: seal, finished: make(chan struct{}), uploaded: map[string]bool{}, graphResults: newGraphResults(c)}
	j.ctx, j.stop = context.WithCancelCause(ctx)
	stopCancelling := context.AfterFunc(j.ctx, tie.cancel)
	// Calls go straight into the submission's buffer, so its producer only holds the input open.
	j.job, err = c.submit(tie.submitting, spec, submitOptions{attached: !c.IsLocal()}, func(ctx context.Context, _ *submission, _ func(*messages.TaskInput) error) error {
		select {
		case <-sealed.Done():
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	close(tie.started)
	finish := func(cause error) {
		stopCancelling()
		j.stop(cause)
		c.detach(tie)
		if c.IsLocal() {
			c.functions.RemoveScope(spec.Work.Function.Version)
		}
		close(j.finished)
	}
	if err != nil {
		if tie.submitting.Err() == nil {
			tie.release()
		}
		finish(err)
		return nil, err
	}
	if !c.IsLocal() {
		j.watch = &graphWatch{job: j.job, results: &j.graphResults}
		go watchGraph(j.ctx, j.job, j.watch.endCancelled)
	}
	go func() {
		end, err := j.follow()
		if end != nil {
			tie.release()
			err = fmt.Errorf("%w: %s", ErrIncomplete, cmp.Or(end.Reason, "it takes no more calls"))
		}
		finish(c.explain(err))
	}()
	return j, nil
}

// refusal says why the graph takes no more calls, or is nil.
func (j *graphJob) refusal() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return errGraphClosed
	}
	return context.Cause(j.ctx)
}

// introduce readies the job for the calls of a new stage.
func (j *graphJob) introduce(function *messages.Function, s *stage) error {
	for name, content := range s.broadcasts {
		if !j.uploaded[name] {
			data := &messages.Data{Blob: name, BlobSize: uint64(len(content))}
			if err := j.job.submission.upload(j.ctx, data, bytes.NewReader(content)); err != nil {
				return cmp.Or(j.refusal(), err)
			}
			j.uploaded[name] = true
		}
	}
	s.broadcasts = nil
	if j.watch != nil {
		j.watch.note(j.ctx, function.Label())
	}
	return nil
}

// add numbers a call and sends it. Its result goes to t.
func (j *graphJob) add(c *graphCall, t *term) error {
	data, err := sendData(j.ctx, j.job.submission, c.data)
	if err != nil {
		return cmp.Or(j.refusal(), err)
	}
	node := messages.Node{Stage: c.stage.encoded, Estimate: c.stage.estimate, After: messages.PackRanges(c.parents)}
	j.adding.Lock()
	defer j.adding.Unlock()
	t.number = j.calls + 1
	if err := j.expect(t); err != nil {
		return err
	}
	if err := j.job.submission.input.add(j.ctx, &messages.TaskInput{Number: t.number, Data: data, Prefer: c.prefer, Node: &node}); err != nil {
		j.withdraw(t)
		return err
	}
	j.calls++
	return nil
}

// close lets a job whose calls have all ended come to its own end, so that it is not listed as cancelled.
func (j *graphJob) close() {
	j.closing.Do(func() {
		if idle := j.refuseMore(); idle {
			j.seal()
			select {
			case <-j.finished:
			case <-time.After(cancelPatience):
			}
		}
		j.stop(errGraphClosed)
		<-j.finished
	})
}
