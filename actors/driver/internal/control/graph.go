package control

import (
	"time"

	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
	"github.com/muster/muster/scheduler/dag"
)

// A plain job's tasks enter the window in order. Those of a graph, of --after-each, and of a job whose
// needs vary come from a dag instead, which has an outline of every task: a few dozen bytes each.
// Only ready tasks enter the window, since blocked ones could fill it and never leave.
//
// The outline is never stored. It is read from the job's log after a restart, and again after each
// change that takes results back or alters needs.

// An outline is read in parts of this size.
const outlineTasks, outlineBytes = 16 << 10, 4 << 20

type graph struct {
	// stages is by number, and its first is nil. They outlast the outline.
	stages []*stage
	byKey  map[stageKey]*stage
	bySet  map[scheduler.SetID]*stage
	// lastStage spares a look-up for the next task with lastNeeds.
	lastStage *stage
	lastNeeds *messages.Stage
	// pasts has the unfinished tasks that have had attempts.
	pasts map[task.Index]past
	// parked has the successes of orphans; see orphans.go.
	parked map[task.Index]parkedResult
	// digests is by index, in a graph of functions; see messages.AttemptRef.
	digests []uint32
	outline
}

// past is a task's attempts since a user last retried it, and the number of its last attempt before that.
type past struct {
	earlier []messages.TaskResult
	before  int32
}

type outline struct {
	dag dag.Graph
	// next is where its reading goes on. whole is set once it has had every task that was stored at some moment.
	next  Cursor
	whole bool
	// inFlight has the tasks that were in the window when its reading began. What has become of
	// them since is more recent than what the log says.
	inFlight map[task.Index]standingInFlight
	// ran has the tasks that succeeded by running, stale those that must not be skipped, and
	// defective those whose needs or parents make no sense.
	ran, stale, defective, failed dag.Bits
	// due lists the stages that may have ready tasks and room for them. backlogged counts those that had no room.
	due        []*stage
	backlogged int
	pages      []*cachedPage
	// missed is the number of the task whose input was asked for last.
	missed task.Index
	// calls is nil unless the graph is of functions, and follower unless the job runs after each task of another.
	calls    *calls
	follower *follower
}

type standingInFlight struct {
	state dag.State
	ran   bool
}

func usesGraph(spec *messages.JobSpec) bool { return needs.Vary(spec) || spec.AfterEach != 0 }

func newGraph(spec *messages.JobSpec) *graph {
	return &graph{
		stages: []*stage{nil}, byKey: map[stageKey]*stage{}, bySet: map[scheduler.SetID]*stage{}, pasts: map[task.Index]past{},
		parked: map[task.Index]parkedResult{}, outline: newOutline(spec),
	}
}

func newOutline(spec *messages.JobSpec) outline {
	o := outline{inFlight: map[task.Index]standingInFlight{}}
	if spec.Graph == messages.GrowingGraph {
		o.calls, o.dag.FailureReleases = newCalls(), true
	}
	if spec.AfterEach != 0 {
		o.follower = &follower{due: true}
	}
	return o
}

// rereadOutline forgets all but the tasks that have live attempts.
func (c *Control) rereadOutline(j *job) {
	g, live := j.graph, map[position]bool{}
	for _, a := range c.attempts.of(j) {
		live[a.position] = true
	}
	c.cache.dropAll(g)
	earlier, pasts := g.follower, g.pasts
	g.outline, g.pasts, g.lastStage = newOutline(j.Spec), map[task.Index]past{}, nil
	if earlier != nil {
		g.follower.copying = earlier.copying
	}
	for p := range j.window.backward() {
		if index, _ := j.window.task(p); live[p] {
			g.inFlight[index], g.pasts[index] = standingInFlight{state: dag.Taken}, pasts[index]
			if g.calls != nil {
				g.calls.inWindow[index] = true
			}
		} else {
			c.dropFromWindow(j, p)
		}
	}
	for _, s := range g.stages[1:] {
		s.outdated, s.due, s.backlogged = true, false, false
	}
	j.source.generation++
}

// feedGraph reads what the job's outline lacks, moves ready tasks into the window, and notices the end.
func (c *Control) feedGraph(j *job) {
	g := j.graph
	if g.follower != nil {
		c.follow(j)
	}
	complete := uint64(g.dag.Len()) == j.Input.Tasks
	if !complete && j.canLoad() {
		c.load(j, Load{Outline: true, From: g.next, Tasks: outlineTasks, Bytes: outlineBytes})
	}
	if !j.takesTasks() || j.source.sealed {
		return
	}
	if !g.whole {
		// A fixed graph is ranked as a whole. A job that has just begun has no past to wait for.
		fresh := j.origin == Submitted && j.source.generation == 0 && j.Spec.Graph != messages.FixedGraph
		sealedIfFixed := j.Input.Sealed || j.Spec.Graph != messages.FixedGraph
		if g.whole = fresh || complete && sealedIfFixed && (g.follower == nil || g.follower.caughtUp); !g.whole {
			return
		}
		c.rerank(j, true)
	}
	c.rerank(j, false)
	c.admitReady(j)
	waitsForOtherJob := g.follower != nil && g.dag.Count(dag.Blocked) > 0
	if complete && j.Input.Sealed && g.dag.Count(dag.Ready)+g.dag.Count(dag.Taken) == 0 && !waitsForOtherJob && j.takesTasks() {
		c.seal(j)
	}
}

