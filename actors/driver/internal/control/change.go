package control

import (
	"cmp"
	"errors"
	"slices"

	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// A change to a job takes three steps. The control checks it and hands it to the journal, in line
// with the job's results. The store applies it, since only the store knows what has become of every
// task, and the journal answers with Changed, or with Opened for a job that had ended. The control
// then acts on it, and answers the caller after the next sync.
//
// A job has one change under way at a time. Meanwhile it loads nothing and cannot run out of tasks.

// Change pauses, resumes, updates, retries or adds to a job, or cancels or requeues some of its tasks.
func (c *Control) Change(m Change) { c.enqueue(m.Job, &changeRequest{Change: m}) }

// OwnRequest numbers a change that the driver makes by itself, below the numbers of clients. It is
// made once for each occasion.
func OwnRequest(kind messages.ChangeKind, occasion uint64) uint64 {
	return occasion<<8 | uint64(kind) + 1
}

type changeStep uint8

const (
	unchecked changeStep = iota
	writing
	written
)

type changeRequest struct {
	Change
	step changeStep
	// record is what was handed to the journal, and reply what has come of it.
	record *ChangeRecord
	reply  Reply
	// released marks the control's own update, which opens a job's gate.
	released bool
}

func (r *changeRequest) kind() messages.ChangeKind { return r.Request.Change.Kind }

func (r *changeRequest) isOwn() bool { return r.Caller == nil }

// stopsTasks reports whether the tasks that the change names leave the window as it begins.
func (r *changeRequest) stopsTasks() bool {
	return r.kind() == messages.ChangeCancelTasks || r.Request.Change.Downstream
}

// reopens reports whether the change also applies to a job that has ended.
func (r *changeRequest) reopens() bool {
	return r.kind() == messages.ChangeRetry || r.kind() == messages.ChangeAppend
}

func (r *changeRequest) serve(c *Control, j *job) bool {
	var err error
	switch {
	case r.step == written && r.reply.Err == nil:
		c.commits.answerWhenSynced(Answer{r.Caller, r.reply})
		return true
	case r.step == written && r.isOwn() && j.phase < halting: // nobody else would ask again
		r.step = unchecked
		c.setDeadline(j, &j.readAgainAt, readPause)
		return false
	case r.step == written:
		err = r.reply.Err
	case r.isOwn() && j.readAgainAt != 0:
		return false
	case j.change != nil || j.phase == lookingUp || j.phase == removing:
		return false
	case j.phase == missing:
		err = NoSuchJob(j.ID)
	case r.Recorded != nil:
		c.commits.answerWhenSynced(Answer{r.Caller, Reply{Outcome: *r.Recorded}})
		return true
	case j.phase == recovering && (r.Request.Waiting || r.kind() == messages.ChangeRequeue || j.End != nil || j.graph != nil && r.kind() != messages.ChangePause || r.Recalls):
		return false // which tasks run is not known yet
	case j.phase < halting && j.source.sealed && (j.graph != nil || j.unfinishedTasks() == 0):
		return false // the scheduler has completed its set for good, so the job must end first
	case r.Follows && j.phase < halting && j.graph.follower.copying:
		return false // that may seal its input
	case r.Follows && j.phase < halting && !j.Input.Sealed:
		j.graph.follower.appending = false
	case j.phase >= halting && !r.reopens():
		err = refuseEnded(j)
	case j.phase >= halting && j.phase != ended && j.willNotEndSoon():
		err = refused("job %d is about to end; wait for it or cancel it first", j.ID)
	case j.phase >= halting && j.phase != ended:
		return false
	default:
		if err = c.beginChange(j, r); err == nil {
			return false
		}
	}
	if errors.Is(err, errNoTask) {
		err = nil
	}
	c.answer(r.Caller, err)
	return true
}

// errNoTask says that there is no task to cancel or requeue, which is no error for the caller.
var errNoTask = errors.New("no task")

func refuseEnded(j *job) error {
	if j.phase == halting {
		return refused("job %d has halted, and ends when its running tasks do", j.ID)
	}
	if j.refuseChange(&plainRetry) != nil {
		return refused("job %d has ended (%s)", j.ID, StateName(j.End.State))
	}
	return refused("job %d has ended (%s); `muster retry %[1]d` runs what is left, and takes new options", j.ID, StateName(j.End.State))
}

// beginChange checks a change and hands it to the journal.
func (c *Control) beginChange(j *job, r *changeRequest) (err error) {
	record := &ChangeRecord{JobChange: r.Request.Change, Spec: *j.Spec, NoRedo: r.kind() == messages.ChangeRetry && j.readsBlocks()}
	if r.Follows {
		record.Request = OwnRequest(messages.ChangeAppend, j.Input.Appends)
	} else if r.kind() == messages.ChangeAppend && j.Spec.AfterEach != 0 {
		return refused("job %d takes its inputs from job %d; append to that one", j.ID, j.Spec.AfterEach)
	}
	if err := c.selectTasks(j, r.Request, &record.JobChange); err != nil {
		return err
	}
	if r.kind() == messages.ChangeUpdate || r.kind() == messages.ChangeRetry {
		if record.Spec, err = changedSpec(j, r); err != nil {
			return err
		}
		record.NewRun = templateDiffers(j.Spec, &record.Spec)
	}
	if err := cmp.Or(j.refuseChange(record), CheckSpec(&record.Spec), CheckSize(&record.Spec, j.Input.Tasks)); err != nil {
		return err
	}
	if c.config.Local && (r.reopens() || r.kind() == messages.ChangeCancelTasks && j.Spec.Work.Python == nil) {
		return refused("a local run does not keep its tasks, so they cannot be retried, added to or cancelled one by one; run it again")
	}
	if c.config.Local && j.graph != nil && stagesDiffer(j.Spec, &record.Spec) {
		return refused("a local run does not keep its tasks, so their needs cannot be worked out anew; run it again")
	}
	if j.phase != ended && usesGraph(&record.Spec) && j.graph == nil {
		return refused("job %d was submitted with the same needs for all its tasks, so give it single values while it runs; `muster retry` takes a list or a column once it has ended", j.ID)
	}
	r.step, r.record, j.change = writing, record, r
	if j.phase == ended {
		j.phase, c.ready.Reopens = reopening, append(c.ready.Reopens, Reopen{j.ID, record})
		return nil
	}
	c.commits.next(j.ID).Change = record
	if !j.isGang() {
		c.scheduler.Reopen(j.set)
		j.source.sealed = false
	}
	j.source.generation++
	if r.stopsTasks() {
		c.cancelTasks(j, record.Tasks, "stopped by "+r.Request.User, r.Request.Kill)
	}
	return nil
}

// refuseChange says why a change does not suit the job, or returns nil.
func (j *job) refuseChange(record *ChangeRecord) error {
	switch work := &j.Spec.Work; {
	case kindsOf(work) == 0: // it is damaged
		return refused("%s", j.End.Reason)
	case record.Kind == messages.ChangeRetry && j.isAttachedPython():
		return refused("job %d belongs to a Python program, which has had its results and freed them; submit the calls again there, or use detach=True", j.ID)
	case record.Downstream && j.phase == blocked:
	case record.Kind == messages.ChangeRetry:
		return j.refuseRetry(record.Tasks)
	case record.Kind == messages.ChangeAppend:
		return j.refuseAppend()
	case record.Kind == messages.ChangeCancelTasks && j.isGang():
		return refused("job %d is a gang, which runs only whole; cancel the job", j.ID)
	}
	return nil
}

// plainRetry is for asking refuseChange whether `muster retry` is worth suggesting.
var plainRetry = ChangeRecord{JobChange: messages.JobChange{Kind: messages.ChangeRetry}}

func (j *job) refuseRetry(tasks []messages.TaskRange) error {
	named, whole := len(tasks) > 0, len(tasks) == 1 && tasks[0] == messages.TaskRange{First: 1, Last: j.Input.Tasks}
	switch {
	case j.isGang() && (j.End == nil || named && !whole):
		return refused("job %d is a gang, which runs only whole; retry all of it once it has ended", j.ID)
	case j.End == nil:
		return nil
	case j.Input.Sealed && j.Input.Broken != "" && !j.FirstBroken && j.Succeeded == j.Input.Tasks && !named:
		return refused("job %d has no failed task, but an append to it broke off; add the rest with `muster submit --append %[1]d`", j.ID)
	case !j.Input.Sealed || j.Input.Broken != "" && j.Succeeded == j.Input.Tasks && !named:
		return refused("job %d never got all of its input; submit it again", j.ID)
	case named:
		return nil
	case j.End.State == messages.JobSucceeded && j.readsBlocks():
		return refused("job %d has succeeded, so there is nothing to retry; %s", j.ID, blocksAreGone)
	case j.End.State == messages.JobSucceeded:
		return refused("job %d has succeeded, so there is nothing to retry; --tasks runs tasks again that have succeeded", j.ID)
	case j.isGang() && j.Succeeded > 0 && j.Succeeded < j.Input.Tasks:
		return refused("job %d is a gang of which a part has succeeded, and a gang runs only whole; submit it again", j.ID)
	}
	return nil
}

const blocksAreGone = "the blocks of --pipe are deleted as their tasks succeed"

// EndsInput reports whether a job was halted or cancelled as a whole, after which it takes no more inputs.
func EndsInput(end *messages.JobEnd) bool {
	return end != nil && (end.Halted || end.State == messages.JobCancelled && end.Reason != "")
}

func (j *job) refuseAppend() error {
	switch {
	case j.isGang():
		return refused("job %d is a gang, which cannot grow; submit a new job", j.ID)
	case j.Spec.Graph != messages.NoGraph:
		return refused("job %d is a graph, which takes no more inputs; submit a new job", j.ID)
	case j.End != nil && j.End.Halted:
		return refused("job %d was halted, so it takes no more inputs; submit a new job", j.ID)
	case EndsInput(j.End):
		return refused("job %d was cancelled, so it takes no more inputs; submit a new job", j.ID)
	case j.FirstBroken || j.Input.Appends == 0 && j.Input.Broken != "" || j.End != nil && !j.Input.Sealed:
		return refused("job %d never got all of its input; submit it again", j.ID)
	case !j.Input.Sealed:
		return rpc.Errorf(rpc.ErrUnavailable, "job %d is still getting its input from another submission", j.ID)
	}
	return nil
}

// Changed acts on a change that the store has applied, or refuses its request.
func (c *Control) Changed(m Changed) {
	j := c.jobs[m.Job]
	r := j.change
	j.change, r.step, r.reply = nil, written, Reply{Outcome: m.Outcome, Err: m.refusal(r)}
	if j.phase == reopening { // otherwise Opened would have come
		c.lookUpAgain(j)
		return
	}
	if j.takesResults() {
		if m.Result == ChangeMade {
			c.applyChange(j, r, &m)
		} else if r.stopsTasks() {
			c.rewind(j) // the window has let go of tasks that the store still has as waiting
		}
		c.inputChanged(j)
	}
	c.serveRequests(j)
	c.applyDecisions()
	c.reviveOffers()
}

func (m *Changed) refusal(r *changeRequest) error {
	switch {
	case m.Result == ChangeNamesSuccess:
		return refused("a task of job %d that has succeeded cannot run again: %s", m.Job, blocksAreGone)
	case m.Result != ChangeFindsNoTask || r.kind() != messages.ChangeRetry:
		return m.Err
	case len(r.record.Tasks) > 0 && usesGraph(m.Spec):
		return refused("those tasks of job %d have no result, so there is nothing to retry; a task that is held back runs once `muster retry %[1]d` has mended what it depends on, and `muster requeue` restarts one that runs", m.Job)
	case len(r.record.Tasks) > 0:
		return refused("those tasks of job %d have not ended, so there is nothing to retry; `muster requeue` restarts running tasks", m.Job)
	}
	return refused("job %d has no failed or cancelled task, so there is nothing to retry; `muster update` changes its options", m.Job)
}

func (c *Control) applyChange(j *job, r *changeRequest, m *Changed) {
	// Results that were counted since the change was handed over come after it in the log.
	j.Succeeded, j.Failed, j.Cancelled = j.Succeeded-m.Undone.Succeeded, j.Failed-m.Undone.Failed, m.Cancelled
	j.Paused, j.Retries = m.Paused, m.Retries
	j.Input.merge(m.Input)
	switch r.kind() {
	case messages.ChangeUpdate:
		restaged := j.graph != nil && stagesDiffer(j.Spec, m.Spec)
		if c.updateJob(j, m); restaged {
			c.rewind(j)
		}
	case messages.ChangeRetry:
		c.updateJob(j, m)
		c.rewind(j)
		if c.wakeFollowers(j, m.Undone.Succeeded > 0); r.Recalls && j.phase < halting {
			c.block(j)
		}
	case messages.ChangeAppend:
		if c.startAbandonTimer(j); r.Follows {
			j.graph.follower.appending = false
		}
	case messages.ChangeRequeue:
		c.requeueAttempts(j, r.record.Attempts, "requeued by "+r.Request.User)
	case messages.ChangeCancelTasks:
		if j.phase == blocked && j.Input.Sealed && j.unfinishedTasks() == 0 {
			c.stop(j, j.finalState())
		}
		if c.releaseUploads(j); j.Spec.Work.Python != nil {
			c.callsCancelled(j, r.record.Tasks)
		} else if j.graph != nil {
			c.rewind(j)
		}
	case messages.ChangePause, messages.ChangeResume:
		c.updateHorizon(j)
	}
}

// updateJob gives a job a new spec. Attempts that have begun go on under the old one.
func (c *Control) updateJob(j *job, m *Changed) {
	j.Spec, j.share.judgedIn = m.Spec, fleetState{}
	if !slices.Contains(j.Runs, m.Run) {
		j.Runs, c.byRun[m.Run] = append(slices.Clip(j.Runs), m.Run), j
		j.setTemplate()
	}
	for id, s := range j.sets() {
		set := c.taskSet(j)
		if set.ID = id; s != nil {
			set = c.stageSet(j, s)
		}
		if err := c.scheduler.Update(c.now, set); err != nil {
			c.stop(j, brokenBy(err.Error()))
		}
	}
	c.failIfHopeless(j)
	if j.phase == blocked && j.Spec.Gate == messages.GateOpen {
		c.start(j, nil)
	}
}

// rewind has a job look through its stored tasks again from the first, because some that had
// results now wait. They go before those that have never run, which are put back for that.
func (c *Control) rewind(j *job) {
	if j.phase >= halting {
		return
	}
	s := &j.source
	if s.rewoundIn = c.awaitSync(j); j.graph != nil {
		c.rereadOutline(j)
		return
	}
	c.trim(j, 0)
	s.taken, s.resume = indexSet{}, Cursor{}
	for p := range j.window.backward() {
		index, _ := j.window.task(p)
		s.taken.add(index, index+1)
	}
	if s.lanes != nil {
		s.lanes.unseen = 0
	}
}

// selectTasks fills a change in with the tasks that its request names or describes.
func (c *Control) selectTasks(j *job, r *messages.ChangeRequest, change *messages.JobChange) error {
	tasks, err := task.Normalize(r.Change.Tasks)
	if err != nil {
		return invalid("%v", err)
	}
	if len(tasks) > 0 && tasks[len(tasks)-1].Last > j.Input.Tasks {
		return rpc.Errorf(rpc.ErrNotFound, "job %d has no task %d: it has %d", j.ID, tasks[len(tasks)-1].Last, j.Input.Tasks)
	}
	change.Tasks, change.Attempts = nil, nil
	switch change.Kind {
	case messages.ChangeRetry:
		change.Tasks = tasks
		return nil
	case messages.ChangeCancelTasks:
		if r.Waiting {
			tasks = c.waitingTasks(j)
		} else if r.Unstarted && j.graph != nil {
			tasks = c.unstartedAmong(j, tasks)
		}
	case messages.ChangeRequeue:
		chosen := c.attemptsToRequeue(j, tasks, r.Running)
		for _, a := range chosen {
			change.Attempts = append(change.Attempts, a.ref.ID)
		}
		tasks = task.RangesOf(numbersOf(chosen))
	default:
		return nil
	}
	if change.Tasks = tasks; len(tasks) == 0 {
		return errNoTask
	}
	return nil
}
