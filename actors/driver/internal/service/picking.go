package service

import (
	"context"
	"iter"
	"slices"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// nearby is how far apart tasks may be to be read together, with those between them.
const nearby = 256

// PickTasks lists, by number, the first candidates that are in a state. Unlike Tasks, it can go
// backwards and leave tasks out.
func (s *Service) PickTasks(ctx context.Context, job *store.Job, state string, limit int32, candidates iter.Seq[task.Index]) ([]messages.TaskInfo, error) {
	filter, err := filterOf(state)
	if err != nil {
		return nil, err
	}
	now, err := s.activityOf(ctx, job)
	if err != nil || now.end != nil && filter == store.NoResult {
		return nil, err
	}
	if now.end != nil && filter == store.Cancelled { // a job's end cancels all that has no result
		filter |= store.NoResult
	}
	selection, err := job.Select(filter)
	if err != nil {
		return nil, coded(err)
	}
	var picked []task.Index
	for index := range candidates {
		if !selection.Has(index) {
			continue
		}
		if _, runs := now.running[index]; filter != store.NoResult || runs == (state == messages.StateRunning) {
			if picked = append(picked, index); len(picked) == pageSize(limit) {
				break
			}
		}
	}
	slices.Sort(picked)
	page := taskPage{request: new(messages.TasksRequest), end: now.end, running: now.running}
	for len(picked) > 0 {
		count, _ := slices.BinarySearch(picked, picked[0]+nearby)
		tasks, err := job.Tasks(store.Any, picked[0], int(picked[count-1]-picked[0])+1)
		if err != nil {
			return nil, coded(err)
		}
		for _, stored := range tasks {
			if slices.Contains(picked[:count], stored.Index) {
				page.add(stored)
			}
		}
		picked = picked[count:]
	}
	return page.tasks, nil
}
