package driver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/messages"
)

// running counts the attempts that have started, for each of some runs.
func (d *DriverActor) running(runs []uint64) []uint64 {
	counts := make([]uint64, len(runs))
	for i, run := range runs {
		if job := d.byRun[run]; job != nil {
			status, _ := d.scheduler.Status(job.Set)
			counts[i] = uint64(status.Running)
		}
	}
	return counts
}

func (d *DriverActor) runningTasks(job *jobs.Job) (tasks []service.RunningTask) {
	now := d.now
	for handle, a := range d.attempts.Of(job) {
		if e := d.fleet.ByHandle(handle); !a.Queued {
			tasks = append(tasks, service.RunningTask{
				Index: a.Ref.Index, Input: a.Input, Attempt: a.Ref.Attempt, Host: e.Spec.Host, Executor: e.Spec.ID,
				Locality: a.Locality, Speculative: a.Speculative, Elapsed: now - a.Since,
			})
		}
	}
	return tasks
}

// why gives the reasons for the tasks that are loaded. Those of the driver overrule the scheduler's.
func (d *DriverActor) why(job *jobs.Job) (reasons []messages.WaitReason) {
	status, _ := d.scheduler.Status(job.Set)
	add := func(rule string, tasks int, text string) {
		reasons = append(reasons, messages.WaitReason{Rule: rule, Tasks: uint64(tasks), Text: text})
	}
	switch {
	case job.End != nil:
		add("halt", status.Waiting, job.End.Reason+"; the job ends when its running tasks do")
	case d.pause() != "":
		add("store", status.Waiting, "launches are paused: "+d.pause())
	case job.Recovered && len(d.awaited) > 0:
		add("restart", status.Waiting, fmt.Sprintf(
			"the driver has restarted, and waits a moment for executors that may still run this job's tasks (%d not back yet)", len(d.awaited)))
	default:
		for _, reason := range d.scheduler.Why(d.now, job.Set) {
			add(string(reason.Rule), reason.Tasks, reason.Text)
		}
	}
	if status.Queued > 0 {
		add("queued", status.Queued, fmt.Sprintf("%d short tasks are queued on executors, and start as cores come free", status.Queued))
	}
	return reasons
}

func (d *DriverActor) executors() []messages.ExecutorStatus {
	listed := []messages.ExecutorStatus{}
	for e := range d.fleet.All() {
		if e.Phase != fleet.Admitting {
			listed = append(listed, d.executorStatus(e))
		}
	}
	slices.SortFunc(listed, func(a, b messages.ExecutorStatus) int {
		return cmp.Or(cmp.Compare(a.Rack, b.Rack), cmp.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID))
	})
	return listed
}

func (d *DriverActor) executorStatus(e *fleet.Executor) messages.ExecutorStatus {
	core, _ := d.scheduler.ExecutorStatus(e.Handle)
	s := messages.ExecutorStatus{
		ID: e.Spec.ID, Host: e.Spec.Host, Rack: e.Spec.Rack, CPUs: e.Spec.CPUs, CPUsUsed: e.Spec.CPUs - int32(core.FreeCores),
		Memory: e.Spec.Memory, GPUs: e.Spec.GPUs, Resources: messages.Amounts(e.Spec.Resources), State: "active", Speed: core.Speed,
		Running: uint64(core.Running), Succeeded: e.Succeeded, Failed: e.Failed, Address: e.Spec.Address, Label: e.Spec.Label,
		ExcludedSeconds: max(core.ExcludedUntil-d.now, 0).Seconds(),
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
	case s.ExcludedSeconds > 0:
		s.State = "excluded"
	}
	return s
}

func (d *DriverActor) pools() []messages.PoolStatus {
	listed := []messages.PoolStatus{}
	for _, p := range d.scheduler.Pools() {
		listed = append(listed, messages.PoolStatus{
			Name: p.Name, Mode: strings.ToLower(p.Mode.String()), Weight: int32(p.Weight), MinShare: int32(p.MinShare),
			Jobs: uint64(p.Sets), Running: uint64(p.Running), Waiting: uint64(p.Waiting), Cores: uint64(p.Cores), Due: p.Due,
		})
	}
	return listed
}

func (d *DriverActor) drainNamed(idOrHost string) (drained []messages.ExecutorStatus) {
	for e := range d.fleet.All() {
		if e.Spec.ID == idOrHost || e.Spec.Host == idOrHost {
			d.drain(e)
			drained = append(drained, d.executorStatus(e))
		}
	}
	return drained
}
