package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/umask"
	"github.com/muster/muster/messages"
)

// The program goes on in a new job when one has this much in its log, which a local run keeps in memory.
const ampleLogBytes, ampleLocalBytes = 256 << 20, 32 << 20

// pythonOpening is the head of pyOpen.
type pythonOpening struct {
	Job     int
	Options string
	Python  messages.Python
	// Follows is the job that this one takes over from, or 0.
	Follows int
}

// pythonJob is one job of a Python program. A call's number is its task's.
type pythonJob struct {
	bridge *pythonBridge
	number int
	// job is set before opened is closed, unless the job could not be made.
	job    *Job
	opened chan struct{}
	// ample is how large it may grow and stay well within the driver's caps. It is set with job.
	ample uint64
	// ctx ends, with the cause, once the job takes no more calls and gives no more results.
	ctx  context.Context
	stop context.CancelCauseFunc
	// seal ends its input.
	seal  func()
	input context.Context
	// failed has why uploads have failed, by name. Only the goroutine that takes steps uses it.
	failed map[string]error
	blobs  pythonBlobs
	// hadBlobs is set with its first large value.
	hadBlobs atomic.Bool
	// replaced ends once the job that takes over has been opened, which may name this one.
	replaced context.Context
	replace  func()
	// removed is closed once the program has let go of it.
	removed chan struct{}
}

func newPythonJob(b *pythonBridge, number int) *pythonJob {
	j := &pythonJob{bridge: b, number: number, opened: make(chan struct{}), removed: make(chan struct{}), failed: map[string]error{}}
	j.ctx, j.stop = context.WithCancelCause(b.ctx)
	j.input, j.seal = context.WithCancel(context.Background())
	j.replaced, j.replace = context.WithCancel(context.Background())
	return j
}

var errNoMoreCalls = errors.New("the job has ended")

// open returns once the job exists, or the program has been told why it does not.
func (j *pythonJob) open(head *pythonOpening, setup []byte) {
	defer close(j.opened)
	if head.Follows != 0 {
		defer j.bridge.job(head.Follows).replace()
	}
	spec, err := j.spec(head, setup)
	var tie *attachment
	if err == nil {
		tie, err = j.bridge.client.attach(j.bridge.ctx, spec.Key)
	}
	if err != nil {
		j.close(nil, err)
		return
	}
	c, detached := j.bridge.client, head.Python.Detached
	j.job, err = c.submit(tie.submitting, spec, submitOptions{attached: !c.IsLocal() && !detached, keyed: detached}, j.holdInputOpen)
	close(tie.started)
	if data := spec.Work.Python.Setup; err == nil && data != nil && data.Blob != "" {
		err = j.job.submission.upload(j.ctx, data, bytes.NewReader(setup))
	}
	if err != nil {
		c.detach(tie)
		j.job = nil
		j.close(nil, err)
		return
	}
	ample := min(j.job.submission.ampleBytes, ampleLogBytes)
	if c.IsLocal() {
		ample = ampleLocalBytes
	}
	j.ample = ample
	j.bridge.events.send(pyOpened, map[string]any{"job": j.number, "ample": ample, "ampleHeld": max(j.job.submission.ampleBytes, ample)}, nil)
	if detached {
		j.bridge.chores.Go(func() { j.leaveRunning(tie) })
	} else if !c.IsLocal() {
		j.bridge.chores.Go(func() { j.tidyUp(tie) })
	}
	go func() {
		end, err := j.follow(true)
		if j.close(end, err); end != nil {
			// A submission that is cut off would fail all later calls about its job.
			j.seal()
			_ = j.job.Accepted(j.bridge.ctx)
			tie.release()
		}
		if !detached {
			c.detach(tie)
		}
	}()
}

func (j *pythonJob) spec(head *pythonOpening, setup []byte) (jobSpec, error) {
	c, python := j.bridge.client, head.Python
	options, err := parsePythonOptions(head.Options)
	if err != nil {
		return jobSpec{}, err
	}
	if python.IdleTimeout = options.idleTimeout; !c.IsLocal() {
		python.Umask = &messages.Umask{User: userName(), Bits: umask.Current()}
	}
	if len(setup) > messages.InlineBytes {
		python.Setup = new(blobOf(setup))
	} else if len(setup) > 0 {
		python.Setup = &messages.Data{Inline: setup}
	}
	earlier, err := j.predecessor(head.Follows)
	if err != nil {
		return jobSpec{}, err
	}
	if o := &options.job; earlier != nil {
		o.After, o.AlsoAfter, o.AfterAny = "", nil, nil // their names may mean other jobs by now
	}
	spec, err := options.job.spec(j.ctx, c, messages.Work{Python: &python})
	if spec.Graph = messages.GrowingGraph; err == nil && earlier != nil {
		earlier.bequeath(spec.JobSpec)
	}
	return spec, err
}

