package web

import (
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/actors/driver/internal/web/exact"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

type taskRow struct {
	messages.TaskInfo
	// Label is what tells it from the job's other tasks, in a form that JSON does not alter.
	Label string `json:"label"`
}

func rowsOf(tasks []messages.TaskInfo, graph bool) []taskRow {
	rows := make([]taskRow, len(tasks))
	for i, t := range tasks {
		rows[i] = taskRow{t, exact.Label(t.ID, t.Args, graph)}
	}
	return rows
}

func isGraph(job *store.Job) bool { return job.Spec().Graph != messages.NoGraph }

func (s *Server) tasks(r *http.Request) ([]taskRow, error) {
	q := queryOf(r)
	state, after, before, limit := strings.ToLower(q.Get("state")), q.number("after"), q.number("before"), q.count("limit")
	if after != 0 && before != 0 {
		q.refuse("before", "either it or after")
	}
	if q.err != nil {
		return nil, q.err
	}
	job, err := s.Service.Find(jobOf(r))
	if err != nil {
		return nil, err
	}
	if before == 0 && !q.Has("stage") {
		reply, err := s.Service.Tasks(r.Context(), &messages.TasksRequest{Job: messages.JobRef{ID: job.ID()}, State: state, After: after, Limit: limit})
		if err != nil {
			return nil, err
		}
		return rowsOf(reply.Tasks, isGraph(job)), nil
	}
	candidates := countDown(min(before-1, job.Summary().Tasks))
	if q.Has("stage") {
		err = s.withDigest(r.Context(), job, func(d *digest.Digest, _ bool) { candidates = part(d.TasksOf(q.Get("stage")), after, before) })
		if err != nil {
			return nil, err
		}
	}
	tasks, err := s.Service.PickTasks(r.Context(), job, state, limit, candidates)
	return rowsOf(tasks, isGraph(job)), err
}

// countDown yields the first so many indexes, the last first.
func countDown(count uint64) iter.Seq[task.Index] {
	return func(yield func(task.Index) bool) {
		for left := count; left > 0; left-- {
			if !yield(task.Index(left - 1)) {
				return
			}
		}
	}
}

// part yields the tasks whose numbers are above after or, if before is set, those below it, the nearest first.
func part(indexes []int32, after, before uint64) iter.Seq[task.Index] {
	from := func(index uint64) int {
		at, _ := slices.BinarySearch(indexes, int32(min(index, 1<<31-1)))
		return at
	}
	nearestFirst := slices.All(indexes[from(after):])
	if before != 0 {
		nearestFirst = slices.Backward(indexes[:from(before-1)])
	}
	return func(yield func(task.Index) bool) {
		for _, index := range nearestFirst {
			if !yield(task.Index(index)) {
				return
			}
		}
	}
}
