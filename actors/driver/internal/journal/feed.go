package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// maxAnswers bounds the memory of one load, should inputs be larger than the actor expects.
const maxAnswers = 32

// fewTasks is the size of a job that is read in less time than it takes to ask for it.
const fewTasks = 256

// feed reads one run's tasks. The actor asks for one load at a time.
type feed struct {
	job   *store.Job
	tasks *store.Feed
	after uint64
	ctx   context.Context
	// fresh is set if no task had a result when the run was opened.
	fresh bool
	// wholeGang is set for a gang of which some members have succeeded, and none has failed for good.
	wholeGang bool
	cancel    context.CancelFunc
	// cancelled is the job's end once a cancellation waits to be written. Journal.mu guards it.
	cancelled *messages.JobEnd
}

// Open readies a job's current run, and returns the message that tells the actor of it.
func (j *Journal) Open(job *store.Job) jobs.Opened {
	run, summary := job.Run(), job.Summary()
	f := &feed{job: job, tasks: job.Feed(), after: job.Spec().After}
	f.fresh = summary.Succeeded+summary.Failed == 0
	f.wholeGang = job.Spec().Scheduling.Gang && summary.Succeeded > 0 && summary.Failed == 0
	f.ctx, f.cancel = context.WithCancel(j.ctx)
	job.OnHorizon(func(index uint64) { j.post(jobs.Horizon{Run: run, Index: index}) })
	j.mu.Lock()
	j.feeds[run] = f
	j.mu.Unlock()
	return jobs.Opened{ID: job.ID(), Run: run, Spec: job.Spec(), Stored: summary.Tasks, Succeeded: summary.Succeeded, Failed: summary.Failed}
}

// OpenAndLoad is Open, with the tasks as well if they are few and can be read without waiting.
func (j *Journal) OpenAndLoad(job *store.Job) jobs.Opened {
	opened := j.Open(job)
	if f := j.feed(opened.Run); f != nil && f.after == 0 && opened.Stored <= fewTasks && job.Summary().Sealed {
		opened.First = j.load(f, opened.Run)
	}
	return opened
}

// feed is nil for a run that has ended.
func (j *Journal) feed(run uint64) *feed {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.feeds[run]
}

// Load reads a run's next tasks, once there are any, and answers with jobs.Loaded. If more are at
// hand it answers several times at once, up to about the number wanted: tasks that trickle in
// would be spread over a large cluster in batches too small to be worth their messages.
func (j *Journal) Load(run uint64, wanted int) {
	f := j.feed(run)
	if f == nil {
		return
	}
	go func() {
		var answers []*jobs.Loaded
		for more := true; more; {
			loaded := j.load(f, run)
			if loaded == nil {
				return
			}
			wanted -= len(loaded.Indexes)
			loaded.More = wanted > 0 && len(answers) < maxAnswers && f.atHandAfter(loaded.Indexes) && !loaded.Last
			answers, more = append(answers, loaded), loaded.More
		}
		for _, loaded := range answers {
			j.post(loaded)
		}
	}()
}

// load returns nil once the run has ended.
func (j *Journal) load(f *feed, run uint64) *jobs.Loaded {
	loaded, err := j.next(f)
	if f.ctx.Err() != nil || errors.Is(err, store.ErrEnded) {
		return nil
	}
	if loaded.Run = run; err != nil {
		loaded.Failure = err.Error()
	}
	return &loaded
}

// atHandAfter reports whether the load that follows these tasks is sure not to wait.
func (f *feed) atHandAfter(indexes []uint64) bool {
	summary := f.job.Summary()
	return len(indexes) > 0 && (summary.Sealed || f.fresh && indexes[len(indexes)-1]+1 < summary.Tasks)
}

func (j *Journal) next(f *feed) (jobs.Loaded, error) {
	if err := j.awaitDependency(f); err != nil {
		return jobs.Loaded{}, err
	}
	if f.wholeGang {
		return f.gang()
	}
	pending, err := f.tasks.Next(f.ctx)
	if err != nil {
		return jobs.Loaded{}, err
	}
	loaded := jobs.Loaded{Indexes: pending.Indexes, Inputs: pending.Inputs, Placed: pending.Placed, Earlier: pending.Earlier, Last: pending.Last}
	if summary := f.job.Summary(); summary.Broken != "" && f.job.Spec().Scheduling.Gang {
		return jobs.Loaded{}, errors.New(summary.Broken) // a part of a gang must not start
	} else if summary.Sealed {
		loaded.Total = summary.Tasks
	}
	return loaded, nil
}

// gang loads all of a gang, since a member that has its result runs again if another fails.
func (f *feed) gang() (jobs.Loaded, error) {
	loaded := jobs.Loaded{Placed: true, Last: true, Earlier: map[uint64][]messages.TaskResult{}, Succeeded: map[uint64]bool{}}
	for last := false; !last; {
		pending, err := f.tasks.Next(f.ctx)
		if err != nil {
			return jobs.Loaded{}, err
		}
		maps.Copy(loaded.Earlier, pending.Earlier)
		last = pending.Last
	}
	for {
		members, err := f.job.Tasks(store.Any, loaded.Total, store.MaxTasks)
		if err != nil || len(members) == 0 {
			return loaded, err
		}
		for _, member := range members {
			loaded.Indexes, loaded.Inputs, loaded.Total = append(loaded.Indexes, member.Index), append(loaded.Inputs, member.Input), member.Index+1
			loaded.Succeeded[member.Index] = member.Result != nil
		}
	}
}

// awaitDependency waits for the job that must succeed first, through any number of its retries.
// One that is gone by now had succeeded, or this job would have failed when it was removed.
func (j *Journal) awaitDependency(f *feed) error {
	if f.after == 0 {
		return nil
	}
	if before := j.store.Job(f.after); before != nil {
		err := before.Wait(f.ctx, func(s store.Summary) bool { return s.End != nil && s.End.State == messages.JobSucceeded })
		if errors.Is(err, store.ErrRemoved) {
			return fmt.Errorf("job %d, which had to succeed first, was removed", f.after)
		} else if err != nil {
			return err
		}
		// A power loss must not take back a success that has started other work.
		j.insist(j.store.Sync)
	}
	f.after = 0
	return nil
}
