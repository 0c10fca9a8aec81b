package web

import (
	"context"
	"iter"
	"slices"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/scheduler/dag"
)

// listedParents bounds the tasks that are named as the reason why one waits.
const listedParents = 8

// waits is the tasks that one with no result depends on, and that have not succeeded.
type waits struct {
	// Job is the one that they belong to, which is another for a job that runs --after-each.
	Job   uint64    `json:"job"`
	Count uint64    `json:"count"`
	Tasks []taskRow `json:"tasks"`
	// Root is where the chain of waiting begins, unless that is one of Tasks. A failure is preferred.
	Root *taskRow `json:"root,omitempty"`
}

// waitsOf is nil for a task that no other holds up.
func (s *Server) waitsOf(ctx context.Context, job *store.Job, index task.Index) (*waits, error) {
	parents, graph := []dag.Range{{First: int32(index), Last: int32(index)}}, isGraph(job)
	if !graph {
		if job = s.Service.Store.Job(job.Spec().AfterEach); job == nil {
			return nil, nil
		}
	}
	unmet, err := job.Select(store.Any &^ store.Succeeded)
	if err != nil {
		return nil, err
	}
	failed, err := job.Select(store.Failed | store.Cancelled)
	if err != nil {
		return nil, err
	}
	root := index
	if graph {
		err = s.withDigest(ctx, job, func(d *digest.Digest, _ bool) { parents, root = d.Parents(index), rootOf(d, index, &unmet, &failed) })
	}
	w := &waits{Job: job.ID()}
	var listed []task.Index
	for parent := range within(parents, &unmet) {
		if w.Count++; len(listed) < listedParents {
			listed = append(listed, parent)
		}
	}
	if err != nil || w.Count == 0 {
		return nil, err
	}
	tasks, err := s.Service.PickTasks(ctx, job, "", listedParents, slices.Values(listed))
	if w.Tasks = rowsOf(tasks, graph); err == nil && root != index && !slices.Contains(listed, root) {
		if tasks, err = s.Service.PickTasks(ctx, job, "", 1, slices.Values([]task.Index{root})); len(tasks) > 0 {
			w.Root = &rowsOf(tasks, graph)[0]
		}
	}
	return w, err
}

func within(ranges []dag.Range, selection *store.Selection) iter.Seq[task.Index] {
	return func(yield func(task.Index) bool) {
		for _, r := range ranges {
			for index := task.Index(r.First); index <= task.Index(r.Last); index++ {
				if selection.Has(index) && !yield(index) {
					return
				}
			}
		}
	}
}

// rootOf searches a task's unmet ancestors, the nearest first, for one that has failed, or else for one that waits for no other.
func rootOf(d *digest.Digest, index task.Index, unmet, failed *store.Selection) task.Index {
	const maxSteps = 1 << 20
	var seen dag.Bits
	root, queue := index, []task.Index{index}
	for steps := 0; len(queue) > 0 && steps < maxSteps; queue = queue[1:] {
		parents, blocked := d.Parents(queue[0]), false
		for _, r := range parents {
			steps += int(r.Last-r.First) + 1
		}
		for parent := range within(parents, unmet) {
			if failed.Has(parent) {
				return parent
			}
			if blocked = true; !seen.Has(int(parent)) {
				seen.Set(int(parent))
				queue = append(queue, parent)
			}
		}
		if !blocked && root == index {
			root = queue[0]
		}
	}
	return root
}
