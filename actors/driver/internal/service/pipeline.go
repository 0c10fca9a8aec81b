package service

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler/dag"
)

// This file has the requests that reach from one job to those that run after it. Such a job may have
// ended, and then only the store knows of it. Each job is changed by itself, those upstream first. A
// client that is cut off sends its request again, and the changes that were made already are not repeated.

func (s *Service) checkDependencies(spec *messages.JobSpec, afterSubmitted int64) error {
	if spec.Gate != messages.GateAutomatic {
		return invalid("only the driver sets a job's gate")
	}
	for _, id := range slices.Concat(control.MustSucceed(spec), spec.AfterAny) {
		ref := messages.JobRef{ID: id}
		if id == spec.After {
			ref.Submitted = afterSubmitted
		}
		if _, err := s.Find(&ref); err != nil {
			return err
		}
	}
	if spec.AfterEach == 0 {
		return nil
	}
	leader, err := s.Find(&messages.JobRef{ID: spec.AfterEach})
	if err != nil {
		return err
	}
	if theirs := leader.Spec(); s.Store.InMemory() || theirs.Work.Command == nil || theirs.Graph != messages.NoGraph || control.ReadsBlocks(theirs) {
		return rpc.Errorf(rpc.ErrRefused, "job %d has no values that another could take: --after-each needs a driver, and a job that runs a command for each input", leader.ID())
	}
	return nil
}

// directFollowers lists the jobs that run after each task of one.
func (s *Service) directFollowers(leader uint64) ([]*store.Job, error) {
	dependents, err := s.Store.Dependents(leader)
	if err != nil {
		return nil, coded(err)
	}
	return slices.DeleteFunc(dependents, func(job *store.Job) bool { return job.Spec().AfterEach != leader }), nil
}

// followers lets an append check its inputs against the jobs that will copy them.
func (s *Service) followers(_ context.Context, ref *messages.JobRef) (*messages.FollowersReply, error) {
	leader, err := s.Find(ref)
	if err != nil {
		return nil, err
	}
	reply := new(messages.FollowersReply)
	for leaders := []uint64{leader.ID()}; len(leaders) > 0; leaders = leaders[1:] {
		followers, err := s.directFollowers(leaders[0])
		if err != nil {
			return nil, err
		}
		for _, job := range followers {
			if !control.EndsInput(job.Summary().End) {
				leaders, reply.Followers = append(leaders, job.ID()), append(reply.Followers, messages.Follower{ID: job.ID(), Spec: job.Spec()})
			}
		}
	}
	return reply, nil
}

// extendFollowers lets the jobs that run after each task of one take the inputs that it is about to get.
func (s *Service) extendFollowers(ctx context.Context, leader *store.Job) error {
	followers, err := s.directFollowers(leader.ID())
	if err != nil {
		return err
	}
	for _, job := range followers {
		if theirs := leader.Summary(); !theirs.Sealed || theirs.Tasks > job.Summary().Tasks {
			_, err = s.applyChange(ctx, job, control.Change{Request: control.FollowAppend(), Follows: true})
		}
		if err == nil {
			err = s.extendFollowers(ctx, job)
		}
		if err != nil && !errors.Is(err, rpc.ErrRefused) && !errors.Is(err, rpc.ErrNotFound) { // one that was cancelled or removed stays so
			return err
		}
		err = nil
	}
	return nil
}

// A redo is the part of a downstream retry that concerns one job.
type redo struct {
	job   *store.Job
	tasks []messages.TaskRange
	// whole says that the job runs after another as a whole, and must wait for that again.
	whole bool
}

// retryDownstream redoes some tasks and all that depends on them.
func (s *Service) retryDownstream(ctx context.Context, job *store.Job, request *messages.ChangeRequest) (first control.Outcome, others []messages.Redone, err error) {
	redos, err := s.planRedos(ctx, job, request)
	if err != nil {
		return first, nil, err
	}
	for i, r := range redos {
		event := control.Change{Request: &messages.ChangeRequest{User: request.User, Change: request.Change}, Recalls: r.whole}
		if i == 0 { // the new options are for the job that was named
			event.Request = new(*request)
		}
		event.Request.Change.Tasks = r.tasks
		outcome, err := s.applyChange(ctx, r.job, event)
		switch {
		case err != nil:
			return first, nil, err
		case i == 0:
			first = outcome
		default:
			others = append(others, messages.Redone{Job: r.job.ID(), Tasks: outcome.Tasks})
		}
	}
	return first, others, nil
}

