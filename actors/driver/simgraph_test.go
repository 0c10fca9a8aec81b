package driver

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// This file has the simulation's pipelines: graphs of commands and of functions, needs that vary, and
// jobs that follow each task of another.

var simFunction = messages.Function{Name: "f"}

// shapeJob may turn a plain job into one of those. Released executors could not run it.
func (s *simulation) shapeJob(job *simJob) {
	if s.mixed || job.spec.Scheduling.Gang {
		return
	}
	switch s.IntN(6) {
	case 0:
		s.makeGraph(job, messages.FixedGraph)
	case 1:
		job.spec.Work, job.spec.Halt, job.publishes = messages.Work{Function: &simFunction}, nil, false
		job.spec.Scheduling.Preemptible = false
		s.makeGraph(job, messages.GrowingGraph)
	case 2:
		job.spec.Scheduling.Varying = &messages.VaryingNeeds{CPUs: "{3}", Memory: "1k,2k,4k"}
		for i := range job.tasks {
			job.tasks[i].input.Args, job.tasks[i].memory = append(job.tasks[i].input.Args, pick(s, "1", "2", "")), pick[uint64](s, 0, 0, 2<<10, 4<<10, 5<<10)
		}
	case 3, 4:
		if len(s.jobs) == 0 {
			return
		}
		if leader := pick(s, s.jobs...); !leader.removed && leader.spec.Graph == messages.NoGraph {
			job.leader, job.spec.AfterEach, job.spec.Scheduling.RequireHosts = leader, uint64(leader.id), false
			job.tasks, job.accepted = make([]simTask, simMaxTasks), true
			job.fillTasks(s, 0, 200*time.Millisecond, false)
		}
	}
}

func (s *simulation) makeGraph(job *simJob, kind messages.GraphKind) {
	job.spec.Graph = kind
	for i := range job.tasks {
		t := &job.tasks[i]
		for range min(i, s.IntN(3)) {
			first := 1 + s.IntN(i)
			t.parents = append(t.parents, messages.TaskRange{First: uint64(first), Last: uint64(min(first+pick(s, 0, 0, 4), i))})
		}
		stage, _ := (&messages.Stage{Name: pick(s, "a", "b"), CPUs: s.Int32N(3)}).Marshal()
		t.input.Node = &messages.Node{Stage: stage, After: messages.PackRanges(t.parents), Estimate: pick(s, 0, t.length)}
		if kind == messages.GrowingGraph {
			t.input.Number, t.input.Args = uint64(i+1), []string{strconv.Itoa(i), strconv.Itoa(pick(s, 0, 0, 0, 1, 2))}
		}
	}
}

// A call has two arguments: its name, which begins with the index of the submitter's task that it
// comes from, and its depth. At depth 0 it returns a checksum of its name and its parents' values.
// Otherwise it adds two calls of the next lower depth, and a third that takes their results.

func valueOf(name string, values []string) string {
	return fmt.Sprint(crc32.ChecksumIEEE(fmt.Append(nil, name, values)))
}

func expectedValue(name string, depth int, values []string) string {
	if depth == 0 {
		return valueOf(name, values)
	}
	seed := name + "/" + valueOf(name, values)
	return valueOf(seed+"c", []string{expectedValue(seed+"a", depth-1, nil), expectedValue(seed+"b", depth-1, nil)})
}

func (job *simJob) expectedValues() (values []string) {
	for i := range job.tasks {
		var taken []string
		for _, r := range job.tasks[i].parents {
			taken = append(taken, values[r.First-1:r.Last]...)
		}
		depth, _ := strconv.Atoi(job.tasks[i].input.Args[1])
		values = append(values, expectedValue(job.tasks[i].input.Args[0], depth, taken))
	}
	return values
}

// taskOf is the model of a launch's task. An added call shares that of the submitter's task that it comes from.
func (job *simJob) taskOf(launch *messages.TaskLaunch) *simTask {
	index := launch.Ref.Index
	if job.spec.Graph == messages.GrowingGraph {
		var input messages.TaskInput
		_ = input.Unmarshal(launch.Input)
		_, _ = fmt.Sscanf(input.Args[0], "%d", &index)
	}
	return &job.tasks[index]
}

// call gives a function's outcome. ready is false while a value that it must fetch is not stored yet.
func (s *simulation) call(job *simJob, launch *messages.TaskLaunch) (cause messages.Cause, stdout []byte, ready bool) {
	var input messages.TaskInput
	s.check(input.Unmarshal(launch.Input))
	var values []string
	given := cmp.Or(input.Values, new(messages.Values))
	for _, value := range given.Results {
		values = append(values, string(value.Inline))
	}
	fetched, err := messages.UnpackRanges(nil, given.Fetch, launch.Ref.Index)
	s.check(err)
	for _, r := range fetched {
		for number := r.First; number <= r.Last; number++ {
			if s.driver.dead || s.driver.store.Job(uint64(job.id)) == nil {
				return 0, nil, false
			}
			parent, err := s.driver.store.Job(uint64(job.id)).Task(task.Number(number).Index())
			if err != nil || parent.State != store.Succeeded {
				return 0, nil, false
			}
			values = append(values, string(parent.Result.Outcome.Stdout.Inline))
		}
	}
	name := input.Args[0]
	depth, _ := strconv.Atoi(input.Args[1])
	if depth == 0 {
		return messages.Succeeded, []byte(valueOf(name, values)), true
	}
	seed, lower, added := name+"/"+valueOf(name, values), strconv.Itoa(depth-1), new(messages.TaskChunk)
	added.Add(&messages.TaskInput{Args: []string{seed + "a", lower}})
	added.Add(&messages.TaskInput{Args: []string{seed + "b", lower}})
	added.Add(&messages.TaskInput{Args: []string{seed + "c", "0"}, Node: &messages.Node{After: messages.PackRanges([]messages.TaskRange{{First: 1, Last: 2}})}})
	stdout, _ = added.Marshal()
	return messages.Continued, stdout, true
}

