package forecast

import (
	"container/heap"
	"slices"
	"time"

	"github.com/muster/muster/scheduler/dag"
)

// A graph is played through task by task if it has at most so many tasks and stages left. A larger one
// has so many waves that their order hardly matters.
const maxPlayedTasks, maxPlayedStages = 10_000, 64

// A remainder is the tasks of a graph that will still run.
type remainder struct {
	count, waiting int
	// indexes and lengths list the first maxPlayedTasks of them. The length of one that runs is its rest.
	indexes []int32
	lengths []float64
	running map[int]float64
	// seconds is the sum of the lengths by stage, and path the longest chain.
	seconds []float64
	path    float64
}

func (r *run) playGraph() float64 {
	left := r.remainder()
	stages, work, end := 0, 0.0, max(left.path, r.runningEnd)
	if left.waiting == 0 {
		return end
	}
	for number, seconds := range left.seconds {
		if seconds == 0 {
			continue
		}
		stage := &r.Stages[number]
		if slots := r.slotsFor(stage); slots > 0 {
			stages, work, end = stages+1, work+seconds*float64(stage.Cores), max(end, seconds/float64(slots))
		} else {
			r.Stalled = true
		}
	}
	switch {
	case r.Stalled || r.unknown:
		return 0
	case left.count <= maxPlayedTasks && stages <= maxPlayedStages:
		end = r.schedule(left)
	case r.MaxRunning > 0:
		var seconds float64
		for _, ofStage := range left.seconds {
			seconds += ofStage
		}
		end = max(end, work/r.Cores, seconds/float64(r.MaxRunning))
	default:
		end = max(end, work/r.Cores)
	}
	return max(end, r.launchTime(float64(left.waiting)))
}

// remainder leaves out the tasks that depend on one which has failed, since they will not run.
func (r *run) remainder() *remainder {
	g := r.Graph
	left := &remainder{running: make(map[int]float64, len(r.Running)), seconds: make([]float64, len(r.Stages))}
	for i, a := range r.Running {
		left.running[a.Index] = r.rests[i]
	}
	first := 0
	for first < g.Len() && g.State(first) == dag.Succeeded {
		first++
	}
	var doomed dag.Bits
	ends := make([]float32, g.Len()-first)
	var last struct {
		stage    int
		estimate time.Duration
		length   float64
	}
	for index := first; index < g.Len(); index++ {
		state := g.State(index)
		if state == dag.Succeeded {
			continue
		}
		if state == dag.Failed || state == dag.Blocked && r.isDoomed(index, &doomed) {
			doomed.Set(index)
			continue
		}
		var length float64
		runs := false
		if state == dag.Taken {
			length, runs = left.running[index]
		}
		stage := g.Stage(index)
		if !runs {
			if estimate := g.Estimate(index); last.length == 0 || last.stage != stage || last.estimate != estimate {
				last.stage, last.estimate, last.length = stage, estimate, max(r.expect(index).mean()+r.overhead, 1e-9)
			}
			length = last.length
			left.waiting++
		}
		// The last of each range of parents stands for the range, which keeps a wide fan-in cheap.
		var start float32
		for _, parents := range g.Parents(index) {
			if at := int(parents.Last) - first; at >= 0 {
				start = max(start, ends[at])
			}
		}
		ends[index-first] = start + float32(length)
		left.path, left.seconds[stage] = max(left.path, float64(ends[index-first])), left.seconds[stage]+length
		if left.count++; left.count <= maxPlayedTasks {
			left.indexes, left.lengths = append(left.indexes, int32(index)), append(left.lengths, length)
		}
	}
	r.Steps += g.Len()/8 + left.count
	return left
}

func (r *run) isDoomed(index int, doomed *dag.Bits) bool {
	parents := r.Graph.Parents(index)
	if len(parents) == 0 {
		return !r.Gated
	}
	return r.Graph.Count(dag.Failed) > 0 && slices.ContainsFunc(parents, func(tasks dag.Range) bool {
		_, found := doomed.LastSet(tasks)
		return found
	})
}

// schedule runs the remainder as the driver would: whenever cores come free, the ready task with
// the longest path ahead of it starts. It returns when the last one ends.
func (r *run) schedule(left *remainder) (now float64) {
	s := schedule{run: r, left: left, busy: make([]int, len(r.Stages))}
	for at, index := range left.indexes {
		t := dag.Task{Stage: r.Graph.Stage(int(index)), Estimate: max(time.Duration(left.lengths[at]*1e9), 1)}
		for _, parents := range r.Graph.Parents(int(index)) {
			from, _ := slices.BinarySearch(left.indexes, parents.First)
			to, _ := slices.BinarySearch(left.indexes, parents.Last+1)
			if from < to {
				t.Parents = append(t.Parents, dag.Range{First: int32(from), Last: int32(to - 1)})
			}
		}
		s.graph.Add(t)
		r.Steps += 25 + 5*len(t.Parents)
	}
	s.graph.Rerank(true)
	for at, index := range left.indexes {
		if _, runs := left.running[int(index)]; runs {
			s.start(at, 0)
		}
	}
	for s.fill(now); len(s.ends) > 0; s.fill(now) {
		// If nothing but stragglers runs, whatever is left waits for them.
		if len(s.ends) <= len(r.stragglers) && !slices.ContainsFunc(s.ends, func(e end) bool { return !r.stragglers[int(left.indexes[e.task])] }) {
			r.Straggling = true
		}
		now = s.ends[0].at
		for len(s.ends) > 0 && s.ends[0].at <= now {
			task := heap.Pop(&s.ends).(end).task
			s.hold(task, -1)
			s.graph.Succeed(task, 0)
		}
	}
	return now
}

// A schedule is a remainder on its way. Its graph has the tasks in the order of remainder.indexes.
type schedule struct {
	*run
	left  *remainder
	graph dag.Graph
	ends  endHeap
	// busy counts the running tasks by stage, and cores what they hold. active lists the stages that have had ready tasks.
	busy   []int
	cores  int
	active []int
}

func (s *schedule) hold(task, sign int) {
	stage := s.graph.Stage(task)
	s.busy[stage], s.cores = s.busy[stage]+sign, s.cores+sign*s.Stages[stage].Cores
}

func (s *schedule) start(task int, now float64) {
	s.graph.Take(task)
	s.hold(task, 1)
	heap.Push(&s.ends, end{now + s.left.lengths[task], task})
}

// fill starts ready tasks until none fits.
func (s *schedule) fill(now float64) {
	for _, stage := range s.graph.Woken(nil) {
		if !slices.Contains(s.active, stage) {
			s.active = append(s.active, stage)
		}
	}
	for s.MaxRunning == 0 || len(s.ends) < s.MaxRunning {
		best := -1
		for _, number := range s.active {
			stage := &s.Stages[number]
			fits := s.cores == 0 || float64(s.cores)+float64(stage.Cores)/2 <= s.Cores
			if task, ready := s.graph.Next(number); ready && fits && s.busy[number] < stage.Slots && (best < 0 || s.graph.Urgency(task) > s.graph.Urgency(best)) {
				best = task
			}
		}
		if s.Steps += len(s.active); best < 0 {
			return
		}
		s.start(best, now)
	}
}

type end struct {
	at   float64
	task int
}

type endHeap []end

func (h *endHeap) Len() int           { return len(*h) }
func (h *endHeap) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }
func (h *endHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *endHeap) Push(e any)         { *h = append(*h, e.(end)) }

func (h *endHeap) Pop() (last any) {
	*h, last = (*h)[:len(*h)-1], (*h)[len(*h)-1]
	return last
}
