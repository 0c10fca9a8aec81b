package control

import (
	"slices"
	"strings"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler/dag"
)

// A job of Python calls is a growing graph that may last as long as its program. So its caller frees
// the results that it no longer needs, and goes on in a new job before this one's log gets large.

func (j *job) isAttachedPython() bool {
	python := j.Spec.Work.Python
	return python != nil && !python.Detached
}

// passingBytes is the part of an outcome that does not count towards the job's output: a small result,
// which the caller takes at once and which goes when the caller removes the job.
func (j *job) passingBytes(o *messages.Outcome) uint64 {
	if o.Value == nil || !j.isAttachedPython() {
		return 0
	}
	return uint64(len(o.Value.Inline))
}

// forgiveOutput starts the count anew after a restart, since the log does not say what has been freed.
func (j *job) forgiveOutput() {
	if j.isAttachedPython() {
		j.freed = j.Output
	}
}

// Freed takes results that the caller has given up off the job's output.
func (c *Control) Freed(m Freed) {
	if j := c.jobs[m.Job]; j != nil && j.takesResults() {
		j.freed += min(m.Bytes, j.Output-j.freed)
	}
}

// AmpleBytes is how large a job may grow and stay well within the caps. capacity is that of the store.
func (c *Control) AmpleBytes(capacity uint64) uint64 {
	return min(capacity/16, c.config.MaxJobOutput/4)
}

// unstartedAmong leaves out the tasks that an executor has, or has started before. One in an
// executor's queue may have started by now.
func (c *Control) unstartedAmong(j *job, tasks []messages.TaskRange) []messages.TaskRange {
	started := numbersOf(c.attempts.of(j))
	for index, past := range j.graph.pasts {
		if len(past.earlier) > 0 {
			started = append(started, index.Number())
		}
	}
	last := task.Number(j.Input.Tasks)
	unwanted, _ := task.Normalize(append(task.Except(tasks, last), task.RangesOf(started)...)) // all of them are valid
	return task.Except(unwanted, last)
}

// callsCancelled fails the dependents of cancelled calls. Reading the outline again would do the same,
// but costs as much as the whole job, and a program may cancel thousands of calls one by one.
func (c *Control) callsCancelled(j *job, tasks []messages.TaskRange) {
	g, cancelled := j.graph, &messages.TaskResult{Outcome: messages.Outcome{Cause: messages.Killed}}
	for _, r := range tasks {
		for index := task.Number(r.First).Index(); index <= task.Number(r.Last).Index(); index++ {
			known, inFlight := g.inFlight[index]
			if g.has(index) && g.dag.State(int(index)) < dag.Succeeded || inFlight && known.state < dag.Succeeded {
				c.graphTaskEnded(j, index, cancelled)
			}
		}
	}
}

// listedFunctions bounds the names that a job's status gives.
const listedFunctions = 8

// PythonActivity is empty unless a job of Python calls is running.
type PythonActivity struct {
	// Functions names some of those that it has been given, the first ones first.
	Functions string
	// Needs are those of the stage with the most calls that wait for room, or nil.
	Needs *messages.AttemptNeeds
}

func (j *job) pythonActivity() (a PythonActivity) {
	if j.Spec.Work.Python == nil || j.graph == nil {
		return a
	}
	var functions []string
	most := 0
	for _, s := range j.graph.stages[1:] {
		if len(functions) < listedFunctions && !slices.Contains(functions, s.label()) {
			functions = append(functions, s.label())
		}
		if waiting := s.open - s.started; waiting > most {
			most, a.Needs = waiting, s.terms[0].Needs
		}
	}
	a.Functions = strings.Join(functions, ", ")
	return a
}
