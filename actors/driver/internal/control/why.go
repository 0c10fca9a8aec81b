package control

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// The rules of a WaitReason that are not the scheduler's.
const (
	ruleAfter   = "after"
	ruleHalt    = "halt"
	ruleInput   = "input"
	rulePaused  = "paused"
	ruleHolders = "holders"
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
	running, queued := c.attemptCounts(j)
	waiting := j.unfinishedTasks()
	waiting -= min(waiting, running+queued)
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
	case j.Paused:
		add(rulePaused, waiting, fmt.Sprintf("the job is paused; `muster resume %d` lets it go on", j.ID))
	case paused != "":
		add(ruleStore, waiting, "launches are paused: "+paused)
	case j.phase == recovering:
		add(ruleRestart, waiting, fmt.Sprintf(
			"the driver has restarted, and waits a moment for executors that may still run this job's tasks (%d not back yet)", len(c.awaited)))
	default:
		reasons = c.whyUnplaced(j)
		if unloaded := j.unloadedTasks(); unloaded > 0 {
			rule, text := c.whyUnloaded(j, unloaded, len(reasons) > 0)
			add(rule, unloaded, text)
		}
		reasons = append(reasons, c.whyBlocked(j)...)
	}
	if queued > 0 {
		add(ruleQueued, queued, fmt.Sprintf("%d short tasks are queued on executors, and start as cores come free", queued))
	}
	switch shortage := j.storage.input.reason; {
	case shortage != "":
		add(ruleStore, 0, api.InputWaits+shortage)
	case !j.Input.Sealed && j.Spec.AfterEach != 0:
		add(ruleInput, 0, fmt.Sprintf("job %d, whose inputs it takes, may get more", j.Spec.AfterEach))
	case !j.Input.Sealed && j.submitters > 0 && j.Spec.Work.Python != nil:
		add(ruleInput, 0, "its Python program may submit more calls")
	case !j.Input.Sealed && j.submitters > 0:
		add(ruleInput, 0, "the rest of the job's input has not arrived yet")
	case !j.Input.Sealed:
		add(ruleInput, 0, fmt.Sprintf("the submitter has gone before sending all input; the job fails unless it is back within %v", c.config.AbandonAfter))
	}
	return reasons
}

// explainedStages bounds the stages of a job that Why speaks of.
const explainedStages = 8

// whyUnplaced has the scheduler's reasons for the tasks that wait in the window.
func (c *Control) whyUnplaced(j *job) (reasons []messages.WaitReason) {
	holders, explained := "", 0
	for set, s := range j.sets() {
		if j.graph != nil && (s == nil || s.open <= s.started) {
			continue
		}
		for _, reason := range c.scheduler.Why(c.now, set) {
			if reason.Rule == scheduler.RuleHostFault {
				reason.Text = strings.TrimSuffix(reason.Text+": "+c.faultsText(j), ": ")
			}
			reason.Rule, reason.Text = c.rewordForFleet(reason.Rule, reason.Text)
			text := strings.ReplaceAll(reason.Text, "muster update JOB", fmt.Sprint("muster update ", j.ID))
			if s != nil && s.label() != "" {
				text = inReason(s.label()) + ": " + text
			}
			if at := slices.IndexFunc(reasons, func(r messages.WaitReason) bool { return r.Text == text }); at >= 0 {
				reasons[at].Tasks += uint64(reason.Tasks)
			} else {
				reasons = append(reasons, messages.WaitReason{Rule: string(reason.Rule), Tasks: uint64(reason.Tasks), Text: text})
			}
		}
		if holders == "" {
			holders = c.holdersText(set)
		}
		if explained++; explained == explainedStages {
			break
		}
	}
	if holders != "" {
		reasons = append(reasons, messages.WaitReason{Rule: ruleHolders, Text: holders})
	}
	return reasons
}

// namedHolders bounds the jobs that a reason names.
const namedHolders = 5

// holdersText names the jobs and users that hold the room which a job's tasks wait for, or is empty.
func (c *Control) holdersText(set scheduler.SetID) string {
	var parts []string
	var largest *job
	others, otherCores := 0, 0
	for _, holder := range c.scheduler.Holders(set) {
		other := c.bySet[holder.Set]
		if other == nil || len(parts) == namedHolders {
			others, otherCores = others+1, otherCores+holder.Cores
			continue
		}
		name := strings.TrimSpace(fmt.Sprintf("job %d %s", other.ID, other.Spec.Name))
		parts = append(parts, inReason(fmt.Sprintf("%s of %s (%s)", name, other.Spec.User, counted(holder.Cores, "core"))))
		if largest == nil && !holder.Preemptible && other.phase == running && other.Spec.Work.InProcesses() && holder.GivesWay {
			largest = other
		}
	}
	if others > 0 {
		parts = append(parts, fmt.Sprintf("%s (%s)", counted(others, "other job"), counted(otherCores, "core")))
	}
	if len(parts) == 0 {
		return ""
	}
	text := "the room is held by " + strings.Join(parts, ", ")
	if largest != nil {
		text += fmt.Sprintf("; %s can have job %d give way to better claims with `muster update %[2]d --preemptible`", inReason(largest.Spec.User), largest.ID)
	}
	return text
}

// inReason keeps a name from passing for advice: a reason has its commands in backticks, and the page offers those for copying.
func inReason(name string) string { return strings.ReplaceAll(name, "`", "'") }

func tasksWait(n uint64) string {
	if n == 1 {
		return "1 task waits"
	}
	return fmt.Sprintf("%d tasks wait", n)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// PoolWarning says that the driver has a pool file which lacks a job's pool, or is empty.
func (c *Control) PoolWarning(pool string) string {
	pools := c.config.Scheduler.Pools
	if pool == "" || pool == scheduler.DefaultPool || len(pools) == 0 || slices.ContainsFunc(pools, func(p scheduler.PoolConfig) bool { return p.Name == pool }) {
		return ""
	}
	var names []string
	for _, p := range pools[:min(len(pools), 10)] {
		names = append(names, p.Name)
	}
	return fmt.Sprintf("the driver's pool file has no pool %q, so it gets weight 1 and no limits; the file has %s", pool, strings.Join(names, ", "))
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
			rule, text := c.rewordForFleet(scheduler.RuleNoExecutors, misfit)
			return string(rule), text
		}
		return string(scheduler.RuleTooLarge), misfit
	}
	if j.graph != nil && !j.graph.whole {
		return ruleInput, "the job starts once the driver has read all its tasks"
	}
	if j.isGang() && !j.Input.Sealed {
		return string(scheduler.RuleGang), "the gang starts once all its input has arrived"
	}
	if lanes := j.source.lanes; lanes != nil {
		if absent := lanes.absentHosts(c.fleet); len(absent) > 0 {
			return string(scheduler.RuleRequire), fmt.Sprintf("%s for required hosts, among them %s", tasksWait(tasks), absentText(absent))
		}
	}
	if j.share.standing != admitted {
		return ruleWindow, tasksWait(tasks) + " in line: the waiting tasks of other jobs fill the driver's memory"
	}
	return ruleWindow, tasksWait(tasks) + " further back in line: the driver schedules a window of each job at a time"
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
	if j := c.jobs[id]; j != nil && j.takesResults() && j.phase != recovering {
		if c.awaitsAllExecutors() {
			return noneBackText
		}
		return c.misfit(j)
	}
	return "" // a local job has failed with that reason instead, and a recovering one's executors are on their way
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
