package control

import (
	"cmp"
	"errors"
	"slices"

	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
	"github.com/muster/muster/scheduler/dag"
)

// This file moves a graph's ready tasks into the window. Each stage has its own part of the job's
// lookahead, so that one whose tasks cannot be placed does not keep the others out.

func (g *graph) makeDue(s *stage) {
	if !s.due {
		s.due, g.due = true, append(g.due, s)
	}
}

// roomMade notes that a task of the window has started or left, after which its stage may take another.
func (g *graph) roomMade(p position) {
	if s := g.stages[p.stage()]; s.backlogged {
		g.makeDue(s)
	}
}

func (c *Control) stageQuota(j *job) int { return max(c.lookahead(j)/max(j.graph.backlogged, 1), 1) }

func (c *Control) admitReady(j *job) {
	g := j.graph
	c.woken = g.dag.Woken(c.woken[:0])
	for _, number := range c.woken {
		g.makeDue(g.stages[number])
	}
	taken := c.takeReported(j)
	switch {
	case j.share.standing != admitted:
	case j.horizon < scheduler.MaxTasks && g.has(task.Index(j.horizon-1)) && g.dag.State(j.horizon-1) != dag.Blocked:
		// A local job's reader has fallen behind, and can go on only with this task.
		if g.dag.State(j.horizon-1) == dag.Ready && c.takeIfAtHand(j, task.Index(j.horizon-1)) {
			taken = append(taken, task.Index(j.horizon-1))
		}
	default:
		for _, s := range g.due {
			g.setBacklogged(s, true)
		}
		g.due = slices.DeleteFunc(g.due, func(s *stage) bool {
			taken, s.due = c.takeReady(j, s, taken)
			return !s.due
		})
	}
	c.admit(j, taken)
}

func (g *graph) setBacklogged(s *stage, backlogged bool) {
	if s.backlogged != backlogged && backlogged {
		g.backlogged++
	} else if s.backlogged != backlogged {
		g.backlogged--
	}
	s.backlogged = backlogged
}

// takeReady appends the stage's most urgent tasks to taken. again says that something other than its quota has stopped it.
func (c *Control) takeReady(j *job, s *stage, taken []task.Index) (_ []task.Index, again bool) {
	g, quota := j.graph, c.stageQuota(j)
	index, found := g.dag.Next(s.number)
	// Waiting until a quarter is used up makes tasks come in large batches.
	if unstarted := s.open - s.started; found && unstarted <= quota*3/4 {
		if j.share.standing != admitted {
			return taken, true
		}
		wanted := min(quota-max(unstarted, 0), largestLoad)
		room := c.affordable(j, len(taken)+wanted) - len(taken)
		again = room < wanted
		for ; found && room > 0; room-- {
			if !c.takeIfAtHand(j, task.Index(index)) {
				return taken, true
			}
			taken = append(taken, task.Index(index))
			index, found = g.dag.Next(s.number)
		}
	}
	g.setBacklogged(s, found)
	return taken, again && found
}

// takeIfAtHand takes a task if its input is in memory, and otherwise asks for that.
func (c *Control) takeIfAtHand(j *job, index task.Index) bool {
	if j.graph.input(index) != nil {
		j.graph.dag.Take(int(index))
		return true
	}
	if j.canLoad() {
		load := Load{From: Cursor{Index: index}, Tasks: cachedPageTasks, Bytes: smallLoadBytes}
		if j.share.inputBytes() < smallLoadBytes/cachedPageTasks/2 && j.graph.missed != index+1 { // then the whole page is as cheap
			load.From.Index -= index % cachedPageTasks
		}
		j.graph.missed = index + 1
		c.load(j, load)
	}
	return false
}

