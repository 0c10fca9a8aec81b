package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// Table has a row for each task that a job had when Job.Table was called.
type Table struct {
	// Columns has a name for each argument of the task that has the most. It is empty where the input had no header.
	Columns []string
	// Function says that the job calls a Go function, so that the rows' Input and Output are for Output.JSON.
	Function bool
	// Skips says that its tasks may declare files, so that rows can be Skipped.
	Skips bool
	// Steps says that the job is a graph of commands. Its rows have an ID and a Stage, and the command as their one argument.
	Steps bool

	job   *Job
	tasks uint64
}

// Row is one task, in any state.
type Row struct {
	// Task is its position, from 1.
	Task  uint64
	State string
	Args  []string
	// ID and Stage are those of a Step.
	ID, Stage string
	// Input is a function's argument.
	Input Output

	// The rest is set only with HasResult.
	HasResult bool
	// Skipped says that it has succeeded by being up to date.
	Skipped bool
	// Failure is why the task failed, as in TaskError.Reason, or empty.
	Failure  string
	ExitCode int
	Duration time.Duration
	// PeakMemory is in bytes.
	PeakMemory uint64
	// Output is a command's stdout, or what a function that succeeded has returned.
	Output Output
}

// Table lists the tasks of a job on a cluster. A local job forgets its tasks, so it has no table.
func (j *Job) Table(ctx context.Context) (*Table, error) {
	if j.client.IsLocal() {
		return nil, errors.New("a local job does not keep its tasks, so it has no table; use Results")
	}
	if err := j.client.require(api.FeatureInspect, "`muster results`"); err != nil {
		return nil, err
	}
	reply, err := ask(ctx, j.client, api.Table, &j.ref)
	if err != nil {
		return nil, err
	}
	status, err := j.Status(ctx)
	if err != nil {
		return nil, err
	}
	return &Table{Columns: reply.Columns, Function: reply.Function, Skips: reply.Skips, Steps: status.Graph && !reply.Function, job: j, tasks: reply.Tasks}, nil
}

// Rows reads the rows in order, without waiting for any task. It outlasts a restart of the driver. An error comes last.
func (t *Table) Rows(ctx context.Context) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		var after uint64
		err := t.job.persist(ctx, func(ctx context.Context, reached func()) error {
			stream, err := rpc.Open(ctx, t.job.client.conn, api.Rows)
			if err != nil {
				return err
			}
			defer stream.Close()
			_ = stream.Send(&messages.RowsRequest{Job: t.job.ref, After: after, Last: t.tasks}) // Recv explains a failure
			for {
				reply, err := stream.Recv()
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
				reached()
				if !t.yieldRows(ctx, reply.Rows, yield) {
					return nil
				}
				if len(reply.Rows) > 0 {
					after = reply.Rows[len(reply.Rows)-1].Info.Task
				}
			}
		})
		if err != nil {
			yield(Row{}, err)
		}
	}
}

// yieldRows reports whether the loop wants more.
func (t *Table) yieldRows(ctx context.Context, rows []messages.TaskRow, yield func(Row, error) bool) bool {
	var ahead replyAhead
	defer ahead.close()
	for i := range rows {
		if ahead.add(ctx, t.job, &ahead.arguments, rows[i].Argument, 0); rows[i].Outcome != nil {
			ahead.add(ctx, t.job, &ahead.stdout, rows[i].Outcome.Stdout, 0)
		}
	}
	for i := range rows {
		row := t.row(&rows[i])
		if row.Input.ahead, row.Output.ahead = ahead.arguments, ahead.stdout; !yield(row, nil) {
			return false
		}
	}
	return true
}

func (t *Table) row(m *messages.TaskRow) Row {
	row := Row{Task: m.Info.Task, State: m.Info.State, Args: m.Info.Args, ID: m.Info.ID, Stage: m.Info.Stage, Input: Output{job: t.job, data: m.Argument}}
	o := m.Outcome
	if o == nil {
		return row
	}
	row.HasResult, row.ExitCode, row.Duration, row.PeakMemory = true, int(o.ExitCode), o.Duration, o.PeakMemory
	row.Skipped = o.Skipped
	if o.Cause != messages.Succeeded {
		row.Failure = o.Describe()
	}
	if !t.Function || o.Cause == messages.Succeeded {
		row.Output = Output{job: t.job, data: o.Stdout}
	}
	return row
}
