// Package dag knows which tasks of a job are ready, as Spark's DAGScheduler does, and how urgent each
// is. Like package scheduler it has no goroutine, lock, I/O or clock.
//
// A task names only earlier tasks as its parents, so there can be no cycle. There are no reverse
// edges: a blocked task watches one parent that has not succeeded, and looks for another when that
// one has. So a range of a million parents costs as little memory as one parent.
package dag

import "time"

// Range is the tasks with indexes from First to Last, both included.
type Range struct{ First, Last int32 }

// State is where a task stands.
type State uint8

// The states.
const (
	// Blocked waits for a parent, or for its gate to be opened.
	Blocked State = iota
	Ready
	// Taken has left the ready tasks and has not ended.
	Taken
	Succeeded
	// Failed has ended in any other way.
	Failed
)

// Task describes a task to add.
type Task struct {
	// Parents are earlier tasks, in any order. They are copied.
	Parents []Range
	// Stage is a small number that tasks share if they do the same kind of work.
	Stage int
	// Estimate is how long it is expected to take, or 0.
	Estimate time.Duration
	// Gated keeps it blocked until Open, for something outside the graph.
	Gated bool
	// State is Blocked for a task that has yet to run, whether or not it is ready.
	State State
}

// Graph is the tasks of one job. The zero value is empty.
type Graph struct {
	// FailureReleases lets a task become ready once its parents have ended, also badly. Set it before Add.
	FailureReleases bool

	tasks []node
	// ranges has the parents of all tasks. Those of a task end where the next task's begin.
	ranges []Range
	// done has the tasks that their children no longer wait for.
	done   Bits
	counts [Failed + 1]int
	stages []stage
	// woken lists the stages that have gained ready tasks since the last call of Woken.
	woken []int
	ranking
}

type node struct {
	// ranges is where its parents begin in Graph.ranges, and unchecked how many of those ranges may hold one that is not done.
	ranges, unchecked uint32
	// watched is the parent that it waits for, or none. Its parents above that in the same range are done.
	watched int32
	// firstWatcher begins the list of the tasks that watch this one, and nextWatcher continues the list that this one is in.
	firstWatcher, nextWatcher int32
	stage                     int32
	// estimate and urgency are in seconds.
	estimate, urgency float32
	state             State
	gated             bool
	// queued says that its stage's heap has it, although it may no longer be ready.
	queued bool
}

const none = -1

type stage struct {
	// ready is a heap, with the most urgent task on top.
	ready []int32
	// count is how many of its tasks are Ready.
	count int
	woken bool
	lengths
}

// Len is the number of tasks.
func (g *Graph) Len() int { return len(g.tasks) }

// Count is the number of tasks in a state.
func (g *Graph) Count(state State) int { return g.counts[state] }

// State is where a task stands.
func (g *Graph) State(index int) State { return g.tasks[index].state }

// Stage is the one that the task was added with.
func (g *Graph) Stage(index int) int { return int(g.tasks[index].stage) }

// Parents are those that the task was added with, in their order. Do not change them.
func (g *Graph) Parents(index int) []Range {
	if index+1 == len(g.tasks) {
		return g.ranges[g.tasks[index].ranges:]
	}
	return g.ranges[g.tasks[index].ranges:g.tasks[index+1].ranges]
}

// Add adds the next task, and returns its index.
func (g *Graph) Add(t Task) int {
	index := len(g.tasks)
	for len(g.stages) <= t.Stage {
		g.stages = append(g.stages, stage{})
	}
	g.tasks = append(g.tasks, node{
		ranges: uint32(len(g.ranges)), unchecked: uint32(len(t.Parents)), watched: none, firstWatcher: none,
		stage: int32(t.Stage), estimate: float32(t.Estimate.Seconds()), state: t.State, gated: t.Gated,
	})
	g.ranges = append(g.ranges, t.Parents...)
	g.counts[t.State]++
	g.noteAdded(index, &t)
	if t.State == Blocked {
		g.watchOrRelease(index)
	} else if g.releases(t.State) {
		g.done.Set(index)
	}
	return index
}

func (g *Graph) releases(state State) bool {
	return state == Succeeded || state == Failed && g.FailureReleases
}

func (g *Graph) setState(index int, state State) {
	t := &g.tasks[index]
	if t.state == Ready {
		g.stages[t.stage].count--
	}
	g.counts[t.state]--
	g.counts[state]++
	t.state = state
}

// watchOrRelease has a blocked task watch its last parent that is not done. Tasks tend to end in
// order, so that is usually the only one that it ever watches.
func (g *Graph) watchOrRelease(index int) {
	t := &g.tasks[index]
	for ; t.unchecked > 0; t.unchecked, t.watched = t.unchecked-1, none {
		r := g.ranges[t.ranges+t.unchecked-1]
		if t.watched != none {
			r.Last = t.watched
		}
		if parent, found := g.done.LastUnset(r); found {
			t.watched, t.nextWatcher, g.tasks[parent].firstWatcher = int32(parent), g.tasks[parent].firstWatcher, int32(index)
			return
		}
	}
	if !t.gated {
		g.makeReady(index)
	}
}

// Open lifts a task's gate.
func (g *Graph) Open(index int) {
	t := &g.tasks[index]
	if wasGated := t.gated; wasGated {
		if t.gated = false; t.state == Blocked && t.watched == none {
			g.makeReady(index)
		}
	}
}

// Blocker says what a task waits for, or would if it had not been taken: a parent, or else, with
// parent -1, its gate. blocked is false if it waits for neither.
func (g *Graph) Blocker(index int) (parent int, blocked bool) {
	for _, r := range g.Parents(index) {
		if parent, found := g.done.LastUnset(r); found {
			return parent, true
		}
	}
	return none, g.tasks[index].gated
}

// Succeed ends a task that has taken so long, or 0 if its length says nothing about its stage.
func (g *Graph) Succeed(index int, took time.Duration) {
	g.noteEnded(index, took)
	g.end(index, Succeeded)
}

// Fail ends a task in any state but Succeeded.
func (g *Graph) Fail(index int) { g.end(index, Failed) }

func (g *Graph) end(index int, state State) {
	if g.setState(index, state); !g.releases(state) {
		return
	}
	g.done.Set(index)
	watcher := g.tasks[index].firstWatcher
	for g.tasks[index].firstWatcher = none; watcher != none; {
		next := g.tasks[watcher].nextWatcher
		if g.tasks[watcher].state == Blocked {
			g.watchOrRelease(int(watcher))
		}
		watcher = next
	}
}
