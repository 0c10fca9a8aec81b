package control_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/messages"
)

// lines gathers text.
type lines []string

func (l *lines) add(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

// addIf returns l, so that a few words that each have their condition can be listed in a row.
func (l *lines) addIf(holds bool, format string, args ...any) *lines {
	if holds {
		l.add(format, args...)
	}
	return l
}

func (l *lines) String() string { return strings.Join(*l, ", ") }

func words(format string, args ...any) *lines { return new(lines).addIf(true, format, args...) }

// render words all of a Ready, in its order. A wake-up that an earlier Ready has asked for is not repeated.
func (s *story) render(ready *control.Ready) (out lines) {
	if reflect.TypeFor[control.Ready]().NumField() != 10 || reflect.TypeFor[control.Write]().NumField() != 11 {
		s.t.Fatal("a Ready or a Write has a member that the stories do not show")
	}
	for _, send := range ready.Sends {
		for _, text := range s.renderMessage(s.executors[send.Address], send.Message) {
			out.add("to %s: %s", send.Address, text)
		}
	}
	for _, member := range ready.Members {
		out.addIf(member.Join, "admit %s", member.Executor).addIf(!member.Join, "evict %s", member.Executor)
	}
	if batch := ready.Batch; batch != nil {
		for i := range batch.Writes {
			out = append(out, renderWrite(&batch.Writes[i])...)
		}
		out.addIf(batch.Interim, "write at leisure").addIf(batch.Urgent, "sync at once").addIf(!batch.Urgent, "sync")
	}
	for _, load := range ready.Loads {
		if load.Leader != 0 {
			out.add("read the successes of job %d for job %d", load.Leader, load.Job)
			continue
		}
		out.add("%s", words("load up to %d tasks from %d.%d", load.Tasks, load.Job, load.From.Index+1).addIf(load.Gang, "the whole gang").addIf(load.Outline, "for the outline"))
	}
	for _, id := range ready.Lookups {
		out.add("look up job %d", id)
	}
	for _, reopen := range ready.Reopens {
		out.add("reopen job %d: %s", reopen.Job, renderChange(reopen.Change))
	}
	for _, removal := range ready.Removals {
		out.add("%s", words("remove jobs %v", removal.Jobs).addIf(removal.Expired, "if expired"))
	}
	for _, answer := range ready.Answers {
		text := words("ok").addIf(answer.Outcome.Tasks > 0, "%d tasks", answer.Outcome.Tasks).String()
		if answer.Err != nil {
			text = s.withoutFolder(answer.Err.Error())
		}
		out.add("answer %q: %s", s.callers[answer.To], text)
	}
	out.addIf(ready.WakeAfter > 0 && s.now+ready.WakeAfter != s.wakeAt, "wake in %v", ready.WakeAfter)
	return out
}

func (s *story) withoutFolder(text string) string { return strings.ReplaceAll(text, s.dir, "STATE") }

func (s *story) attemptName(ref messages.AttemptRef) string {
	return fmt.Sprintf("%d.%d#%d", s.runs[ref.Run].job, ref.Index+1, ref.Attempt)
}

func (s *story) runName(id uint64) string {
	r := s.runs[id]
	if r.serial > 1 {
		return fmt.Sprintf("job %d (run %d)", r.job, r.serial)
	}
	return fmt.Sprint("job ", r.job)
}

func (s *story) renderMessage(to *executor, message messages.Message) (out lines) {
	switch m := message.(type) {
	case *messages.RegisteredExecutor:
		out.add("registered")
	case *messages.LaunchTask:
		for i := range m.Jobs {
			out.add("%s", s.renderTemplate(&m.Jobs[i]))
		}
		var names []string
		for _, launch := range m.Tasks {
			names = append(names, s.attemptName(launch.Ref))
			if t := launch.Terms; t != nil && t.Needs != nil && t.Needs.Memory > 0 {
				names = append(names, fmt.Sprintf("with %d bytes", t.Needs.Memory))
			}
			if t := launch.Terms; t != nil && t.Staleness != messages.MayBeFresh {
				names = append(names, t.Staleness.String())
			}
			if p := launch.Placement; p != nil && p.GPUs != nil {
				names = append(names, fmt.Sprint("with GPUs ", p.GPUs))
			}
		}
		out.addIf(names != nil, "launch %s", strings.Join(names, " "))
	case *messages.KillTask:
		var names []string
		for _, id := range m.Attempts {
			at := slices.IndexFunc(to.held, func(held messages.TaskStatus) bool { return held.Ref.ID == id })
			names = append(names, s.attemptName(to.held[at].Ref))
		}
		out.add("%s", words("kill %s", strings.Join(names, " ")).addIf(m.Force, "at once").addIf(m.KeepOutput, "keep output").addIf(m.Requeued, "requeued"))
	case *messages.UpdateJob:
		out.addIf(m.Ended, "%s has ended", s.runName(m.Run)).addIf(!m.Ended, "%s is watched: %v", s.runName(m.Run), m.Watched)
	case *messages.HeartbeatAck:
		text := words("forget reports up to %d", m.Synced)
		if m.Partial != nil {
			text.add("and up to %d but for %d runs", m.Partial.Synced, len(m.Partial.UnwrittenRuns))
		}
		out.add("%s", text)
	default:
		out.add("%T", m)
	}
	return out
}

// renderTemplate also learns which job a run belongs to.
func (s *story) renderTemplate(job *messages.JobTemplate) *lines {
	if _, known := s.runs[job.Run]; !known {
		s.runsOf[job.Job]++
		s.runs[job.Run] = run{job.Job, s.runsOf[job.Job]}
	}
	env := job.Work.Command.Env
	return words("template of %s", s.runName(job.Run)).addIf(job.CPUs > 1, "%d cpus", job.CPUs).addIf(env != nil, "%s", strings.Join(env, " "))
}

func renderWrite(w *control.Write) (out lines) {
	out.addIf(w.Overtake, "give up the unwritten records of job %d", w.Job)
	for i := range w.Results {
		r, kind := &w.Results[i], "result"
		if r.Superseded {
			kind = "attempt"
		}
		started, o := time.Unix(0, r.Started).Sub(began), &r.Outcome
		text := words("record %s %d.%d#%d: %s", kind, w.Job, r.Index+1, r.Attempt, o.Describe())
		text.addIf(r.Host != "", "on %s", r.Host).addIf(started+o.Duration > 0, "from %v for %v", started, o.Duration)
		if o.Stdout != nil {
			text.add("printed %q", o.Stdout.Inline)
		}
		out.add("%s", text.addIf(w.FreeInputs && !r.Superseded && o.Cause == messages.Succeeded, "free its block"))
	}
	out.addIf(w.Dropped != nil, "drop blobs %v", w.Dropped).addIf(w.Broken != "", "seal job %d: %s", w.Job, w.Broken)
	for _, spawn := range w.Spawns {
		out.add("add the tasks of %d.%d", w.Job, spawn.By+1)
	}
	if c := w.Copy; c != nil {
		out.add("%s", words("copy %d inputs from job %d to job %d", c.Tasks, c.From, w.Job).addIf(c.Seal, "seal"))
	}
	if w.Change != nil {
		out.add("change job %d: %s", w.Job, renderChange(w.Change))
	}
	out.addIf(w.End != nil, "end job %d: %s", w.Job, renderEnd(w.End)).addIf(w.Freed != nil, "free blobs %v", w.Freed)
	return out
}

func renderChange(record *control.ChangeRecord) *lines {
	text := words("%s", strings.TrimPrefix(record.Kind.String(), "Change"))
	for _, r := range record.Tasks {
		text.add("tasks %d-%d", r.First, r.Last)
	}
	return text.addIf(record.NewRun, "new run").addIf(record.NoRedo, "no redo")
}

func renderEnd(end *messages.JobEnd) string {
	if end == nil {
		return "not ended"
	}
	return words("%s", control.StateName(end.State)).addIf(end.Reason != "", "%s", end.Reason).addIf(end.HaltExitCode != 0, "exit %d", end.HaltExitCode).String()
}
