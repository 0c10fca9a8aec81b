package dag

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const modelStages = 3

// model drives a Graph at random, and works out by scans what it should say.
type model struct {
	t      *testing.T
	random *rand.Rand
	g      Graph
	// tasks are as they were added, but for their gates and states. A ready one stays Blocked.
	tasks []Task
	// announced has the tasks that were ready when Woken was last called, and have been ever since.
	announced map[int]bool
}

func (m *model) require(ok bool, format string, args ...any) {
	if !ok {
		m.t.Helper()
		m.t.Fatalf(format, args...)
	}
}

func (m *model) waitsFor(index int) (parents []int) {
	for _, r := range m.tasks[index].Parents {
		for p := int(r.First); p <= int(r.Last); p++ {
			if state := m.tasks[p].State; state != Succeeded && (state != Failed || !m.g.FailureReleases) {
				parents = append(parents, p)
			}
		}
	}
	return parents
}

func (m *model) state(index int) State {
	t := &m.tasks[index]
	if t.State == Blocked && !t.Gated && len(m.waitsFor(index)) == 0 {
		return Ready
	}
	return t.State
}

func (m *model) add() {
	r := m.random
	t := Task{Stage: r.IntN(modelStages), Gated: r.IntN(6) == 0, Estimate: time.Duration(r.IntN(3)) * time.Second}
	if r.IntN(6) == 0 {
		t.State = []State{Taken, Succeeded, Succeeded, Failed}[r.IntN(4)]
	}
	for range min(r.IntN(4), len(m.tasks)) {
		first := r.IntN(len(m.tasks))
		last := min(first+[]int{0, 0, 2, 70}[r.IntN(4)], len(m.tasks)-1)
		t.Parents = append(t.Parents, Range{int32(first), int32(last)})
	}
	m.require(m.g.Add(t) == len(m.tasks), "task %d got another index", len(m.tasks))
	m.tasks = append(m.tasks, t)
}

func (m *model) step() {
	n := m.random.IntN(20)
	if n < 4 || len(m.tasks) == 0 {
		m.add()
		return
	}
	index := m.random.IntN(len(m.tasks))
	switch t := &m.tasks[index]; {
	case n < 6:
		t.Gated = false
		m.g.Open(index)
	case n == 6:
		m.g.Rerank(m.random.IntN(2) == 0)
	case t.State >= Succeeded:
	case t.State == Taken && n < 13:
		t.State = Blocked
		m.g.PutBack(index)
	case n < 13:
		t.State = Taken
		m.g.Take(index)
		delete(m.announced, index)
	case n == 13:
		t.State = Failed
		m.g.Fail(index)
	default:
		t.State = Succeeded
		m.g.Succeed(index, time.Duration(m.random.IntN(5))*time.Second)
	}
}

func (m *model) check() {
	g, woken := &m.g, m.g.Woken(nil)
	var counts [Failed + 1]int
	best := map[int]int{}
	for i, t := range m.tasks {
		state := m.state(i)
		counts[state]++
		m.require(g.State(i) == state, "task %d is in state %d, want %d", i, g.State(i), state)
		m.require(g.Stage(i) == t.Stage && slices.Equal(g.Parents(i), t.Parents), "task %d has changed", i)
		parents := m.waitsFor(i)
		parent, blocked := g.Blocker(i)
		m.require(blocked == (t.Gated || len(parents) > 0) && (slices.Contains(parents, parent) || len(parents) == 0 && parent == -1),
			"task %d waits for %v, but Blocker says %d, %v", i, parents, parent, blocked)
		if state != Ready {
			continue
		}
		m.require(m.announced[i] || slices.Contains(woken, t.Stage), "task %d became ready and woke no stage", i)
		m.announced[i] = true
		if other, ok := best[t.Stage]; !ok || g.Urgency(i) > g.Urgency(other) {
			best[t.Stage] = i
		}
	}
	for state, want := range counts {
		m.require(g.Count(State(state)) == want, "%d tasks are in state %d, want %d", g.Count(State(state)), state, want)
	}
	for stage := range modelStages + 1 {
		want, wantFound := best[stage]
		got, found := g.Next(stage)
		m.require(got == want && found == wantFound, "stage %d offers %d, %v; want %d, %v", stage, got, found, want, wantFound)
	}
}