// inputsLoaded takes inputs that were not at hand. They may not stay so, and so the ready tasks
// among them enter the window at once, as far as there is room.
func (c *Control) inputsLoaded(j *job, m *Loaded) {
	g := j.graph
	known, _ := slices.BinarySearch(m.Indexes, task.Index(g.dag.Len()))
	m.Indexes, m.Inputs = m.Indexes[:known], m.Inputs[:known]
	c.cache.addInputs(g, m)
	if j.change != nil || j.share.standing != admitted || j.horizon < scheduler.MaxTasks {
		return
	}
	var taken []task.Index
	quota, room := c.stageQuota(j), c.free(j)/j.share.taskBytes()
	for _, index := range m.Indexes {
		if g.dag.State(int(index)) != dag.Ready || len(taken) >= min(room, quota) {
			continue
		}
		if s := g.stages[g.dag.Stage(int(index))]; s.open-s.started < quota {
			g.dag.Take(int(index))
			taken = append(taken, index)
		}
	}
	c.admit(j, taken)
}

// An entrant is a task on its way into the window.
type entrant struct {
	index    task.Index
	input    []byte
	prefer   []scheduler.Location
	stage    *stage
	position position
	// steps is how many of its earlier attempts have raised a limit. failure is set if it must not run.
	steps   int
	failure *messages.Outcome
}

// admit puts tasks that were taken from the dag into the window.
func (c *Control) admit(j *job, indexes []task.Index) {
	if len(indexes) == 0 {
		return
	}
	slices.Sort(indexes)
	entrants, room, bytes := make([]entrant, 0, len(indexes)), c.free(j), 0
	for _, index := range indexes {
		e := c.prepare(j, index, room-bytes)
		if own := j.graph.stages[j.graph.dag.Stage(int(index))]; e.failure != nil || e.stage != own {
			j.graph.makeDue(own) // the room that it was taken for is still free
			c.touch(j)
		}
		if bytes += len(e.input); e.failure != nil {
			c.failUnadmitted(j, &e)
		} else {
			entrants = append(entrants, e)
		}
	}
	j.share.meanInput, j.share.activeAt = min(bytes/len(indexes), c.config.MaxTaskBytes)+1, c.now
	if !j.takesTasks() { // a failure has halted it
		return
	}
	c.addToSets(j, entrants)
	addToWindow(j, entrants)
	for i := range entrants {
		if past, has := j.graph.pasts[entrants[i].index]; has {
			c.restorePast(j, entrants[i].position, past, entrants[i].steps)
		}
	}
	for i := 0; i < len(entrants) && j.Spec.Scheduling.RequireHosts && j.takesTasks(); i++ {
		c.failIfElsewhere(j, entrants[i].position, entrants[i].prefer)
	}
	c.reviveOffers()
}

// addToSets goes by index, since that is the order among tasks that are equally urgent.
func (c *Control) addToSets(j *job, entrants []entrant) {
	for len(entrants) > 0 {
		s, count := entrants[0].stage, 0
		var prefer [][]scheduler.Location
		for c.urgencies = c.urgencies[:0]; count < len(entrants) && entrants[count].stage == s; count++ {
			e := &entrants[count]
			e.position, c.urgencies = s.next+position(count), append(c.urgencies, j.graph.dag.Urgency(int(e.index)))
			if e.prefer != nil {
				prefer = append(append(prefer, make([][]scheduler.Location, count-len(prefer))...), e.prefer)
			}
		}
		if prefer != nil {
			prefer = append(prefer, make([][]scheduler.Location, count-len(prefer))...)
		}
		if err := c.scheduler.AddUrgentTasks(c.now, s.set, c.urgencies, prefer); err != nil {
			c.stop(j, brokenBy(err.Error()))
		}
		s.next, s.open, entrants = s.next+position(count), s.open+count, entrants[count:]
	}
}

func addToWindow(j *job, entrants []entrant) {
	slices.SortFunc(entrants, func(a, b entrant) int { return cmp.Compare(a.position, b.position) })
	indexes, inputs := make([]task.Index, len(entrants)), make([][]byte, len(entrants))
	first := 0
	for i := range entrants {
		indexes[i], inputs[i] = entrants[i].index, entrants[i].input
		if i+1 == len(entrants) || entrants[i+1].stage != entrants[i].stage {
			j.window.addAt(entrants[first].position, indexes[first:i+1], inputs[first:i+1])
			first = i + 1
		}
	}
}

