package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

const (
	// tasksPerRead is the size of the store's pages, so that each is read once.
	tasksPerRead = 1024
	// rowsReplyBytes is the size at which rows are sent.
	rowsReplyBytes = 256 << 10
	// activityAge is how long one list of running tasks serves, since making it holds up the DriverActor.
	activityAge = time.Second
)

// eachPage visits the tasks with numbers above after and up to last.
func eachPage(ctx context.Context, job *store.Job, after, last uint64, visit func([]store.Task) error) error {
	for after < last {
		tasks, err := job.Tasks(store.Any, task.Index(after), int(min(last-after, tasksPerRead-after%tasksPerRead)))
		if err != nil || len(tasks) == 0 {
			return coded(err)
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := visit(tasks); err != nil {
			return err
		}
		after = uint64(tasks[len(tasks)-1].Index.Number())
	}
	return nil
}

// table looks at every task, because a header comes first and any task may have the most arguments.
func (s *Service) table(ctx context.Context, ref *messages.JobRef) (*messages.TableReply, error) {
	job, err := s.Find(ref)
	if err != nil {
		return nil, err
	}
	work := &job.Spec().Work
	reply := &messages.TableReply{Tasks: job.Summary().Tasks, Function: work.Function != nil, Skips: job.Spec().CanSkip()}
	if work.Command == nil {
		return reply, job.Unreadable()
	}
	reply.Columns = slices.Clone(work.Command.Columns)
	var input messages.TaskInput
	return reply, eachPage(ctx, job, 0, reply.Tasks, func(tasks []store.Task) error {
		for i := range tasks {
			input = messages.TaskInput{Args: input.Args[:0]}
			_ = input.Unmarshal(tasks[i].Input) // a garbled task is listed without arguments
			for len(reply.Columns) < len(input.Args) {
				reply.Columns = append(reply.Columns, "")
			}
		}
		return nil
	})
}

type rowsStream = rpc.ServerStream[messages.RowsRequest, messages.RowsReply]

// rows sends tasks in order, whatever their states.
func (s *Service) rows(ctx context.Context, stream rowsStream, request *messages.RowsRequest, job *store.Job) error {
	now, err := s.activityOf(ctx, job)
	if err != nil {
		return err
	}
	isFunction := job.Spec().Work.Function != nil
	return eachPage(ctx, job, request.After, request.Last, func(tasks []store.Task) error {
		rows, size := make([]messages.TaskRow, 0, len(tasks)), 0
		for i, stored := range tasks {
			row := rowOf(&now, stored, isFunction)
			rows, size = append(rows, row), size+row.Size()
			if size >= rowsReplyBytes || i == len(tasks)-1 {
				if err := stream.Send(&messages.RowsReply{Rows: rows}); err != nil {
					return err
				}
				rows, size = rows[len(rows):], 0
			}
		}
		if time.Since(now.asOf) >= activityAge {
			now, err = s.activityOf(ctx, job)
		}
		return err
	})
}

func rowOf(now *activity, stored store.Task, isFunction bool) messages.TaskRow {
	row := messages.TaskRow{Info: now.describe(stored)}
	if isFunction {
		var input messages.TaskInput
		_ = input.Unmarshal(stored.Input) // a garbled task is listed without its argument
		row.Argument = call.PlainArgument(&input)
	}
	if stored.Result != nil {
		// A task whose redo has failed keeps the output of its earlier success.
		outcome := cmp.Or(stored.Failure, stored.Result).Outcome
		outcome.DropOutput()
		outcome.Stdout = stored.Result.Outcome.Stdout
		row.Outcome = &outcome
	}
	return row
}