// holdInputOpen is the job's producer. Calls go straight into the submission's buffer.
func (j *pythonJob) holdInputOpen(ctx context.Context, _ *submission, _ func(*messages.TaskInput) error) error {
	select {
	case <-j.input.Done():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// leaveRunning lets a detached job outlast the program, with the calls that it has had by then.
func (j *pythonJob) leaveRunning(tie *attachment) {
	defer tie.release()
	<-j.ctx.Done()
	j.seal()
	patience, cancel := context.WithTimeout(context.Background(), cancelPatience/2)
	defer cancel()
	_ = j.job.Accepted(patience) // a program that ends in good order has waited for this already
}

// tidyUp waits until the program has gone. It then deletes what only that could read, unless the job has been removed.
func (j *pythonJob) tidyUp(tie *attachment) {
	select {
	case <-j.removed:
		return
	case <-j.bridge.ctx.Done():
	}
	if tie.cancel(); tie.uncancelled {
		j.bridge.client.log.Warn().Msgf("the driver cannot be reached, so job %d may go on; stop it with `muster cancel %[1]d`", j.job.ID())
	} else if j.replaced.Err() != nil {
		j.bridge.remove(j.number)
	} else if j.hadBlobs.Load() || context.Cause(j.ctx) != errNoMoreCalls { //nolint:errorlint // it is never wrapped
		c := j.bridge.client
		_, _ = ask(c.closing, c, api.Free, &messages.FreeRequest{Job: j.job.ref, All: true}) // otherwise they expire with the job
	}
}

// add sends the next call. If the job has ended, pyClosed tells the program.
func (j *pythonJob) add(input *messages.TaskInput) {
	if j.ctx.Err() != nil {
		return
	}
	if len(j.failed) > 0 {
		for _, data := range append([]messages.Data{*input.Data}, input.Parts...) {
			if err := j.failed[data.Blob]; err != nil {
				input.Failure = "cannot send a value that it takes: " + err.Error()
			}
		}
	}
	if size := input.Size(); size > maxInputBytes {
		input = &messages.TaskInput{Failure: fmt.Sprintf("it takes too many futures: naming them needs %d bytes, and the limit is %d", size, maxInputBytes)}
	}
	_ = j.job.submission.input.add(j.ctx, input) // it fails only with ctx
}

// close tells the program that no more results follow.
func (j *pythonJob) close(end *messages.JobEnd, err error) {
	j.stop(cmp.Or(err, errNoMoreCalls))
	head := map[string]any{"job": j.number}
	if end != nil {
		head["cancelled"], head["reason"] = !end.Broken, end.Reason
	} else if err != nil {
		head["reason"] = err.Error()
	}
	j.bridge.events.send(pyClosed, head, nil)
}

// await returns the job once it exists.
func (j *pythonJob) await(ctx context.Context) (*Job, error) {
	select {
	case <-j.opened:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if j.job == nil {
		return nil, context.Cause(j.ctx)
	}
	return j.job, nil
}

// attach follows a job that another program has submitted, and returns how many calls it has.
func (j *pythonJob) attach(idOrName string) (calls uint64, err error) {
	job, err := j.bridge.client.NewestJob(j.ctx, idOrName)
	if err != nil {
		return 0, err
	}
	spec, err := ask(j.ctx, job.client, api.Spec, &job.ref)
	if err != nil {
		return 0, err
	} else if python := spec.Work.Python; python == nil {
		return 0, fmt.Errorf("job %d does not run Python calls; `muster logs %[1]d` prints its output", job.ID())
	} else if !python.Detached {
		return 0, fmt.Errorf("job %d was not detached, so its results went to its caller alone; use Executor(detach=True)", job.ID())
	}
	status, err := job.Status(j.ctx)
	j.job = job
	close(j.opened)
	return status.Tasks, err
}

// cancel cancels calls, and returns how many. Unless running is set, it spares those that an executor has.
func (j *pythonJob) cancel(calls []messages.TaskRange, running bool) (count uint64, err error) {
	job, err := j.await(j.ctx)
	if err != nil {
		return 0, err
	}
	request := job.newChange(messages.ChangeCancelTasks, false)
	request.Change.Tasks, request.Unstarted = calls, !running
	// The calls themselves may still be on their way to the driver.
	err = arrivalPauses.While(j.ctx, func(err error) bool { return errors.Is(err, ErrNotFound) }, func() error {
		return job.persist(j.ctx, func(ctx context.Context, _ func()) error {
			reply, err := value(ask(ctx, job.client, api.Change, request))
			count = reply.Tasks
			return err
		})
	})
	if err != nil || count == 0 {
		return 0, err
	}
	var named uint64
	for _, r := range calls {
		named += r.Last - r.First + 1
	}
	if count == named {
		j.reportCancelled(calls)
		return count, nil
	}
	return count, job.persist(j.ctx, func(ctx context.Context, _ func()) error { return j.lookForCancelled(ctx) })
}

// lookForCancelled reports all the calls that have been cancelled, by anyone. They get no result.
func (j *pythonJob) lookForCancelled(ctx context.Context) error {
	reply, err := ask(ctx, j.job.client, api.Cancelled, &j.job.ref)
	if err != nil {
		return err
	}
	calls, err := messages.UnpackRanges(nil, reply.Tasks, 1<<32)
	j.reportCancelled(calls)
	return err
}

func (j *pythonJob) reportCancelled(calls []messages.TaskRange) {
	if len(calls) == 0 {
		return
	}
	pairs := make([][2]uint64, len(calls))
	for i, r := range calls {
		pairs[i] = [2]uint64{r.First, r.Last}
	}
	j.bridge.events.send(pyCancelled, map[string]any{"job": j.number, "calls": pairs}, nil)
}

// finishChores gives the last frees, and the seals of detached jobs, a moment to reach the driver.
func (b *pythonBridge) finishChores() {
	done := make(chan struct{})
	go func() {
		b.chores.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(cancelPatience + cancelPatience/4): // a cancellation that fails is still reported
	}
}