func TestRandomCallsAgreeWithAScan(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), announced: map[int]bool{}}
			m.g.FailureReleases = seed%2 == 1
			for range 200 {
				for range 1 + m.random.IntN(7) {
					m.step()
				}
				m.check()
			}
		})
	}
}

func TestUrgencyIsTheLongestPathToTheEnd(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var g Graph
		want := make([]float32, 1500)
		lengths, ended := make([]float32, len(want)), random.IntN(100)
		for i := range want {
			lengths[i] = float32(1 + random.IntN(100))
			task := Task{Estimate: time.Duration(lengths[i]) * time.Second}
			if i < ended || random.IntN(10) == 0 {
				task.State = Succeeded
			}
			if i > 0 && random.IntN(20) == 0 {
				first := random.IntN(i)
				task.Parents = []Range{{int32(first), int32(first + random.IntN(i-first))}}
			}
			g.Add(task)
		}
		g.Rerank(true)
		for i := len(want) - 1; i >= 0; i-- {
			if g.State(i) == Succeeded {
				continue
			}
			if want[i] += lengths[i]; g.Urgency(i) != want[i] {
				t.Fatalf("seed %d: task %d has urgency %v, want %v", seed, i, g.Urgency(i), want[i])
			}
			for _, r := range g.Parents(i) {
				for p := r.First; p <= r.Last; p++ {
					want[p] = max(want[p], want[i])
				}
			}
		}
	}
}

func TestLengthsAreLearnedForEachStage(t *testing.T) {
	var g Graph
	for _, stage := range []int{0, 1, 1, 0, 1, 2} {
		g.Add(Task{Stage: stage})
	}
	g.Succeed(0, time.Second)
	g.Succeed(1, 9*time.Second)
	g.Succeed(2, 0) // skipped
	if !g.Rerank(false) || g.Rerank(false) {
		t.Error("new lengths must lead to one pass")
	}
	if got, want := []float32{g.Urgency(3), g.Urgency(4), g.Urgency(5)}, []float32{1, 9, 5 * unknownFactor}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPassesOverAGrowingGraphCostABoundedAmountForEachTask(t *testing.T) {
	const tasks = 200_000
	var g Graph
	g.Add(Task{}) // it never ends, so each pass is over all tasks
	steps, lastPass := 0, 0
	for i := 1; i < tasks; i++ {
		g.Add(Task{Parents: []Range{{int32(i - 1), int32(i - 1)}}})
		if i > 1 {
			g.Succeed(i-1, time.Microsecond)
		}
		if g.Rerank(false) {
			steps, lastPass = steps+2*i, i
		}
	}
	if steps > advance+tasks*(leastCredit+2*addedCredit) || lastPass < tasks/2 {
		t.Errorf("passes took %d steps, and the last came at task %d", steps, lastPass)
	}
}

func TestEachOfManyTasksMayWaitForAllOfManyOthers(t *testing.T) {
	const half = 100_000 // which makes ten billion edges
	var g Graph
	for range half {
		g.Add(Task{})
	}
	for range half {
		g.Add(Task{Parents: []Range{{0, half - 1}}})
	}
	g.Rerank(true)
	if u := g.Urgency(half / 2); u != 2 {
		t.Errorf("a parent has urgency %v, want 2", u)
	}
	for i := range half {
		g.Succeed(i, 0)
	}
	if ready := g.Count(Ready); ready != half {
		t.Errorf("%d tasks are ready, want %d", ready, half)
	}
}
