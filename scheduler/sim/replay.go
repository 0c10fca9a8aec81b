package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/scheduler"
)

// Replay reads a trace and writes, for each operation, a line of JSON with what
// the core decided under scheduler.PolicySpark. An error names the line.
func Replay(trace io.Reader, w io.Writer) error {
	var r *replayer
	encoder := json.NewEncoder(w)
	err := eachLine(trace, func(line []byte) (err error) {
		if r == nil {
			if r, err = newReplayer(line); err != nil {
				return fmt.Errorf("in the configuration that starts a trace: %w", err)
			}
			return nil
		}
		op, err := decode[operation](line)
		if err != nil {
			return err
		}
		r.out.Reset()
		if err := r.apply(&op); err != nil {
			return err
		}
		return encoder.Encode(newOutcome(&r.out, r.names))
	})
	if err == nil && r == nil {
		return errors.New("the trace is empty; its first line must be the configuration")
	}
	return err
}

type replayer struct {
	config traceConfig
	core   *scheduler.TaskScheduler
	out    scheduler.Decisions
	now    time.Duration
	known  map[string]*knownExecutor
	names  []string // by ExecutorID
}

type knownExecutor struct {
	id    scheduler.ExecutorID
	host  string
	offer *scheduler.WorkerOffer
}

func newReplayer(line []byte) (*replayer, error) {
	config, err := decode[traceConfig](line)
	if err != nil {
		return nil, err
	}
	cfg, err := config.coreConfig()
	if err != nil {
		return nil, err
	}
	return &replayer{config: config, core: scheduler.New(cfg), known: map[string]*knownExecutor{}}, nil
}

func (op *operation) lacks(member string) error { return fmt.Errorf("%s needs %q", op.Op, member) }

func (r *replayer) apply(op *operation) error {
	if op.At == nil {
		return errors.New(`an operation needs "at"`)
	}
	if err := op.At.check("at"); err != nil {
		return err
	}
	if op.At.duration() < r.now {
		return fmt.Errorf(`"at" goes back from %d to %v; it must never decrease`, r.now.Milliseconds(), *op.At)
	}
	r.now = op.At.duration()
	switch op.Op {
	case "submit":
		return r.submit(op)
	case "offers":
		return r.offer(op)
	case "finish", "fail":
		return r.endAttempt(op)
	case "executor_lost":
		return r.loseExecutor(op)
	case "check_speculation":
		r.core.CheckSpeculation(r.now, &r.out)
	case "check_unschedulable":
		r.core.CheckUnschedulable(r.now, &r.out)
	case "cancel":
		if op.TaskSet == nil {
			return op.lacks("task_set")
		}
		r.core.Cancel(r.now, *op.TaskSet, &r.out)
	default:
		return fmt.Errorf(`"op" is %q; give submit, offers, finish, fail, executor_lost, check_speculation, check_unschedulable or cancel`, op.Op)
	}
	return nil
}

func (r *replayer) submit(op *operation) error {
	if op.TaskSet == nil {
		return op.lacks("task_set")
	}
	if len(op.Tasks) == 0 {
		return op.lacks("tasks")
	}
	cpus := orDefault(op.CPUs, r.config.CPUsPerTask)
	if err := atLeast("cpus", cpus, 1); err != nil {
		return err
	}
	prefer := make([][]scheduler.Location, len(op.Tasks))
	for i, task := range op.Tasks {
		for _, place := range task.Prefer {
			prefer[i] = append(prefer[i], scheduler.Location(place))
		}
	}
	return r.core.SubmitTasks(r.now, scheduler.TaskSet{
		ID: *op.TaskSet, Pool: op.Pool, Job: op.Job, Stage: op.Stage, Tasks: len(op.Tasks), Prefer: prefer,
		Request:     scheduler.Request{CPUs: cpus, Devices: op.Resources},
		MaxAttempts: r.config.MaxFailures, AbortOnFailure: true, Speculate: r.config.Speculation.Enabled, Gang: op.Barrier,
	}, &r.out)
}

func (r *replayer) offer(op *operation) error {
	if op.Offers == nil {
		return op.lacks("offers")
	}
	var offers []*scheduler.WorkerOffer
	seen := map[string]bool{}
	for _, o := range op.Offers {
		if err := o.check(); err != nil {
			return err
		}
		if seen[o.Executor] {
			return fmt.Errorf("executor %q is offered twice", o.Executor)
		}
		seen[o.Executor] = true
		e, err := r.executor(o)
		if err != nil {
			return err
		}
		e.offer.Restate(*o.Cores, o.Resources)
		offers = append(offers, e.offer)
	}
	r.core.ResourceOffers(r.now, offers, op.All, &r.out)
	return nil
}

func (o *traceOffer) check() error {
	if o.Executor == "" || o.Host == "" || o.Cores == nil {
		return errors.New(`an offer needs "executor", "host" and "cores"`)
	}
	for _, shares := range o.Resources {
		for _, share := range shares {
			if share < 0 || share > 1 {
				return fmt.Errorf("executor %q offers a share that is not between 0 and 1", o.Executor)
			}
		}
	}
	return atLeast("cores", *o.Cores, 0)
}

// executor makes an executor known at its first offer.
func (r *replayer) executor(o traceOffer) (*knownExecutor, error) {
	if e := r.known[o.Executor]; e != nil {
		if e.host != o.Host {
			return nil, fmt.Errorf("executor %q moves from host %q to %q", o.Executor, e.host, o.Host)
		}
		return e, nil
	}
	id := scheduler.ExecutorID(len(r.names))
	offer, err := r.core.AddExecutor(r.now, scheduler.Executor{ID: id, Name: o.Executor, Host: o.Host}, &r.out)
	if err != nil {
		return nil, err
	}
	r.names = append(r.names, o.Executor)
	r.known[o.Executor] = &knownExecutor{id, o.Host, offer}
	return r.known[o.Executor], nil
}

var failures = map[string]scheduler.Failure{"error": scheduler.FailError, "fatal": scheduler.FailFatal, "killed": scheduler.FailKilled}

func (r *replayer) endAttempt(op *operation) error {
	if op.TaskID == nil {
		return op.lacks("task_id")
	}
	if op.Op == "finish" {
		info, _ := r.core.Attempt(*op.TaskID)
		r.core.Finish(r.now, *op.TaskID, r.now-info.Since, &r.out)
		return nil
	}
	failure, ok := failures[op.Reason]
	if !ok {
		return fmt.Errorf(`"reason" is %q; give error, fatal or killed`, op.Reason)
	}
	r.core.Fail(r.now, *op.TaskID, failure, &r.out)
	return nil
}

func (r *replayer) loseExecutor(op *operation) error {
	if op.Executor == "" {
		return op.lacks("executor")
	}
	if e := r.known[op.Executor]; e != nil {
		loss := scheduler.LossClean
		if op.CausedByApp {
			loss = scheduler.LossCausedByTask
		}
		delete(r.known, op.Executor)
		r.core.ExecutorLost(r.now, e.id, loss, &r.out)
	}
	return nil
}
