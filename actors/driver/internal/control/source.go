package control

import (
	"maps"
	"slices"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/scheduler/dag"
)

const (
	// A load brings up to largestLoad tasks at once: tasks that trickled in would be spread over a
	// large cluster in batches too small to be worth their messages.
	largestLoad = 128 << 10
	// Where each task has to be decoded, and until their size is known, a load is smaller.
	smallLoad, smallLoadBytes = 4096, 1 << 20
)

// source knows which of a job's stored tasks are ready to enter the window.
type source struct {
	// taken has the tasks that are in the window or have a result.
	taken indexSet
	// resume is where the last load stopped.
	resume Cursor
	// lanes is nil unless the tasks require hosts.
	lanes *hostLanes
	// reported has the tasks that an executor has reported on, and that must be loaded to judge the report.
	reported map[task.Index]bool

	// loading is set from a Load until its Loaded.
	loading bool
	// generation rises with each change to the job, which makes a load under way stale.
	generation int
	// rewoundIn, if not 0, is the batch that must be synced before a load, which could otherwise miss the latest results.
	rewoundIn uint64
	// failure is why the last load failed, until one succeeds.
	failure string
	// placed is set once a task with preferred hosts or files has been loaded.
	placed bool
	// sealed says that the scheduler has been told that no task follows.
	sealed bool
}

// unloaded reports whether a task is in the store and may need to run, but is not in the window.
func (j *job) unloaded(index task.Index) bool {
	if j.graph != nil {
		return j.unadmitted(index)
	}
	return uint64(index) < j.Input.Tasks && !j.source.taken.has(index)
}

func (j *job) allLoaded() bool { return !j.unloaded(j.source.taken.lowestMissing) }

// unloadedTasks counts the tasks that wait in the store.
func (j *job) unloadedTasks() uint64 {
	if g := j.graph; g != nil {
		return uint64(g.dag.Count(dag.Ready)) + j.Input.Tasks - min(j.Input.Tasks, uint64(g.dag.Len()))
	} else if j.allLoaded() {
		return 0
	}
	return j.unfinishedTasks() - min(j.unfinishedTasks(), uint64(j.window.open))
}

// feed asks for more of a job's tasks if too few wait in the window and the budget has room.
func (c *Control) feed(j *job) {
	s := &j.source
	switch {
	case !j.takesTasks() || j.change != nil:
	case j.graph != nil:
		c.feedGraph(j)
	case !j.canLoad():
	case j.allLoaded():
		if j.Input.Sealed && !s.sealed {
			c.seal(j)
		}
	case j.isGang():
		c.feedGang(j)
	case len(s.reported) > 0:
		// An executor gets no work until its reports are judged, so this does not wait for room.
		from := slices.Min(slices.Collect(maps.Keys(s.reported)))
		c.load(j, Load{From: Cursor{Index: from}, Tasks: smallLoad, Bytes: smallLoadBytes, forAdoption: true})
	case j.share.standing != admitted:
	case s.lanes != nil:
		if from, wanted := s.lanes.nextScan(j, c.laneQuota(j)); wanted {
			c.loadIfRoom(j, from, smallLoad)
		}
	default:
		// Waiting until a quarter is used up makes tasks come in large batches.
		if lookahead, unstarted := c.lookahead(j), c.unstarted(j); unstarted <= lookahead*3/4 {
			c.loadIfRoom(j, s.taken.lowestMissing, lookahead-unstarted)
		}
	}
}

func (j *job) canLoad() bool {
	return !j.source.loading && j.readAgainAt == 0 && j.source.rewoundIn == 0
}

// seal tells the scheduler that no task follows, so that the job ends with those that it has.
func (c *Control) seal(j *job) {
	j.source.sealed = true
	for set := range j.sets() {
		c.scheduler.Seal(c.now, set, &c.decisions)
	}
	c.reviveOffers()
}

