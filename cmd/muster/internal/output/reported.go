package output

import (
	"context"
	"time"

	"github.com/muster/muster/actors/client"
)

// examplesWait bounds the reading of examples, which would otherwise wait for a driver that has gone.
const examplesWait = 5 * time.Second

// FailuresOf takes the failures that a driver reports, in its order. The report has only the numbers
// of tasks, so a few results of each cause are read for their arguments and their peaks.
func FailuresOf(ctx context.Context, job *client.Job, status *client.JobStatus) *Failures {
	ctx, cancel := context.WithTimeout(ctx, examplesWait)
	defer cancel()
	f := &Failures{count: status.Failed, HeldBack: status.HeldBack}
	for _, g := range status.Failures {
		group := failureGroup{cause: g.Cause, count: g.Count, message: g.Example}
		for _, number := range g.Tasks[:min(len(g.Tasks), shownExamples)] {
			task := example{number: number}
			for result, err := range job.Results(ctx, client.ResultOptions{Task: number, NoWait: true, FailedOnly: true}) {
				if err != nil { // the task is then named by its number alone
					break
				}
				task.args, task.id, task.stage = result.Args, result.ID, result.Stage
				if result.Failure != nil && result.Failure.Reason == g.Cause {
					group.measure(&result)
				}
			}
			group.examples = append(group.examples, task)
		}
		f.groups = append(f.groups, group)
	}
	return f
}

// Details has what FailuresOf and ExplainLimits have found out about the status's failure at an index,
// as lines of text.
func (f *Failures) Details(index int) (lines []string) {
	g := &f.groups[index]
	if len(g.examples) > 0 && len(g.examples[0].args) > 0 {
		lines = append(lines, g.describeExamples())
	}
	if g.limit != "" {
		lines = append(lines, g.limit)
	}
	return lines
}
