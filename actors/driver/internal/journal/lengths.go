package journal

import (
	"github.com/muster/muster/actors/driver/internal/forecast"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// The lengths of a job's earlier tasks are sampled at up to so many places, so many at each. A graph
// has more places, since its stages lie in different parts of it.
const plainSamples, graphSamples, sampledTasks = 2, 16, 256

// readLengths recalls how long the tasks of a job took before this run, so that its time left is
// known at once. It returns nil if none has run. A job that cannot be read only lacks an estimate.
func readLengths(job *store.Job) (history *forecast.History) {
	summary, spec := job.Summary(), job.Spec()
	if summary.Succeeded == summary.Skipped {
		return nil
	}
	resolver, err := needs.NewResolver(spec)
	stride := summary.Succeeded / plainSamples
	if needs.Vary(spec) {
		stride = summary.Tasks / graphSamples
	}
	for from, sample := task.Index(0), 0; err == nil && sample <= graphSamples; sample++ {
		var tasks []store.Task
		if tasks, err = job.Tasks(store.Succeeded, from, sampledTasks); len(tasks) == 0 {
			break
		}
		for _, t := range tasks {
			var input messages.TaskInput
			if t.Result.Outcome.Skipped || t.Result.Outcome.Duration == 0 || input.Unmarshal(t.Input) != nil {
				continue
			}
			stage, estimate, err := resolver.Resolve(&input, uint64(task.NumberOf(t.Index, &input)))
			if err != nil {
				continue
			}
			name := ""
			if needs.Vary(spec) {
				name = stage.Label()
			}
			if history == nil {
				history = new(forecast.History)
			}
			history.Add(name, estimate, t.Result.Outcome.Duration)
		}
		from = max(tasks[len(tasks)-1].Index+1, from+task.Index(stride))
	}
	return history
}
