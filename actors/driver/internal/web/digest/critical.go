package digest

import (
	"slices"

	"github.com/muster/muster/actors/internal/task"
)

// The critical path is the chain of tasks that a graph has waited for. It ends with the task that
// ended last or, while the job runs, with the one that has been running longest. From each task it
// goes back to the parent that ended last.

const (
	// maxPathSteps bounds the parents that are looked at. A longer path is shown from where they ran out.
	maxPathSteps = 4 << 20
	// listedSteps bounds the stages that a path names.
	listedSteps = 12
)

// path is the tasks of the critical path, the last first. live is the last one's attempt if that runs.
type path struct {
	tasks []int32
	live  *span
}

// Path sums the critical path up.
type Path struct {
	Tasks int `json:"tasks"`
	// Running is how many seconds its tasks ran, and Waiting how many passed between them.
	Running float64 `json:"running_seconds"`
	Waiting float64 `json:"waiting_seconds"`
	// Steps has its last few stages in order, and More says that others came before.
	Steps []Step `json:"steps"`
	More  bool   `json:"more"`
}

// Step is consecutive tasks of the critical path that have the same stage. Task is the number of the last.
type Step struct {
	Stage   string  `json:"stage"`
	Task    uint64  `json:"task"`
	Tasks   int     `json:"tasks"`
	Seconds float64 `json:"seconds"`
}

func (t *graphTask) end() float32 { return t.start + t.length }

// noteSpan takes an attempt of a task that has been outlined.
func (g *graph) noteSpan(s *span) {
	t := &g.tasks[s.index]
	if t.ran && t.outcome == Succeeded && s.outcome == Stopped { // the copy that lost a race
		return
	}
	t.start, t.length, t.lane, t.track, t.outcome, t.ran = float32(seconds(s.start)), float32(s.length().Seconds()), s.lane, uint16(s.track), s.outcome, true
	if g.latest < 0 || t.end() >= g.tasks[g.latest].end() {
		g.latest = int(s.index)
	}
}

// criticalPath is empty for a job in which no task depends on another. live is oldest first.
func (d *Digest) criticalPath(live []span) (p path) {
	g := d.graph
	if g == nil || len(g.parents) == 0 {
		return p
	}
	at := g.latest
	if i := slices.IndexFunc(live, func(s span) bool { return s.outcome == Running && s.index < uint64(len(g.tasks)) }); i >= 0 {
		at, p.live = int(live[i].index), &live[i]
	}
	for steps := 0; at >= 0 && steps < maxPathSteps; {
		p.tasks = append(p.tasks, int32(at))
		parents := d.Parents(task.Index(at))
		at = -1
		for _, r := range parents {
			for parent := int(r.First); parent <= int(r.Last); parent++ {
				if t := &g.tasks[parent]; t.ran && (at < 0 || t.end() >= g.tasks[at].end()) {
					at = parent
				}
			}
			steps += int(r.Last-r.First) + 1
		}
	}
	return p
}

// span is the attempt of the task at a place in the path.
func (p path) span(d *Digest, at int) span {
	if at == 0 && p.live != nil {
		return *p.live
	}
	t := &d.graph.tasks[p.tasks[at]]
	start := int64(float64(t.start) * 1e9)
	return span{start: start, end: start + int64(float64(t.length)*1e9), index: uint64(p.tasks[at]), attempt: 1, track: int32(t.track), lane: t.lane, outcome: t.outcome}
}

func (p path) has(index uint64) bool {
	_, found := slices.BinarySearchFunc(p.tasks, index, func(task int32, index uint64) int { return int(index) - int(task) })
	return found
}

func (p path) describe(d *Digest) Path {
	described := Path{Tasks: len(p.tasks), Steps: []Step{}}
	var nextStart int64
	for at := range p.tasks {
		s := p.span(d, at)
		if described.Running += s.length().Seconds(); at > 0 {
			described.Waiting += seconds(max(nextStart-s.end, 0))
		}
		nextStart = s.start
		name, steps := d.stageAt(s.index).name, described.Steps
		if len(steps) == 0 || steps[len(steps)-1].Stage != name {
			described.More = described.More || len(steps) == listedSteps
			if !described.More {
				described.Steps = append(steps, Step{Stage: name, Task: s.index + 1})
			}
		}
		if last := &described.Steps[len(described.Steps)-1]; !described.More {
			last.Tasks, last.Seconds = last.Tasks+1, last.Seconds+s.length().Seconds()
		}
	}
	slices.Reverse(described.Steps)
	return described
}
