package control

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// Loaded hands more of a job's tasks to the scheduler.
func (c *Control) Loaded(m *Loaded) {
	c.budget.held -= m.Load.reserved
	c.reviveOffers()
	j := c.byRun[m.Load.Run]
	if j == nil || j.phase >= halting {
		return
	}
	j.source.loading, j.source.failure = false, ""
	if m.Load.Leader != 0 && (m.Err != nil || m.Load.generation != j.source.generation) {
		j.graph.follower.due = true
	}
	switch {
	case m.Load.generation != j.source.generation:
	case m.Err == nil && m.Load.Leader != 0:
		c.addSuccesses(j, m)
	case m.Err == nil && m.Load.Outline:
		c.addOutline(j, m)
	case m.Err == nil && j.graph != nil:
		c.inputsLoaded(j, m)
	case m.Err == nil:
		c.addTasks(j, m)
	case m.Passing:
		j.source.failure = m.Err.Error()
		c.setDeadline(j, &j.readAgainAt, readPause)
	default:
		c.stop(j, brokenBy(m.Err.Error()))
	}
	c.feed(j)
	c.applyDecisions()
	c.resumeDeferred()
}

// takeFirstLoad takes the tasks that came with a small job, if it would have asked for them anyway.
func (c *Control) takeFirstLoad(j *job, m *Loaded) {
	bytes := inputBytes(m.Inputs) + len(m.Inputs)*taskOverhead
	if !j.isGang() && bytes <= min(c.lookahead(j)*j.share.taskBytes(), c.free(j)) {
		c.addTasks(j, m)
	}
}

func inputBytes(inputs [][]byte) (bytes int) {
	for _, input := range inputs {
		bytes += len(input)
	}
	return bytes
}

func (c *Control) addTasks(j *job, m *Loaded) {
	if len(m.Inputs) > 0 {
		j.share.meanInput = min(inputBytes(m.Inputs)/len(m.Inputs), c.config.MaxTaskBytes) + 1
	}
	j.source.placed = j.source.placed || m.Placed
	if c.choose(j, m); len(m.Indexes) == 0 {
		return
	}
	var prefer [][]scheduler.Location
	if m.Placed {
		prefer = make([][]scheduler.Location, len(m.Inputs))
		for i, encoded := range m.Inputs {
			var input messages.TaskInput
			_ = input.Unmarshal(encoded) // the executor fails a garbled task
			prefer[i] = c.preferences(&input, j.Spec.Scheduling.RequireHosts)
		}
	}
	if err := c.scheduler.AddTasks(c.now, j.set, len(m.Indexes), prefer); err != nil {
		c.stop(j, brokenBy(err.Error()))
		return
	}
	first := j.window.add(m.Indexes, m.Inputs)
	c.noteLoad(j)
	j.share.activeAt, j.share.judgedIn = c.now, fleetState{}
	for i, index := range m.Indexes {
		p := first + position(i)
		if len(m.Earlier)+len(m.Before) > 0 {
			c.restorePast(j, p, past{m.Earlier[index], m.Before[index]}, 0)
		}
		if succeeded, hasResult := m.Ended[index]; hasResult {
			c.restoreMember(j, p, succeeded)
		}
	}
	for i := 0; i < len(m.Indexes) && j.takesTasks(); i++ {
		switch p := first + position(i); {
		case j.isGang() && j.Failed > 0: // the last driver recorded only a part of the gang's failure
			c.reject(j, p, messages.Killed, gangFailed)
		case len(m.Inputs[i]) > c.config.MaxTaskBytes:
			c.reject(j, p, messages.TooLarge, c.tooLarge(m.Indexes[i], m.Inputs[i]))
		case m.Placed && j.Spec.Scheduling.RequireHosts:
			c.failIfElsewhere(j, p, prefer[i])
		}
	}
}

// preferences are the hosts that a task names or, failing that, the executors that hold its largest file.
func (c *Control) preferences(input *messages.TaskInput, required bool) (places []scheduler.Location) {
	for _, host := range input.Prefer {
		places = append(places, scheduler.Location{Host: host})
	}
	if len(places) > 0 || len(input.Files) == 0 || required {
		return places
	}
	largest := slices.MaxFunc(input.Files, func(a, b messages.File) int { return cmp.Compare(a.Data.Len(), b.Data.Len()) })
	for _, e := range c.fleet.Holders(largest.Data.Blob) {
		if worthPreferring(e, &largest) {
			places = append(places, scheduler.Location{Host: e.Spec.Host, Executor: e.Spec.ID})
		}
	}
	return places
}

// restorePast gives a task that has entered the window its earlier attempts, of which so many failures were free.
func (c *Control) restorePast(j *job, p position, past past, free int) {
	if past.before > 0 {
		if j.before == nil {
			j.before = map[position]int32{}
		}
		j.before[p] = past.before
	}
	failures, earlier := -free, past.earlier
	for i := range earlier {
		j.noteAttempt(p, earlier[i].ID)
		j.noteFailure(p, &earlier[i])
		if earlier[i].Outcome.Cause.Counts() {
			failures++
		}
	}
	if len(earlier) > 0 {
		c.scheduler.RestoreFailures(j.setOf(p), p.inSet(), failures)
	}
}

// restoreMember takes in a member of a gang that has its result. It runs again if another member fails.
func (c *Control) restoreMember(j *job, p position, succeeded bool) {
	c.scheduler.RestoreEnded(c.now, j.set, int(p), succeeded, &c.decisions)
	if succeeded {
		j.noteSpentBlock(j.window.input(p))
	}
}

// reject fails a task that can never be launched.
func (c *Control) reject(j *job, p position, cause messages.Cause, text string) {
	if c.endInScheduler(j, p) {
		c.taskEndedUnrun(j, p, *unrun(cause, text))
	}
}

func unrun(cause messages.Cause, text string) *messages.Outcome {
	return &messages.Outcome{Cause: cause, ExitCode: messages.NoExitCode, Error: text}
}

// endInScheduler has the scheduler give a task up, and reports whether the task had not ended there before.
func (c *Control) endInScheduler(j *job, p position) bool {
	set := j.setOf(p)
	c.scheduler.FailTask(c.now, set, p.inSet(), &c.decisions)
	_, ended := c.takeEnd(func(end scheduler.TaskEnd) bool { return end.Set == set && end.Index == p.inSet() })
	return ended
}

// dropFromWindow takes a task out with no result.
func (c *Control) dropFromWindow(j *job, p position) {
	c.endInScheduler(j, p)
	j.release(p)
}

func (c *Control) tooLarge(index task.Index, encoded []byte) string {
	var input messages.TaskInput
	_ = input.Unmarshal(encoded) // read only for its number
	return fmt.Sprintf("task %d is %d bytes when serialized, over the limit of %d; pass long values in a file",
		task.NumberOf(index, &input), len(encoded), c.config.MaxTaskBytes)
}

// abridge shortens an oversized input to what identifies its task in a listing.
func abridge(encoded []byte) []byte {
	const keptArgs, keptBytes = 8, 64
	var input messages.TaskInput
	_ = input.Unmarshal(encoded) // a garbled input is shown as empty
	short := messages.TaskInput{Number: input.Number}
	if input.Node != nil {
		short.Node = &messages.Node{ID: clipped(input.Node.ID)}
	}
	for _, arg := range input.Args[:min(len(input.Args), keptArgs)] {
		if len(arg) > keptBytes {
			arg = arg[:keptBytes] + "..."
		}
		short.Args = append(short.Args, arg)
	}
	abridged, _ := short.Marshal() // a TaskInput has no member that can fail
	return abridged
}
