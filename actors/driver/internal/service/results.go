package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

type resultsStream = rpc.ServerStream[messages.ResultsRequest, messages.ResultsReply]

type readBatch struct {
	store.Batch
	err error
}

// results answers each request with one reply, so a batch stays valid until its client asks for the next.
func (s *Service) results(ctx context.Context, stream resultsStream, request *messages.ResultsRequest, job *store.Job) error {
	reader := job.Results(request.Ordered, request.Cursor)
	defer reader.Close()
	reader.Failures = request.FailedOnly
	next := func() (*messages.ResultsReply, bool, error) {
		batch, err := reader.Next(ctx, request.Follow)
		return selectResults(request, readBatch{batch, err})
	}
	if request.Live {
		follower := s.follow(ctx, job, reader, request)
		defer follower.close()
		next = follower.next
	}
	var batching replyBatching
	paces := job.Spec().Graph != messages.GrowingGraph // only its submitter knows which result it waits for
	for {
		reply, done, err := next()
		if err == nil && done && request.Stopped && len(reply.Results) == 0 {
			reply.Results, err = stoppedAttempt(job, request)
		}
		if err != nil {
			return coded(err)
		}
		if err := stream.Send(reply); err != nil {
			return err
		}
		if _, err := stream.Recv(); err != nil || done {
			return err
		}
		if paces {
			batching.gather(reply)
		}
	}
}

// stoppedAttempt returns the attempt that a cancellation or a halt has stopped, if the request is
// for one task and that has no result.
func stoppedAttempt(job *store.Job, request *messages.ResultsRequest) ([]messages.TaskResult, error) {
	summary := job.Summary()
	if summary.End == nil && summary.Cancelled == 0 || request.FailedOnly || request.Until == 0 || request.Until > summary.Tasks {
		return nil, nil
	}
	found, err := job.Task(task.Number(request.Until).Index())
	if errors.Is(err, store.ErrNoTask) { // a local run has let go of it
		return nil, nil
	} else if err != nil || found.Result != nil || summary.End == nil && found.State != store.Cancelled || len(found.Attempts) == 0 {
		return nil, err
	}
	last := found.Attempts[len(found.Attempts)-1:]
	if last[0].Input = found.Input; last[0].Outcome.Cause.Counts() {
		return nil, nil
	}
	return last, nil
}

const (
	gatherTime = 20 * time.Millisecond
	// A reply is worth its round trip once it has this many results or bytes.
	worthyResults, worthyBytes = 1024, 64 << 10
	// gatherAfter is how many small replies in quick succession it takes to start gathering.
	gatherAfter = 16
)

// replyBatching lets results gather while they trickle in fast, since each reply wakes two processes.
// A small job, and a result that comes alone, never wait.
type replyBatching struct {
	last  time.Time
	small int
}

func (p *replyBatching) gather(reply *messages.ResultsReply) {
	bytes := uint64(0)
	for i := 0; i < len(reply.Results) && i < worthyResults; i++ {
		bytes += reply.Results[i].Outcome.Stdout.Len() + reply.Results[i].Outcome.Stderr.Len()
	}
	if p.small++; len(reply.Live) > 0 || len(reply.Results) >= worthyResults || bytes >= worthyBytes || time.Since(p.last) > gatherTime {
		p.small = 0
	}
	if p.small >= gatherAfter {
		time.Sleep(gatherTime)
	}
	p.last = time.Now()
}

func selectResults(request *messages.ResultsRequest, batch readBatch) (reply *messages.ResultsReply, done bool, err error) {
	done = batch.Done || request.Until != 0 && batch.Cursor >= request.Until
	if request.FailedOnly || request.Until != 0 {
		batch.Results = slices.DeleteFunc(slices.Clone(batch.Results), func(r messages.TaskResult) bool {
			return request.FailedOnly && r.Outcome.Cause == messages.Succeeded || request.Until != 0 && r.Index >= request.Until
		})
	}
	return &messages.ResultsReply{Results: batch.Results, Cursor: batch.Cursor, End: batch.End}, done, batch.err
}
