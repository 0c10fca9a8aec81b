package dag

import (
	"math"
	"time"
)

// A task's urgency is the length of the longest path from its start to the graph's end. Lengths come
// from estimates, or else from the tasks of the same stage that have ended. Working them out takes a
// pass over all tasks from the first that has not ended, so passes must be paid for, in steps: by
// the tasks that are added, and by those that end.

const (
	// advance is the steps that a graph may owe, so that a small one never waits for a pass.
	advance = 1 << 20
	// addedCredit is what a task earns by being added, for each step that it adds to a pass.
	addedCredit = 2
	// A task that ends earns a step for each timePerStep that it took, within these bounds.
	leastCredit, mostCredit = 16, 1024
	timePerStep             = 10 * time.Microsecond
	// drift is how far a mean length may move before the ranks are out of date.
	drift = 0.25
	// unknownFactor times the mean of all tasks is the guess for a stage of which none has ended. It
	// leans long: a long task that starts late costs more than a short one that starts early.
	unknownFactor = 2
)

type ranking struct {
	// first is where a pass begins: all earlier tasks have ended.
	first int
	// cost is the steps of a pass over the tasks, and credit those that have been earned and not spent.
	cost, credit int
	stale        bool
	// all is over the stages together, and takes estimates for lengths.
	all lengths
}

// lengths sums up tasks that have ended, in seconds.
type lengths struct {
	sum     float64
	samples int
	// ranked is the mean that the last pass used, or 0 if there was none.
	ranked float64
}

func (l *lengths) mean() float64 { return l.sum / float64(max(l.samples, 1)) }

// add reports whether the mean has drifted from the one that was ranked.
func (l *lengths) add(length time.Duration) bool {
	l.sum, l.samples = l.sum+length.Seconds(), l.samples+1
	return math.Abs(l.mean()-l.ranked) > drift*l.ranked
}

func (g *Graph) stepsFor(index int) int {
	steps := 1
	for _, r := range g.Parents(index) {
		steps += min(int(r.Last-r.First)+1, 2*fanOut)
	}
	return steps
}

func (g *Graph) noteAdded(index int, t *Task) {
	steps := g.stepsFor(index)
	g.cost, g.credit = g.cost+steps, g.credit+addedCredit*steps
	if t.Estimate > 0 && g.all.add(t.Estimate) || len(t.Parents) > 0 {
		g.stale = true
	}
	g.tasks[index].urgency = g.lengthOf(index)
}

func (g *Graph) noteEnded(index int, took time.Duration) {
	g.credit += int(min(max(took/timePerStep, leastCredit), mostCredit))
	if t := &g.tasks[index]; took > 0 && t.estimate == 0 {
		own, all := g.stages[t.stage].add(took), g.all.add(took)
		g.stale = g.stale || own || all
	}
}

// lengthOf uses what the last pass did, so that tasks which are added later compare fairly.
func (g *Graph) lengthOf(index int) float32 {
	t := &g.tasks[index]
	switch s := &g.stages[t.stage]; {
	case t.estimate > 0:
		return t.estimate
	case s.ranked > 0:
		return float32(s.ranked)
	case g.all.ranked > 0:
		return float32(g.all.ranked * unknownFactor)
	}
	return 1
}

// Urgency is in seconds. The higher goes first.
func (g *Graph) Urgency(index int) float32 { return g.tasks[index].urgency }

// Rerank works out the urgencies anew if they are out of date and a pass is affordable, or in any
// case if all tasks have just been added. It reports whether it has.
func (g *Graph) Rerank(whole bool) bool {
	if !g.stale {
		return false
	}
	for ; g.first < len(g.tasks) && g.tasks[g.first].state >= Succeeded; g.first++ {
		g.cost -= g.stepsFor(g.first)
	}
	cost := g.cost + len(g.stages)
	if !whole && cost > g.credit+advance {
		return false
	}
	// Credit is not hoarded, or a long quiet run could pay for a burst of passes.
	g.credit = min(max(g.credit-cost, -advance), cost)
	g.stale, g.all.ranked = false, g.all.mean()
	for i := range g.stages {
		g.stages[i].ranked = g.stages[i].mean()
	}
	g.measurePaths()
	for i := range g.stages {
		g.reorder(&g.stages[i])
	}
	return true
}

func (g *Graph) measurePaths() {
	tasks := g.tasks[g.first:]
	for i := range tasks {
		tasks[i].urgency = 0
	}
	var blocks blockMaxima
	for i := len(tasks) - 1; i >= 0; i-- { // children come later, so each has told its parents by now
		t := &tasks[i]
		if t.state >= Succeeded {
			continue
		}
		t.urgency = max(t.urgency, blocks.at(i)) + g.lengthOf(g.first+i)
		for _, r := range g.Parents(g.first + i) {
			from, to := max(int(r.First)-g.first, 0), int(r.Last)+1-g.first
			for ; from < to && from%fanOut != 0; from++ {
				tasks[from].urgency = max(tasks[from].urgency, t.urgency)
			}
			for ; from < to && to%fanOut != 0; to-- {
				tasks[to-1].urgency = max(tasks[to-1].urgency, t.urgency)
			}
			if from < to {
				blocks.raise(from/fanOut, to/fanOut, t.urgency)
			}
		}
	}
}

const fanOut = 16

// blockMaxima holds what has been told to whole blocks of tasks, so that a range of parents costs
// a logarithm of its width. Level 0 has a value for each fanOut tasks, level 1 for each fanOut of those, and so on.
type blockMaxima [][]float32

// raise tells a value to the blocks of level 0 from one up to another.
func (b *blockMaxima) raise(from, to int, value float32) {
	for level := 0; from < to; level, from, to = level+1, from/fanOut, to/fanOut {
		if level == len(*b) {
			*b = append(*b, nil)
		}
		if short := to - len((*b)[level]); short > 0 {
			(*b)[level] = append((*b)[level], make([]float32, short)...)
		}
		values := (*b)[level]
		for ; from < to && from%fanOut != 0; from++ {
			values[from] = max(values[from], value)
		}
		for ; from < to && to%fanOut != 0; to-- {
			values[to-1] = max(values[to-1], value)
		}
	}
}

// at returns the most that has been told to the blocks that hold a task.
func (b *blockMaxima) at(task int) (value float32) {
	for _, values := range *b {
		if task /= fanOut; task < len(values) {
			value = max(value, values[task])
		}
	}
	return value
}