// checkCalls checks that every success of a submitter's task has the right value.
func (s *simulation) checkCalls(job *simJob, stored *store.Job) {
	want, summary := job.expectedValues(), stored.Summary()
	for _, t := range s.tasksOf(stored, store.Succeeded) {
		var shown messages.TaskInput
		if s.check(shown.Unmarshal(t.Result.Input)); shown.Number == 0 {
			continue
		}
		if got := string(t.Result.Outcome.Stdout.Inline); got != want[shown.Number-1] {
			s.failf("call %d of job %d has the value %s, not %s", shown.Number, job.id, got, want[shown.Number-1])
		}
		s.exact++
	}
	if submitted := summary.Tasks - summary.Spawned; summary.End.Reason == "" && submitted != uint64(len(job.tasks)) {
		s.failf("job %d was sent %d calls, and has %d", job.id, len(job.tasks), submitted)
	}
}

// checkOrder checks that each result comes from an attempt that began after the attempts which gave
// its parents their results had ended, so that it has seen what those have made.
func (s *simulation) checkOrder(job *simJob, stored *store.Job) {
	tasks, theirs := s.tasksOf(stored, store.Any), []store.Task(nil)
	if leader := job.leader; leader != nil && !leader.removed && !leader.redoneAlone {
		theirs = s.tasksOf(s.driver.store.Job(uint64(leader.id)), store.Any)
		if end := stored.Summary().End; end.Reason == "" && len(theirs) != len(tasks) {
			s.failf("job %d has %d tasks, and its leader %d", job.id, len(tasks), len(theirs))
		}
	}
	for i, t := range tasks {
		var parents []store.Task
		for _, r := range job.tasks[i].parents {
			parents = append(parents, tasks[r.First-1:r.Last]...)
		}
		if i < len(theirs) && !job.missedRedo {
			parents = append(parents, theirs[i])
		}
		held := slices.ContainsFunc(parents, func(p store.Task) bool { return p.State != store.Succeeded })
		if end := stored.Summary().End; t.State == store.NoResult && end.Reason == "" && !held {
			s.failf("job %d has ended, and task %d could have run", job.id, i+1)
		}
		for _, parent := range parents {
			if t.State != store.Succeeded || job.redoneAlone {
				break
			}
			if parent.State != store.Succeeded || s.ended[parent.Result.ID].at > s.ended[t.Result.ID].began {
				s.failf("task %d of job %d has the result %v, which cannot have seen %v", i+1, job.id, t.Result, parent.Result)
			}
			s.edges++
		}
	}
}

// heldByLeader reports whether a job waits for a task of its leader that only a user could run again.
func (s *simulation) heldByLeader(job *simJob) bool {
	if job.leader == nil || job.leader.removed {
		return false
	}
	theirs := s.driver.store.Job(uint64(job.leader.id)).Summary()
	return theirs.End != nil && theirs.Succeeded < max(theirs.Tasks, s.driver.store.Job(uint64(job.id)).Summary().Tasks)
}

// extendFollowers does what the service does after an append.
func (s *simulation) extendFollowers(leader *simJob) {
	for _, job := range s.jobs {
		if job.leader == leader {
			s.requestThen(job, control.Change{Request: control.FollowAppend(), Follows: true}, func(error) { s.extendFollowers(job) })
		}
	}
}

// retryDownstream does what the service does, with the model's knowledge of the graph.
func (s *simulation) retryDownstream() {
	if len(s.jobs) == 0 {
		return
	}
	job := pick(s, s.jobs...)
	if len(job.tasks) == 0 || job.spec.Graph == messages.GrowingGraph {
		return
	}
	reached := []task.Number{task.Number(1 + s.IntN(min(len(job.tasks), 20)))}
	for i := range job.tasks {
		if slices.ContainsFunc(reached, func(n task.Number) bool {
			return slices.ContainsFunc(job.tasks[i].parents, func(r messages.TaskRange) bool { return r.First <= uint64(n) && uint64(n) <= r.Last })
		}) {
			reached = append(reached, task.Index(i).Number())
		}
	}
	s.redo(job, task.RangesOf(reached), false)
}

func (s *simulation) redo(job *simJob, tasks []messages.TaskRange, whole bool) {
	request := s.newChange(messages.ChangeRetry)
	request.Change.Tasks, request.Change.Downstream = tasks, true
	job.disturbed, job.changes.retried, job.retried = true, true, true
	s.requestThen(job, control.Change{Request: request, Recalls: whole}, func(err error) {
		if err != nil {
			job.missedRedo = true
			return
		}
		for _, other := range s.jobs {
			stored := s.driver.store.Job(uint64(other.id))
			switch {
			case stored == nil:
			case slices.Contains(control.MustSucceed(&other.spec), uint64(job.id)) && stored.Summary().Tasks > 0:
				s.redo(other, []messages.TaskRange{{First: 1, Last: stored.Summary().Tasks}}, true)
			case other.leader == job:
				s.redo(other, tasks, false)
			}
		}
	})
}
