package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/actors/internal/frame"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

const maxFetches = 8

var arrivalPauses = retry.Pauses{First: 500 * time.Microsecond, Longest: 50 * time.Millisecond}

// pythonRequest is the head of pyRequest. Each kind reads only some of its members.
type pythonRequest struct {
	// ID is 0 if no reply is wanted.
	ID   int
	Kind string
	Job  int
	Call uint64
	// Calls has the first and the last of each range.
	Calls [][2]uint64
	pythonBlob
	Running, Result bool
	Text            string
}

// takeRequests answers each on a goroutine of its own, since most wait for the driver.
func (b *pythonBridge) takeRequests(requests *frame.Reader) error {
	for {
		var r pythonRequest
		f, err := requests.Next()
		if err == nil && f.Kind != pyRequest {
			err = fmt.Errorf("a frame of kind %q is out of place", f.Kind)
		} else if err == nil {
			err = f.Decode(&r)
		}
		if err != nil {
			return err
		}
		switch r.Kind {
		case "free": // the chores begin here, so that none is missed at the end
			b.job(r.Job).free(r.pythonBlob, r.Result)
		case "remove":
			close(b.job(r.Job).removed)
			b.chores.Go(func() { b.remove(r.Job) })
		default:
			go func() {
				if value, err := b.answer(&r); r.ID != 0 {
					b.events.reply(r.ID, value, err)
				}
			}()
		}
	}
}

func (b *pythonBridge) answer(r *pythonRequest) (any, error) {
	switch r.Kind {
	case "check":
		_, err := parsePythonOptions(r.Text)
		return nil, err
	case "cores":
		return b.cores()
	case "attach":
		return b.job(r.Job).attach(r.Text)
	}
	j := b.job(r.Job)
	job, err := j.await(b.ctx)
	if err != nil {
		return nil, err
	}
	switch r.Kind {
	case "follow":
		j.close(j.follow(false))
		return nil, nil
	case "id":
		return job.ID(), nil
	case "accepted":
		return nil, job.Accepted(b.ctx)
	case "fetch":
		return nil, j.fetch(r.ID, r.Call, r.data())
	case "cancel":
		calls := make([]messages.TaskRange, len(r.Calls))
		for i, pair := range r.Calls {
			calls[i] = messages.TaskRange{First: pair[0], Last: pair[1]}
		}
		return j.cancel(calls, r.Running)
	case "running":
		tasks, err := job.Tasks(b.ctx, Running, r.Call-1, 1)
		return len(tasks) > 0 && tasks[0].Task == r.Call, err
	}
	return nil, fmt.Errorf("there is no request %q", r.Kind)
}

// remove deletes a job that has ended. One that the job after it still waits for goes with the next.
func (b *pythonBridge) remove(number int) {
	j := b.job(number)
	<-j.replaced.Done()
	job, err := j.await(context.Background())
	b.mu.Lock()
	delete(b.jobs, number)
	jobs := b.unremoved
	b.unremoved = nil
	b.mu.Unlock()
	if err == nil {
		jobs = append(jobs, job)
	}
	for _, job := range jobs {
		ctx := b.client.closing
		if err := b.client.persist(ctx, func(func()) error { return job.Remove(ctx, false) }); errors.Is(err, rpc.ErrRefused) {
			b.mu.Lock()
			b.unremoved = append(b.unremoved, job)
			b.mu.Unlock()
		}
	}
}

func (b *pythonBridge) cores() (cores int32, err error) {
	var executors []ExecutorStatus
	err = b.client.persist(b.ctx, func(func()) (err error) {
		executors, err = b.client.Executors(b.ctx)
		return err
	})
	for i := range executors {
		cores += executors[i].CPUs
	}
	return cores, err
}
