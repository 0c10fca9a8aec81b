package control

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/driver/internal/forecast"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// The methods of this file and of why.go are questions. They decide nothing and add nothing to the Ready.

// Activity is what a run's records do not say about it.
type Activity struct {
	// Running counts its attempts that have started, also once it has ended.
	Running uint64
	// Dependent counts its tasks that wait for other tasks.
	Dependent uint64
	// Blocked says that the job which it runs after has not succeeded yet.
	Blocked bool
	// Retrying is nil unless tasks that have failed are being tried again.
	Retrying *messages.RetryingTasks
	Forecast forecast.Forecast
	Python   PythonActivity
}

// Activities answers for each of some runs.
func (c *Control) Activities(runs []uint64) []Activity {
	activities := make([]Activity, len(runs))
	for i, run := range runs {
		if j := c.byRun[run]; j != nil {
			running, _ := c.attemptCounts(j)
			activities[i] = Activity{Running: running, Dependent: j.dependentTasks(), Blocked: j.phase == blocked}
			activities[i].Retrying, activities[i].Forecast = j.retryingTasks(), c.forecastOf(j)
			activities[i].Python = j.pythonActivity()
		}
	}
	return activities
}

// RunningCounts has the number of started attempts of each unfinished job that has any.
func (c *Control) RunningCounts() map[JobID]uint64 {
	counts := map[JobID]uint64{}
	for _, j := range c.unfinished {
		if j.attempts > 0 {
			counts[j.ID], _ = c.attemptCounts(j)
		}
	}
	return counts
}

// RunningTask is an attempt that has started and not ended.
type RunningTask struct {
	Index                    task.Index
	Input                    []byte
	Attempt                  int32
	Host, Executor, Locality string
	Speculative              bool
	Elapsed                  time.Duration
	// Unreachable says that the connection to its executor has broken.
	Unreachable bool
}

// RunningTasks lists those of a run.
func (c *Control) RunningTasks(run uint64) (tasks []RunningTask) {
	j := c.byRun[run]
	if j == nil {
		return nil
	}
	for _, a := range c.attempts.of(j) {
		if a.state != messages.TaskQueued {
			tasks = append(tasks, RunningTask{
				Index: task.Index(a.ref.Index), Input: j.window.input(a.position), Attempt: a.ref.Attempt, Host: a.on.Spec.Host, Executor: a.on.Spec.ID,
				Locality: a.locality, Speculative: a.speculative, Elapsed: c.now - a.since, Unreachable: a.on.Suspect,
			})
		}
	}
	return tasks
}

// Executors lists the members of the cluster, by rack and host.
func (c *Control) Executors() []messages.ExecutorStatus {
	listed := []messages.ExecutorStatus{}
	for e := range c.fleet.All() {
		if e.Phase != fleet.Admitting {
			listed = append(listed, c.executorStatus(e))
		}
	}
	slices.SortFunc(listed, func(a, b messages.ExecutorStatus) int {
		return cmp.Or(cmp.Compare(a.Rack, b.Rack), cmp.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID))
	})
	return listed
}

func (c *Control) executorStatus(e *fleet.Executor) messages.ExecutorStatus {
	core, _ := c.scheduler.ExecutorStatus(e.Handle)
	s := messages.ExecutorStatus{
		ID: e.Spec.ID, Host: e.Spec.Host, Rack: e.Spec.Rack, CPUs: e.Spec.CPUs, CPUsUsed: e.Spec.CPUs - int32(core.FreeCores),
		Memory: e.Spec.Memory, GPUs: e.Spec.GPUs, Resources: messages.Amounts(e.Spec.Resources), State: "active", Speed: core.Speed,
		Running: uint64(core.Running), Succeeded: e.Succeeded, Failed: e.Failed, Address: e.Spec.Address, Label: e.Spec.Label,
		ExcludedSeconds: max(core.ExcludedUntil-c.now, 0).Seconds(), Build: e.Spec.Build, Containment: e.Spec.Containment, Faults: c.faultsOf(e),
	}
	for _, f := range e.Spec.Functions {
		s.Functions = append(s.Functions, f.Label())
	}
	switch {
	case e.Suspect:
		s.State = "unreachable"
	case e.Draining:
		s.State = "draining"
	case e.Phase != fleet.Active:
		s.State = "joining"
	case e.Fault != "":
		s.State = "sick"
	case s.ExcludedSeconds > 0:
		s.State = "excluded"
	}
	return s
}

// Pools lists the pools that are configured or have jobs.
func (c *Control) Pools() []messages.PoolStatus {
	unloaded := map[string]uint64{}
	for _, j := range c.unfinished {
		if j.takesTasks() {
			unloaded[cmp.Or(j.Spec.Scheduling.Pool, scheduler.DefaultPool)] += j.unloadedTasks()
		}
	}
	listed := []messages.PoolStatus{}
	for _, p := range c.scheduler.Pools() {
		listed = append(listed, messages.PoolStatus{
			Name: p.Name, Mode: strings.ToLower(p.Mode.String()), Weight: int32(p.Weight), MinShare: int32(p.MinShare),
			Jobs: uint64(p.Sets), Running: uint64(p.Running), Waiting: uint64(p.Waiting) + unloaded[p.Name], Cores: uint64(p.Cores), Due: p.Due,
			MaxShare: int32(p.MaxShare), Preemptible: p.Preemptible,
		})
	}
	return listed
}
