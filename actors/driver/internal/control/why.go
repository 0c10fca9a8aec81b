package control

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// The rules of a WaitReason that are not the scheduler's.
const (
	ruleAfter   = "after"
	ruleHalt    = "halt"
	ruleInput   = "input"
	ruleQueued  = "queued"
	ruleRestart = "restart"
	ruleStore   = "store"
	ruleWindow  = "window"
)

// Why says what holds a job's waiting tasks back. It is empty for a job that has ended.
func (c *Control) Why(id JobID) []messages.WaitReason {
	j := c.jobs[id]
	if j == nil || j.phase > ending {
		return nil
	}
	var reasons []messages.WaitReason
	add := func(rule string, tasks uint64, text string) {
		reasons = append(reasons, messages.WaitReason{Rule: rule, Tasks: tasks, Text: text})
	}
	status, _ := c.scheduler.Status(j.set)
	waiting := j.Input.Tasks - j.Succeeded - j.Failed
	waiting -= min(waiting, uint64(status.Running+status.Queued))
	paused := c.pauseOf(j)
	switch {
	case j.phase == ending && paused != "":
		return []messages.WaitReason{{Rule: ruleStore, Text: "its last results cannot be written: " + paused}}
	case j.phase == ending:
		return nil
	case j.phase == blocked:
		return []messages.WaitReason{{Rule: ruleAfter, Tasks: waiting, Text: c.dependencyText(j)}}
	case j.End != nil:
		add(ruleHalt, waiting, j.End.Reason+"; the job ends when its running tasks do")
	case paused != "":
		add(ruleStore, waiting, "launches are paused: "+paused)
	case j.phase == recovering:
		add(ruleRestart, waiting, fmt.Sprintf(
			"the driver has restarted, and waits a moment for executors that may still run this job's tasks (%d not back yet)", len(c.awaited)))
	default:
		for _, reason := range c.scheduler.Why(c.now, j.set) {
			add(string(reason.Rule), uint64(reason.Tasks), reason.Text)
		}
		if unloaded := j.unloadedTasks(); unloaded > 0 {
			rule, text := c.whyUnloaded(j, unloaded, len(reasons) > 0)
			add(rule, unloaded, text)
		}
	}
	if status.Queued > 0 {
		add(ruleQueued, uint64(status.Queued), fmt.Sprintf("%d short tasks are queued on executors, and start as cores come free", status.Queued))
	}
	switch shortage := j.storage.input.reason; {
	case shortage != "":
		add(ruleStore, 0, "its input waits: "+shortage)
	case !j.Input.Sealed && j.submitters > 0:
		add(ruleInput, 0, "the rest of the job's input has not arrived yet")
	case !j.Input.Sealed:
		add(ruleInput, 0, fmt.Sprintf("the submitter has gone before sending all input; the job fails unless it is back within %v", c.config.AbandonAfter))
	}
	return reasons
}

func (c *Control) pauseOf(j *job) string {
	if own := j.storage.pause(); own != "" {
		return own
	}
	return c.pause()
}

// whyUnloaded explains the tasks that wait in the store. explained says that some in the window have a reason.
func (c *Control) whyUnloaded(j *job, tasks uint64, explained bool) (rule, text string) {
	if j.source.failure != "" {
		return ruleStore, "its tasks cannot be read just now, and the driver keeps trying: " + j.source.failure
	}
	if misfit := c.misfit(j); misfit != "" && !explained {
		if c.fleet.Cores() == 0 {
			return string(scheduler.RuleNoExecutors), misfit
		}
		return string(scheduler.RuleTooLarge), misfit
	}
	if j.isGang() && !j.Input.Sealed {
		return string(scheduler.RuleGang), "the gang starts once all its input has arrived"
	}
	if lanes := j.source.lanes; lanes != nil {
		if absent := lanes.absentHosts(c.fleet); len(absent) > 0 {
			return string(scheduler.RuleRequire), fmt.Sprintf("tasks (%d) wait for the hosts that they require, among them %s", tasks, absentText(absent))
		}
	}
	if j.share.standing != admitted {
		return ruleWindow, fmt.Sprintf("its tasks (%d) wait their turn: the waiting tasks of other jobs fill the driver's memory", tasks)
	}
	return ruleWindow, fmt.Sprintf("later tasks (%d) wait their turn: the driver schedules a window of each job at a time", tasks)
}

func absentText(hosts []string) string {
	const named = 4
	if len(hosts) > named {
		hosts = append(slices.Clip(hosts[:named]), fmt.Sprintf("%d more", len(hosts)-named))
	}
	if len(hosts) == 1 {
		return "host " + hosts[0] + " (no executor there)"
	}
	return "hosts " + strings.Join(hosts, ", ") + " (no executor there)"
}

// Misfit says why no executor known now could run a job, or is empty.
func (c *Control) Misfit(id JobID) string {
	if j := c.jobs[id]; j != nil && j.takesResults() {
		return c.misfit(j)
	}
	return "" // a local job has failed with that reason instead
}

func (c *Control) misfit(j *job) string {
	set := c.taskSet(j)
	if set.Tasks = 1; j.isGang() {
		set.Tasks = max(int(j.Input.Tasks), 1)
	}
	if err := c.scheduler.Fits(set); err != nil {
		return err.Error()
	}
	return ""
}
