package sim

import (
	"slices"
	"time"

	"github.com/muster/muster/scheduler"
	"github.com/muster/muster/scheduler/dag"
)

// graphRun is a job whose tasks reach the core as they become ready. Under muster's policy it
// does what a driver does. Under Spark's, a stage is a level of the graph, and starts
// when the one before it has ended.
type graphRun struct {
	job   int
	graph dag.Graph
	// head is the set that has no tasks. It names the group, and its end is the job's.
	head   scheduler.SetID
	stages []*stage
	level  int // the next to start, under Spark's policy
}

// stage is one set of a graph.
type stage struct {
	run  *graphRun
	id   scheduler.SetID // 0 until it is submitted
	size int
	// tasks gives the index in the job of each task that the set has been given.
	tasks []int
}

// newSetID numbers the sets of graphs after the jobs, whose numbers plain sets have.
func (s *simulation) newSetID(st *stage) scheduler.SetID {
	st.id = scheduler.SetID(len(s.w.jobs) + len(s.stages))
	s.stages = append(s.stages, st)
	return st.id
}

// stageOf returns nil for the set of a job that is no graph.
func (s *simulation) stageOf(id scheduler.SetID) *stage {
	if int(id) < len(s.w.jobs) {
		return nil
	}
	return s.stages[int(id)-len(s.w.jobs)]
}

// locate returns the job and the index in it of a set's task.
func (s *simulation) locate(id scheduler.SetID, index int) (job, task int) {
	if st := s.stageOf(id); st != nil {
		return st.run.job, st.tasks[index]
	}
	return int(id), index
}

// endsJob says whose end a set's completion is, if any job's.
func (s *simulation) endsJob(id scheduler.SetID) (job int, ends bool) {
	if st := s.stageOf(id); st != nil {
		return st.run.job, id == st.run.head
	}
	return int(id), true
}

func (s *simulation) submitGraph(index int) error {
	j, run := &s.w.jobs[index], &graphRun{job: index}
	levels, named := pathsTo(j.Tasks, func(*task) int { return 1 }), map[string]int{}
	for i := range j.Tasks {
		t := &j.Tasks[i]
		number, known := named[t.Stage]
		if s.spark {
			number = levels[i] - 1
		} else if !known {
			number = len(named)
			named[t.Stage] = number
		}
		if number == len(run.stages) {
			run.stages = append(run.stages, &stage{run: run})
		}
		run.stages[number].size++
		run.graph.Add(dag.Task{Parents: t.parents(), Stage: number, Estimate: t.Estimate.duration()})
	}
	if !s.spark {
		run.graph.Rerank(true)
	}
	run.head = s.newSetID(&stage{run: run})
	set := s.setOf(j, run.head, nil)
	set.Group, set.Open = run.head, true
	if err := s.core.SubmitTasks(s.now, set, &s.out); err != nil {
		return err
	}
	return s.release(run)
}

// advanceGraphs follows an event that may have ended tasks, of which one that succeeded took
// so long. It reports whether that has started a stage.
func (s *simulation) advanceGraphs(took time.Duration) (started bool, err error) {
	for _, end := range s.out.Ended {
		st := s.stageOf(end.Set)
		if st == nil {
			continue
		}
		if index := st.tasks[end.Index]; end.Cause == scheduler.CauseSucceeded {
			st.run.graph.Succeed(index, took)
		} else {
			st.run.graph.Fail(index)
		}
		sets := len(s.stages)
		if err := s.release(st.run); err != nil {
			return false, err
		}
		started = started || len(s.stages) > sets
	}
	return started, nil
}

// release gives the core the tasks that may start, and ends the job if none is left that can.
func (s *simulation) release(run *graphRun) error {
	release := s.releaseReady
	if s.spark {
		release = s.releaseLevel
	}
	if err := release(run); err != nil || run.graph.Count(dag.Taken) > 0 {
		return err
	}
	for _, st := range run.stages {
		if st.id != 0 {
			s.core.Seal(s.now, st.id, &s.out)
		}
	}
	s.core.Seal(s.now, run.head, &s.out)
	return nil
}

// take moves a stage's ready tasks out of the graph.
func (run *graphRun) take(number int) []int {
	st := run.stages[number]
	from := len(st.tasks)
	for index, ok := run.graph.Next(number); ok; index, ok = run.graph.Next(number) {
		run.graph.Take(index)
		st.tasks = append(st.tasks, index)
	}
	return st.tasks[from:]
}

func (s *simulation) releaseReady(run *graphRun) error {
	j, g := &s.w.jobs[run.job], &run.graph
	if g.Rerank(false) {
		for _, st := range run.stages {
			if st.id != 0 {
				s.core.Rerank(st.id, func(index int) float32 { return g.Urgency(st.tasks[index]) })
			}
		}
	}
	for _, number := range g.Woken(nil) {
		st := run.stages[number]
		if st.id == 0 {
			set := s.setOf(j, s.newSetID(st), nil)
			set.Group, set.Open = run.head, true
			if err := s.core.SubmitTasks(s.now, set, &s.out); err != nil {
				return err
			}
		}
		taken := run.take(number)
		urgency := make([]float32, len(taken))
		for i, index := range taken {
			urgency[i] = g.Urgency(index)
		}
		if err := s.core.AddUrgentTasks(s.now, st.id, urgency, j.preferences(taken)); err != nil {
			return err
		}
		if len(st.tasks) == st.size { // only a sealed set speculates
			s.core.Seal(s.now, st.id, &s.out)
		}
	}
	return nil
}

// releaseLevel starts the next level once nothing runs. Spark knows no estimates, so its tasks go in their order.
func (s *simulation) releaseLevel(run *graphRun) error {
	if run.graph.Count(dag.Taken) > 0 || run.level == len(run.stages) {
		return nil
	}
	st, taken := run.stages[run.level], run.take(run.level)
	slices.Sort(taken)
	run.level++
	return s.core.SubmitTasks(s.now, s.setOf(&s.w.jobs[run.job], s.newSetID(st), taken), &s.out)
}
