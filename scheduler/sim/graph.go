package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/scheduler/dag"
)

// isGraph says whether the job's tasks have more than a plain set can express.
func (j *job) isGraph() bool {
	return slices.ContainsFunc(j.Tasks, func(t task) bool { return len(t.After) > 0 || t.Stage != "" || t.Estimate != 0 })
}

// checkGraph numbers tasks from 1 in its errors, as "after" does.
func (j *job) checkGraph() error {
	if j.Gang && j.isGraph() {
		return errors.New(`a gang starts all its tasks at once, so they cannot have "after", "stage" or "estimate_ms"`)
	}
	for i, t := range j.Tasks {
		if err := firstError(t.Estimate.check("estimate_ms"), checkAfter(t.After, i+1, len(j.Tasks))); err != nil {
			return fmt.Errorf("task number %d: %w", i+1, err)
		}
	}
	return nil
}

func checkAfter(after []int, own, tasks int) error {
	for _, number := range after {
		switch {
		case number < 1 || number > tasks:
			return fmt.Errorf(`"after" holds %d; the job's tasks have the numbers 1 to %d`, number, tasks)
		case number == own:
			return errors.New(`"after" holds its own number; tasks are numbered from 1`)
		case number > own:
			return fmt.Errorf(`"after" holds %d, which is a later task; list each task after those that it waits for`, number)
		}
	}
	return nil
}

// IgnoreEstimates drops every "estimate_ms", so that lengths are learned from the tasks that end.
func (w *Workload) IgnoreEstimates() {
	for _, j := range w.jobs {
		for i := range j.Tasks {
			j.Tasks[i].Estimate = 0
		}
	}
}

// parents returns the task's "after" as ranges of indexes.
func (t *task) parents() (ranges []dag.Range) {
	for _, number := range slices.Sorted(slices.Values(t.After)) {
		index := int32(number - 1)
		if last := len(ranges) - 1; last >= 0 && index <= ranges[last].Last+1 {
			ranges[last].Last = index
		} else {
			ranges = append(ranges, dag.Range{First: index, Last: index})
		}
	}
	return ranges
}

// pathsTo returns, for each task, the weight of the heaviest path that ends with it.
func pathsTo[T int | millis](tasks []task, weight func(*task) T) []T {
	paths := make([]T, len(tasks))
	for i := range tasks {
		for _, number := range tasks[i].After {
			paths[i] = max(paths[i], paths[number-1])
		}
		paths[i] += weight(&tasks[i])
	}
	return paths
}