func (c *Control) loadIfRoom(j *job, from task.Index, tasks int) {
	most := largestLoad
	if j.source.placed || j.window.next == 0 {
		most = smallLoad
	}
	tasks = c.affordable(j, min(tasks, most, int(j.Input.Tasks-uint64(from))))
	if tasks > 0 {
		c.load(j, Load{From: Cursor{Index: from}, Tasks: tasks, Bytes: tasks * j.share.inputBytes()})
	}
}

func (c *Control) load(j *job, l Load) {
	l.Job, l.Run, l.generation = j.ID, j.Runs[0], j.source.generation
	if resume := j.source.resume; j.graph == nil && l.From.Index >= resume.Index {
		l.From.Offset = resume.Offset
	}
	if j.graph == nil { // a graph loads into the cache
		l.reserved = l.Bytes + l.Tasks*taskOverhead + c.config.MaxTaskBytes // the last task may pass Bytes
	}
	c.budget.held += l.reserved
	j.source.loading = true
	c.ready.Loads = append(c.ready.Loads, l)
}

// touch has a job fed after the next round.
func (c *Control) touch(j *job) {
	if !j.touched {
		j.touched, c.touched = true, append(c.touched, j)
	}
}

// feedGraphs comes before a round, so that the tasks which results have just made ready take part in it.
func (c *Control) feedGraphs() {
	for i := 0; i < len(c.touched); i++ {
		if j := c.touched[i]; j.graph != nil {
			c.feed(j)
		}
	}
}

// feedTouched leaves a job that is touched again meanwhile for the next round.
func (c *Control) feedTouched() {
	count := len(c.touched)
	for i := range count {
		j := c.touched[i]
		j.touched = false
		c.feed(j)
	}
	c.touched = slices.Delete(c.touched, 0, count)
}

// choose keeps those tasks of a load that are to enter the window, and marks them as taken. So are
// the tasks that the load has stepped over, which have results.
func (c *Control) choose(j *job, m *Loaded) {
	s := &j.source
	wanted := func(int) bool { return true }
	switch {
	case m.Load.forAdoption:
		wanted = func(i int) bool { return s.reported[m.Indexes[i]] }
	case s.lanes != nil:
		wanted = s.lanes.scan(m, j.window.next, c.laneQuota(j))
	}
	kept, from := 0, m.Load.From.Index
	for i, index := range m.Indexes {
		switch {
		case s.taken.has(index):
		case wanted(i):
			m.Indexes[kept], m.Inputs[kept] = index, m.Inputs[i]
			kept++
		default:
			s.taken.add(from, index)
			from = index + 1
		}
	}
	s.taken.add(from, m.Next.Index)
	m.Indexes, m.Inputs, s.resume = m.Indexes[:kept], m.Inputs[:kept], m.Next
	maps.DeleteFunc(s.reported, func(index task.Index, _ bool) bool { return s.taken.has(index) })
}

// putBack moves a waiting task from the window back to the store, if the scheduler can spare it.
func (c *Control) putBack(j *job, p position) {
	if len(j.history[p]) > 0 || !c.scheduler.Withdraw(j.setOf(p), p.inSet()) {
		return
	}
	index, input := j.window.task(p)
	if j.graph != nil {
		j.graph.putBack(index)
	}
	j.source.taken.remove(index)
	j.source.sealed = false
	if lanes := j.source.lanes; lanes != nil {
		lanes.passOver(index, requiredHosts(input), c.fleet)
	}
	j.release(p)
}

// release lets go of a task that has left the scheduler.
func (j *job) release(p position) {
	delete(j.history, p)
	delete(j.retrying, p)
	delete(j.before, p)
	if j.faults != nil {
		delete(j.faults.moved, p)
	}
	if j.source.lanes != nil {
		j.source.lanes.release(p)
	}
	if g := j.graph; g != nil {
		g.stages[p.stage()].open--
		g.roomMade(p)
	}
	j.window.release(p)
}
