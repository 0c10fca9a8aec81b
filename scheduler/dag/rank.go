package dag

import (
	"math"
	"time"
)

// A task's urgency is the length of the longest path from its start to the graph's end. Lengths come
// from estimates, or else from the tasks of the same stage that have ended. Working them out takes a
// pass over the whole graph, so a pass must be paid for by the tasks that were added or ended since the last.

const (
	// passCredit is how many tasks and edges a pass may visit for each task that has been added or has ended.
	passCredit = 16
	// freePass is the size of a pass that needs no credit.
	freePass = 1 << 14
	// drift is how far a stage's mean length may move before the ranks are out of date.
	drift = 0.25
)

type ranking struct {
	// cost counts the tasks and edges, and credit is what may be spent on them.
	cost, credit int
	stale        bool
	// all is over the stages together.
	all lengths
}

// lengths sums up tasks that have ended, in seconds.
type lengths struct {
	sum     float64
	samples int
	// ranked is the mean that the last pass used, or 0 if there was none.
	ranked float64
}

func (l *lengths) mean(otherwise float64) float64 {
	if l.samples == 0 {
		return otherwise
	}
	return l.sum / float64(l.samples)
}

func (g *Graph) noteAdded(index int, parents []Range) {
	edges := 0
	for _, r := range parents {
		edges += int(r.Last-r.First) + 1
	}
	g.cost, g.credit = g.cost+1+edges, g.credit+1+len(parents)
	g.stale = g.stale || edges > 0
	g.tasks[index].urgency = g.lengthOf(index)
}

func (g *Graph) noteEnded(index int, took time.Duration) {
	g.credit += passCredit
	if t := &g.tasks[index]; took > 0 && t.estimate == 0 {
		s := &g.stages[t.stage].lengths
		s.sum, s.samples, g.all.sum, g.all.samples = s.sum+took.Seconds(), s.samples+1, g.all.sum+took.Seconds(), g.all.samples+1
		g.stale = g.stale || math.Abs(s.mean(0)-s.ranked) > drift*s.ranked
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
		return float32(g.all.ranked)
	}
	return 1
}

// Urgency is in seconds. The higher goes first.
func (g *Graph) Urgency(index int) float32 { return g.tasks[index].urgency }

// Rerank works out the urgencies anew if they are out of date and a pass is affordable, or in any
// case if all tasks have just been added. It reports whether it has.
func (g *Graph) Rerank(whole bool) bool {
	if !g.stale || !whole && g.cost > max(g.credit, freePass) {
		return false
	}
	g.stale, g.credit, g.all.ranked = false, 0, g.all.mean(0)
	for i := range g.stages {
		g.stages[i].ranked = g.stages[i].mean(0)
	}
	for i := range g.tasks {
		g.tasks[i].urgency = 0
	}
	for i := len(g.tasks) - 1; i >= 0; i-- { // children come later, so each has told its parents by now
		t := &g.tasks[i]
		if t.state >= Succeeded {
			continue
		}
		t.urgency += g.lengthOf(i)
		for _, r := range g.Parents(i) {
			for parent := r.First; parent <= r.Last; parent++ {
				g.tasks[parent].urgency = max(g.tasks[parent].urgency, t.urgency)
			}
		}
	}
	for i := range g.stages {
		heap := g.stages[i].ready
		for at := len(heap)/2 - 1; at >= 0; at-- {
			g.siftDown(heap, at)
		}
	}
	return true
}