// planRedos lists the jobs to change in the order of their ids, which is that of their dependencies.
func (s *Service) planRedos(ctx context.Context, job *store.Job, request *messages.ChangeRequest) (redos []redo, err error) {
	named, err := task.Normalize(request.Change.Tasks)
	if err != nil || len(named) == 0 || request.Change.Kind != messages.ChangeRetry {
		return nil, invalid("--downstream needs a retry that names tasks, as in --tasks 3")
	}
	if named, err = withDescendants(ctx, job, named); err != nil {
		return nil, coded(err)
	}
	for found := map[uint64]redo{job.ID(): {job: job, tasks: named}}; len(found) > 0; {
		r := found[slices.Min(slices.Collect(maps.Keys(found)))]
		delete(found, r.job.ID())
		if err := refuseRedo(r.job, request); err != nil {
			return nil, err
		}
		dependents, err := s.Store.Dependents(r.job.ID())
		if err != nil {
			return nil, coded(err)
		}
		for _, dependent := range dependents {
			if next, wanted := r.reach(dependent); wanted && !found[dependent.ID()].whole {
				found[dependent.ID()] = next
			}
		}
		redos = append(redos, r)
	}
	return redos, nil
}

// reach is what a redo means for a job that runs after its job. One that was cancelled stays so, and
// --on-done gets a new job.
func (r redo) reach(dependent *store.Job) (next redo, wanted bool) {
	spec, summary := dependent.Spec(), dependent.Summary()
	next = redo{job: dependent, whole: slices.Contains(slices.Concat(control.MustSucceed(spec), spec.AfterAny), r.job.ID())}
	if next.whole {
		r.tasks = []messages.TaskRange{{First: 1, Last: summary.Tasks}}
	}
	for _, tasks := range r.tasks {
		if tasks.Last = min(tasks.Last, summary.Tasks); tasks.First <= tasks.Last {
			next.tasks = append(next.tasks, tasks)
		}
	}
	cancelled := summary.End != nil && summary.End.State == messages.JobCancelled && summary.End.Reason != ""
	return next, len(next.tasks) > 0 && !cancelled && !control.IsOnDone(spec)
}

// refuseRedo finds what would stop a downstream retry half-way.
func refuseRedo(job *store.Job, request *messages.ChangeRequest) error {
	switch spec, summary := job.Spec(), job.Summary(); {
	case spec.User != request.User && !request.Force:
		return rpc.Errorf(rpc.ErrRefused, "job %d depends on those tasks, and was submitted by %s; use --force to redo it too", job.ID(), spec.User)
	case control.ReadsBlocks(spec) && summary.Succeeded > 0:
		return rpc.Errorf(rpc.ErrRefused, "job %d would have to be redone, but the blocks of --pipe are deleted as their tasks succeed", job.ID())
	case summary.End != nil && !summary.Sealed:
		return rpc.Errorf(rpc.ErrRefused, "job %d would have to be redone, but it never got all of its input", job.ID())
	case spec.Graph == messages.GrowingGraph && summary.Spawned > 0 && job.ID() == request.Job.ID:
		return rpc.Errorf(rpc.ErrRefused, "the functions of job %d have added tasks, so what depends on a task cannot be told; run the program again", job.ID())
	}
	return nil
}

// withDescendants adds the tasks of a graph that depend on some of its tasks.
func withDescendants(ctx context.Context, job *store.Job, named []messages.TaskRange) (all []messages.TaskRange, err error) {
	if job.Spec().Graph == messages.NoGraph || named[len(named)-1].Last > job.Summary().Tasks { // the control refuses that
		return named, nil
	}
	var reached dag.Bits
	var parents []dag.Range
	var numbers []messages.TaskRange
	for from := (store.Cursor{Index: task.Number(named[0].First).Index()}); ctx.Err() == nil; {
		tasks, err := job.Outline(from, store.Limit{Tasks: tasksPerRead, Bytes: maxPageBytes})
		if err != nil || len(tasks.Indexes) == 0 {
			return all, err
		}
		for i, index := range tasks.Indexes {
			var input messages.TaskInput
			if parents = parents[:0]; input.Unmarshal(tasks.Inputs[i]) == nil && input.Node != nil {
				parents, _ = journal.AppendParents(parents, &numbers, index, input.Node) // a garbled task depends on none
			}
			if !task.InRanges(named, index.Number()) && !slices.ContainsFunc(parents, func(r dag.Range) bool { _, found := reached.LastSet(r); return found }) {
				continue
			}
			if reached.Set(int(index)); len(all) > 0 && all[len(all)-1].Last == uint64(index) {
				all[len(all)-1].Last++
			} else {
				all = append(all, messages.TaskRange{First: uint64(index.Number()), Last: uint64(index.Number())})
			}
		}
		from = tasks.Next
	}
	return nil, ctx.Err()
}
