package service

import (
	"context"
	"maps"
	"slices"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// maxPageBytes ends a page early whose tasks have long arguments.
const maxPageBytes = 4 << 20

var taskFilters = map[string]store.Filter{
	"": store.Any, messages.StateSucceeded: store.Succeeded, messages.StateFailed: store.Failed,
	messages.StateWaiting: store.NoResult, messages.StateRunning: store.NoResult, messages.StateCancelled: store.Cancelled,
}

func filterOf(state string) (store.Filter, error) {
	filter, known := taskFilters[state]
	if !known {
		return 0, invalid("there is no state %q; use waiting, running, succeeded, failed or cancelled", state)
	}
	return filter, nil
}

// Tasks lists a page of a job's tasks. Only an empty page means that there are no more.
func (s *Service) Tasks(ctx context.Context, request *messages.TasksRequest) (*messages.TasksReply, error) {
	filter, err := filterOf(request.State)
	if err != nil {
		return nil, err
	}
	job, err := s.Find(&request.Job)
	if err != nil {
		return nil, err
	}
	page := taskPage{request: request, end: job.Summary().End, running: map[task.Index]control.RunningTask{}}
	if page.end == nil {
		attempts, err := s.RunningTasks(ctx, job)
		if err != nil {
			return nil, err
		}
		for _, attempt := range attempts {
			page.running[attempt.Index] = attempt
		}
	}
	switch {
	case request.State == messages.StateRunning:
		for _, index := range slices.Sorted(maps.Keys(page.running)) {
			if index >= task.Index(request.After) {
				page.add(store.Task{Index: index, State: store.NoResult, Input: page.running[index].Input})
			}
		}
	case page.end != nil && filter == store.Cancelled: // a job's end cancels all that has no result
		err = page.fill(job, store.Cancelled|store.NoResult)
	case page.end == nil || filter != store.NoResult:
		err = page.fill(job, filter)
	}
	return &messages.TasksReply{Tasks: page.tasks}, coded(err)
}

type taskPage struct {
	request *messages.TasksRequest
	end     *messages.JobEnd
	running map[task.Index]control.RunningTask
	tasks   []messages.TaskInfo
	bytes   int
}

func (p *taskPage) full() bool {
	return len(p.tasks) >= pageSize(p.request.Limit) || p.bytes >= maxPageBytes
}

func (p *taskPage) fill(job *store.Job, filter store.Filter) error {
	for from := task.Index(p.request.After); !p.full(); {
		tasks, err := job.Tasks(filter, from, pageSize(p.request.Limit))
		if err != nil || len(tasks) == 0 {
			return err
		}
		for _, stored := range tasks {
			p.add(stored)
		}
		from = tasks[len(tasks)-1].Index + 1
	}
	return nil
}

func (p *taskPage) add(stored store.Task) {
	if p.full() {
		return
	}
	var input messages.TaskInput
	_ = input.Unmarshal(stored.Input) // a garbled task is listed without arguments
	info := messages.TaskInfo{Task: uint64(stored.Index.Number()), State: messages.StateWaiting, Args: input.Args}
	if node := input.Node; node != nil {
		var stage messages.Stage
		_ = stage.Unmarshal(node.Stage) // likewise
		info.ID, info.Stage = node.ID, stage.Label()
	}
	attempt, running := p.running[stored.Index]
	switch r := stored.Outcome(); {
	case r != nil:
		info.State, info.Attempt, info.Host, info.Executor, info.Seconds = messages.StateSucceeded, r.Attempt, r.Host, r.Executor, r.Outcome.Duration.Seconds()
		if info.Skipped = r.Outcome.Skipped; r.Outcome.Cause != messages.Succeeded {
			info.State, info.Cause = messages.StateFailed, r.Outcome.Describe()
		}
	case stored.State == store.Cancelled:
		info.State = messages.StateCancelled
	case running:
		info.State, info.Attempt, info.Host, info.Executor, info.Seconds = messages.StateRunning, attempt.Attempt, attempt.Host, attempt.Executor, attempt.Elapsed.Seconds()
	case p.end != nil:
		info.State, info.HeldBack = messages.StateCancelled, p.end.HeldBack > 0
	}
	if p.request.State == "" || p.request.State == info.State {
		p.tasks, p.bytes = append(p.tasks, info), p.bytes+info.Size()
	}
}
