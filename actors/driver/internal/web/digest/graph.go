package digest

import (
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/actors/driver/internal/web/exact"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler/dag"
)

const (
	// maxStages bounds the stages that are told apart; the others share one.
	maxStages   = 100
	otherStages = "other stages"
	// narrowRange is the most parents that are looked at one by one for their stages.
	narrowRange = 16
)

// graph is the tasks of a job that has stages, at about 35 bytes each.
type graph struct {
	growing bool
	// function names the tasks that call the job's own function.
	function string
	tasks    []graphTask
	parents  []dag.Range
	stages   []*stage
	// byEncoding finds a stage by the bytes of a Node.
	byEncoding map[string]uint8
	// submitted has the indexes of the submitter's tasks in a growing graph, whose parents count only those.
	submitted []int32
	// latest is the task that ended last, or -1.
	latest int
	// These are only kept for their memory.
	numbers []messages.TaskRange
	ranges  []dag.Range
	node    messages.Node
	input   messages.TaskInput
}

type graphTask struct {
	// parentsEnd is where its parents end in graph.parents. They begin where those of the task before end.
	parentsEnd uint32
	// The rest describes its latest attempt. Times are in seconds since the job's submission.
	start, length float32
	lane, track   uint16
	outcome       Outcome
	ran           bool
	stage         uint8
}

type stage struct {
	name  string
	tasks []int32
	// after says for each stage whether one of its tasks is a parent of one of this stage's.
	after                      [maxStages + 1]bool
	succeeded, skipped, failed uint64
	durations                  durations
}

func newGraph(spec *messages.JobSpec) *graph {
	g := &graph{growing: spec.Graph == messages.GrowingGraph, byEncoding: map[string]uint8{}, latest: -1}
	if f := spec.Work.Function; f != nil {
		g.function = f.Name
	}
	return g
}

// Outlined counts the tasks that Outline has been given.
func (d *Digest) Outlined() task.Index { return task.Index(len(d.graph.tasks)) }

// Outline takes a graph's next task, before any of its attempts. Tasks that are passed over, as
// those that a local run has forgotten, get no parents and the stage of this one.
func (d *Digest) Outline(index task.Index, encoded []byte) {
	g := d.graph
	node := &g.node
	*node = messages.Node{Stage: node.Stage[:0], After: node.After[:0], Makers: node.Makers[:0]}
	g.input = messages.TaskInput{Args: g.input.Args[:0], Node: node}
	_ = g.input.Unmarshal(encoded) // a garbled task is shown with no stage and no parents
	number := g.stageOf(node.Stage)
	for task.Index(len(g.tasks)) < index {
		g.add(number, true)
	}
	g.ranges, _ = journal.AppendParents(g.ranges[:0], &g.numbers, index, node) // likewise
	first := len(g.parents)
	for _, parents := range g.ranges {
		if g.growing && node.AddedBy == 0 && len(g.submitted) < len(g.tasks) {
			g.appendSubmitted(parents)
		} else {
			g.parents = append(g.parents, parents)
		}
	}
	if by := task.Number(node.AddedBy).Index(); node.AddedBy != 0 && by < index {
		g.stages[number].after[g.tasks[by].stage] = true
	}
	for _, parents := range g.parents[first:] {
		g.link(g.stages[number], parents)
	}
	g.add(number, node.AddedBy == 0)
}

func (g *graph) add(number uint8, submitted bool) {
	index := int32(len(g.tasks))
	if g.growing && submitted {
		g.submitted = append(g.submitted, index)
	}
	g.stages[number].tasks = append(g.stages[number].tasks, index)
	g.tasks = append(g.tasks, graphTask{parentsEnd: uint32(len(g.parents)), stage: number})
}

// appendSubmitted adds parents that are counted among the submitter's tasks, between which functions may have added others.
func (g *graph) appendSubmitted(numbers dag.Range) {
	if int(numbers.Last) >= len(g.submitted) {
		return
	}
	indexes := dag.Range{First: g.submitted[numbers.First], Last: g.submitted[numbers.Last]}
	if indexes.Last-indexes.First == numbers.Last-numbers.First {
		g.parents = append(g.parents, indexes)
		return
	}
	middle := (numbers.First + numbers.Last) / 2
	g.appendSubmitted(dag.Range{First: numbers.First, Last: middle})
	g.appendSubmitted(dag.Range{First: middle + 1, Last: numbers.Last})
}