func (c *Control) rerank(j *job, whole bool) {
	g := j.graph
	if !g.dag.Rerank(whole) {
		return
	}
	for set, s := range j.sets() {
		if s != nil && s.open > 0 {
			c.scheduler.Rerank(set, func(index int) float32 {
				task, _ := j.window.task(j.positionIn(set, index))
				return g.dag.Urgency(int(task))
			})
		}
	}
}

// addOutline takes in the next part of a job's outline.
func (c *Control) addOutline(j *job, m *Loaded) {
	g := j.graph
	if len(m.Inputs) > 0 && j.share.meanInput == 0 {
		j.share.meanInput = min(inputBytes(m.Inputs)/len(m.Inputs), c.config.MaxTaskBytes) + 1
	}
	j.source.placed = j.source.placed || m.Placed
	for i := range m.Outline {
		if m.Indexes[i] != task.Index(g.dag.Len()) {
			c.stop(j, brokenBy("a local run does not keep its tasks, so it cannot go through them again"))
			return
		}
		c.addOutlined(j, m.Indexes[i], &m.Outline[i])
	}
	g.next = m.Next
	g.notePasts(m)
	if c.cache.hasRoom() {
		c.cache.addInputs(g, m)
	}
}

func (c *Control) addOutlined(j *job, index task.Index, t *Outlined) {
	g := j.graph
	if known, inFlight := g.inFlight[index]; inFlight {
		t.State, t.Ran = known.state, known.ran
		delete(g.inFlight, index)
	}
	if t.Ran {
		g.ran.Set(int(index))
	} else if t.State == dag.Failed {
		g.failed.Set(int(index))
	}
	added := dag.Task{Parents: t.Parents, Estimate: t.Estimate, State: t.State}
	if g.calls != nil {
		g.digests = grown(g.digests, int(index))
		added.Parents, g.digests[index] = g.calls.add(index, t), t.Digest
	}
	if t.State < dag.Succeeded {
		if t.Needs == nil {
			t.Needs = needs.Plain(j.Spec)
		}
		s, err := g.stageFor(t.Needs, t.Estimate)
		if err != nil {
			s, t.Defective = g.stages[1], true
		}
		if added.Stage = s.number; t.Defective {
			g.defective.Set(int(index))
		}
		added.Gated = g.follower != nil && !g.follower.opens(index)
	}
	g.dag.Add(added)
	if g.calls != nil {
		c.linkContinuation(j, index, t)
	}
}

// notePasts takes what a load says of the attempts of tasks, unless more recent is known.
func (g *graph) notePasts(m *Loaded) {
	note := func(index task.Index) {
		if _, known := g.pasts[index]; !known && g.dag.State(int(index)) < dag.Succeeded {
			g.pasts[index] = past{m.Earlier[index], m.Before[index]}
		}
	}
	for index := range m.Earlier {
		note(index)
	}
	for index := range m.Before {
		note(index)
	}
}

func (g *graph) has(index task.Index) bool { return uint64(index) < uint64(g.dag.Len()) }

// putBack makes a task that has left the window without a result wait again.
func (g *graph) putBack(index task.Index) {
	if g.has(index) {
		g.dag.PutBack(int(index))
	} else {
		g.inFlight[index] = standingInFlight{state: dag.Blocked}
	}
}

// graphTaskEnded lets the tasks that wait for one know of its result.
func (c *Control) graphTaskEnded(j *job, index task.Index, result *messages.TaskResult) {
	g, o := j.graph, &result.Outcome
	succeeded := o.Cause == messages.Succeeded
	delete(g.pasts, index)
	switch {
	case !g.has(index) && succeeded:
		g.inFlight[index] = standingInFlight{dag.Succeeded, !o.Skipped}
		return
	case !g.has(index):
		g.inFlight[index] = standingInFlight{state: dag.Failed}
		return
	case !succeeded:
		g.dag.Fail(int(index))
		g.failed.Set(int(index))
	default:
		var took time.Duration
		if !o.Skipped {
			g.ran.Set(int(index))
		}
		if !o.Skipped && j.Spec.Graph != messages.NoGraph { // other jobs keep the order of their input
			took = o.Duration
		}
		blocked := g.dag.Count(dag.Blocked)
		if g.dag.Succeed(int(index), took); g.dag.Count(dag.Blocked) < blocked {
			c.commits.interim++
		}
	}
	c.cache.dropInput(g, index)
	if g.calls != nil && succeeded {
		c.callEnded(j, index, result)
	}
}