// prepare works out a task's stage, and the input that its executor gets. room is what it may add to that.
func (c *Control) prepare(j *job, index task.Index, room int) entrant {
	g := j.graph
	e := entrant{index: index, input: g.input(index), stage: g.stages[g.dag.Stage(int(index))]}
	var input messages.TaskInput
	if j.Spec.Graph != messages.NoGraph || j.source.placed || g.defective.Has(int(index)) {
		_ = input.Unmarshal(e.input) // a garbled task is defective
	}
	if node := input.Node; node != nil && len(node.After)+len(node.Makers) > 0 {
		c.noteStaleness(j, index, node)
		node.After, node.Makers = nil, nil
		e.input, _ = input.Marshal() // a TaskInput has no member that can fail
	}
	e.prefer = c.preferences(&input, j.Spec.Scheduling.RequireHosts)
	if g.follower != nil && c.fleet.Hosts() > 1 && !j.Spec.Scheduling.RequireHosts {
		g.follower.preferLeadersHost(&e)
	}
	var err error
	switch {
	case g.defective.Has(int(index)):
		err = defectOf(j.Spec, index, &input)
	case len(e.input) > c.config.MaxTaskBytes:
		e.failure = unrun(messages.TooLarge, c.tooLarge(index, e.input))
	case g.calls != nil:
		c.attachValues(j, &e, room)
	}
	if raised, steps := raised(e.stage.needs, g.pasts[index].earlier); steps > 0 && err == nil {
		e.steps = steps
		e.stage, err = g.stageFor(raised, e.stage.estimate)
	}
	if err == nil && e.failure == nil {
		err = c.openSet(j, e.stage)
	}
	if err != nil {
		e.failure = unrun(messages.Unschedulable, err.Error())
	}
	return e
}

func defectOf(spec *messages.JobSpec, index task.Index, input *messages.TaskInput) error {
	resolver, err := needs.NewResolver(spec)
	if err == nil {
		_, _, err = resolver.Resolve(input, uint64(task.NumberOf(index, input)))
	}
	if err == nil && input.Node != nil && spec.Graph != messages.NoGraph {
		return errors.Join(errors.New("it is garbled, or depends on a task that does not come before it, or"), errTooManyStages)
	}
	return cmp.Or(err, errTooManyStages)
}

// noteStaleness marks a command that must run because a task that it is after has.
func (c *Control) noteStaleness(j *job, index task.Index, node *messages.Node) {
	if j.Spec.Graph != messages.FixedGraph || node.Declared == nil {
		return
	}
	after, _ := messages.UnpackRanges(nil, node.After, uint64(index)) // the outline has checked them
	for _, r := range after {
		if _, ran := j.graph.ran.LastSet(dag.Range{First: int32(r.First - 1), Last: int32(r.Last - 1)}); ran {
			j.graph.stale.Set(int(index))
			return
		}
	}
}

func (c *Control) failUnadmitted(j *job, e *entrant) {
	if !j.takesResults() {
		return
	}
	past := j.graph.pasts[e.index]
	result := messages.TaskResult{Index: uint64(e.index), Attempt: max(past.before+int32(len(past.earlier)), 1), Started: c.wall, Outcome: *e.failure}
	c.recordResult(j, e.input, &result, e.failure)
	c.afterResult(j, &result)
}

// termsOf is what a launch must say beyond its job's template, or nil.
func (j *job) termsOf(p position, index task.Index) *messages.TaskTerms {
	staleness := messages.MayBeFresh
	switch {
	case j.graph == nil && !j.declaresFiles():
		return nil
	case j.before[p] > 0 || j.graph != nil && j.graph.stale.Has(int(index)):
		staleness = messages.Stale
	case j.upstreamRan:
		staleness = messages.StaleWithoutInputs
	}
	if j.graph == nil {
		return &plainTerms[staleness]
	}
	return &j.graph.stages[p.stage()].terms[staleness]
}

var plainTerms = [...]messages.TaskTerms{{}, {Staleness: messages.Stale}, {Staleness: messages.StaleWithoutInputs}}

func (j *job) declaresFiles() bool {
	command := j.Spec.Work.Command
	return command != nil && len(command.Inputs)+len(command.Outputs) > 0
}
