package driver

import (
	"context"

	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// backend carries the service's requests to the actor.
type backend struct{ world *realWorld }

// ask runs a function on the actor and waits for its answer.
func ask[T any](ctx context.Context, w *realWorld, f func(*DriverActor) T) (T, error) {
	answer := make(chan T, 1)
	w.post(question(func(d *DriverActor) { answer <- f(d) }))
	select {
	case value := <-answer:
		return value, nil
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}

// askJob is ask about a run. The answer for one that the actor no longer holds is the zero value.
func askJob[T any](ctx context.Context, w *realWorld, run uint64, f func(*DriverActor, *jobs.Job) T) (T, error) {
	return ask(ctx, w, func(d *DriverActor) (answer T) {
		if job := d.byRun[run]; job != nil {
			answer = f(d, job)
		}
		return answer
	})
}

func (b backend) Open(job *store.Job) { b.world.post(b.world.journal.OpenAndLoad(job)) }

func (b backend) Stall(cause error) { b.world.journal.Stall(cause) }

func (b backend) Reach(ctx context.Context, address string) error {
	<-b.world.ready
	return b.world.node.Reach(ctx, address)
}

func (b backend) Watch(run uint64, change int) {
	b.world.post(question(func(d *DriverActor) {
		if job := d.byRun[run]; job != nil {
			job.Watchers += change
			d.updateJob(job, false)
		}
	}))
}

func (b backend) Cancel(run uint64, reason string, kill bool) {
	b.world.post(question(func(d *DriverActor) {
		if job := d.byRun[run]; job != nil {
			d.cancelJob(job, reason, kill)
		}
		// A job that has ended here may still wait for the disk. If it does not, its first end stands.
		d.results.End(run, &messages.JobEnd{State: messages.JobCancelled, Reason: reason})
		d.reviveOffers()
	}))
}

func (b backend) Misfit(ctx context.Context, run uint64, tasks int) (string, error) {
	return askJob(ctx, b.world, run, func(d *DriverActor, job *jobs.Job) string {
		if d.local {
			return "" // it fails with that reason instead
		}
		return d.misfit(job, tasks)
	})
}

func (b backend) Running(ctx context.Context, runs []uint64) ([]uint64, error) {
	return ask(ctx, b.world, func(d *DriverActor) []uint64 { return d.running(runs) })
}

func (b backend) RunningTasks(ctx context.Context, run uint64) ([]service.RunningTask, error) {
	return askJob(ctx, b.world, run, (*DriverActor).runningTasks)
}

func (b backend) Why(ctx context.Context, run uint64) ([]messages.WaitReason, error) {
	return ask(ctx, b.world, func(d *DriverActor) []messages.WaitReason {
		if job := d.byRun[run]; job != nil {
			return d.why(job)
		} else if d.pause() != "" {
			return []messages.WaitReason{{Rule: "store", Text: "its last results cannot be written: " + d.pause()}}
		}
		return nil
	})
}

func (b backend) Executors(ctx context.Context) ([]messages.ExecutorStatus, error) {
	return ask(ctx, b.world, (*DriverActor).executors)
}

func (b backend) Pools(ctx context.Context) ([]messages.PoolStatus, error) {
	return ask(ctx, b.world, (*DriverActor).pools)
}

func (b backend) Drain(ctx context.Context, idOrHost string) ([]messages.ExecutorStatus, error) {
	return ask(ctx, b.world, func(d *DriverActor) []messages.ExecutorStatus { return d.drainNamed(idOrHost) })
}