func (g *graph) stageOf(encoded []byte) uint8 {
	if number, known := g.byEncoding[string(encoded)]; known {
		return number
	}
	var decoded messages.Stage
	_ = decoded.Unmarshal(encoded) // a garbled stage has no name
	name := exact.Text(exact.Shorten(decoded.Label()))
	if name == "" {
		name = g.function
	}
	at := slices.IndexFunc(g.stages, func(s *stage) bool { return s.name == name })
	switch {
	case at >= 0:
	case len(g.stages) > maxStages:
		at = maxStages
	case len(g.stages) == maxStages:
		name = otherStages
		fallthrough
	default:
		at, g.stages = len(g.stages), append(g.stages, &stage{name: name})
	}
	if len(g.byEncoding) >= 1<<14 { // the tasks of one stage may all differ in their needs
		clear(g.byEncoding)
	}
	g.byEncoding[string(encoded)] = uint8(at)
	return uint8(at)
}

// link notes the stages of some parents.
func (g *graph) link(child *stage, parents dag.Range) {
	if parents.Last-parents.First < narrowRange {
		for _, parent := range g.tasks[parents.First : parents.Last+1] {
			child.after[parent.stage] = true
		}
		return
	}
	for number, s := range g.stages {
		if !child.after[number] {
			at, _ := slices.BinarySearch(s.tasks, parents.First)
			child.after[number] = at < len(s.tasks) && s.tasks[at] <= parents.Last
		}
	}
}

// stageAt is nil if the job has no stages, or the task has not been outlined.
func (d *Digest) stageAt(index uint64) *stage {
	if g := d.graph; g != nil && index < uint64(len(g.tasks)) {
		return g.stages[g.tasks[index].stage]
	}
	return nil
}

func (s *stage) count(o *messages.Outcome) {
	if o.Cause != messages.Succeeded {
		s.failed++
	} else if s.succeeded++; o.Skipped {
		s.skipped++
	}
}

// Parents lists the tasks that one depends on. Do not change them.
func (d *Digest) Parents(index task.Index) []dag.Range {
	if d.stageAt(uint64(index)) == nil {
		return nil
	}
	var from uint32
	if index > 0 {
		from = d.graph.tasks[index-1].parentsEnd
	}
	return slices.Clip(d.graph.parents[from:d.graph.tasks[index].parentsEnd])
}

// TasksOf lists a stage's tasks in order. The list stays valid while the digest grows.
func (d *Digest) TasksOf(name string) []int32 {
	if d.graph != nil {
		for _, s := range d.graph.stages {
			if s.name == name {
				return slices.Clip(s.tasks)
			}
		}
	}
	return nil
}

// Stages is a graph by its stages, in the order of their first tasks.
type Stages struct {
	// TasksRead counts the tasks that it is drawn from.
	TasksRead int     `json:"tasks_read"`
	Stages    []Stage `json:"stages"`
	Critical  Path    `json:"critical_path"`
}

// Stage is where the tasks of one name stand. Skipped counts some of the succeeded.
type Stage struct {
	Name      string  `json:"name"`
	Tasks     int     `json:"tasks"`
	Succeeded uint64  `json:"succeeded"`
	Skipped   uint64  `json:"skipped"`
	Failed    uint64  `json:"failed"`
	Running   uint64  `json:"running"`
	Cancelled uint64  `json:"cancelled"`
	Median    float64 `json:"median"`
	// After has the places in the list of the other stages that it depends on.
	After []int `json:"after"`
}

// Stages sums a graph up. cancelled is nil unless tasks have been cancelled one by one.
func (d *Digest) Stages(running []Live, now time.Time, cancelled func(task.Index) bool) Stages {
	all := Stages{Stages: []Stage{}, Critical: d.criticalPath(d.liveSpans(running, now)).describe(d)}
	if d.graph == nil {
		return all
	}
	all.TasksRead = len(d.graph.tasks)
	for number, s := range d.graph.stages {
		shown := Stage{Name: s.name, Tasks: len(s.tasks), Succeeded: s.succeeded, Skipped: s.skipped, Failed: s.failed, Median: s.durations.median(), After: []int{}}
		for other := range d.graph.stages {
			if s.after[other] && other != number {
				shown.After = append(shown.After, other)
			}
		}
		for i := 0; cancelled != nil && i < len(s.tasks); i++ {
			if cancelled(task.Index(s.tasks[i])) {
				shown.Cancelled++
			}
		}
		all.Stages = append(all.Stages, shown)
	}
	for i := range running {
		if a := &running[i]; !a.Speculative && a.Index < d.Outlined() {
			s := &all.Stages[d.graph.tasks[a.Index].stage]
			s.Running = min(s.Running+1, uint64(s.Tasks)-min(uint64(s.Tasks), s.Succeeded+s.Failed)) // one may have ended since
		}
	}
	return all
}
