package client

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

// NoWait, as a LocalityWait, takes any free slot at once.
const NoWait time.Duration = -1

// JobOptions says how a job is scheduled. With the zero value each task takes one core and gets
// one attempt, and a failure does not stop the others.
type JobOptions struct {
	// Name finds the job again. It may not be all digits.
	Name string
	// Key makes a submission repeatable: one with a key that the driver knows joins that job.
	Key string
	// After is the id or name of a job that must succeed first. If that fails, a job on a cluster
	// waits for it to be retried, and a local one ends with ErrIncomplete. A name is read as by NewestJob.
	// A text that is no job's name may list several with commas, and AlsoAfter has more such texts.
	After     string
	AlsoAfter []string
	// AfterAny names jobs, in the same way, that must end first in any state.
	AfterAny []string
	// AfterEach names a job on a cluster whose tasks and columns this one takes, so that Submit needs none.
	// Each task starts once the one with its number has succeeded there, and prefers that one's host.
	AfterEach string

	// Pool is the fair-sharing pool. Within it, a higher Priority runs first.
	Pool     string
	Priority int

	// CPUs, Memory (bytes), GPUs and Resources are what each task needs. GPUs is a whole number
	// or a fraction of one. A command that outgrows Memory is stopped.
	CPUs      int
	Memory    uint64
	GPUs      float64
	Resources map[string]int64
	// Varying replaces CPUs, Memory, GPUs, Timeout or Estimate by a value that differs between tasks or attempts.
	Varying VaryingNeeds

	// Attempts is how often a task may fail before it fails for good; RetryDelay lies between them.
	Attempts   int
	RetryDelay time.Duration
	// Timeout fails an attempt that runs for longer.
	Timeout time.Duration
	// Preemptible lets the driver stop the job's commands when another job has a better claim to their
	// room. They run again at no cost. Grace is the time from TERM to KILL then; by default, 2 s.
	Preemptible bool
	Grace       time.Duration
	// Halt ends the job early.
	Halt *Halt

	// MaxRunning bounds the tasks that run at once; Delay is the least time between two starts.
	MaxRunning int
	Delay      time.Duration

	// LocalityWait is how long tasks wait for the hosts that they prefer; with 0 the driver decides.
	// With RequireHosts they run nowhere else.
	LocalityWait time.Duration
	RequireHosts bool
	// Speculate starts a second copy of a straggler.
	Speculate bool
	// Gang starts all tasks together.
	Gang bool
	// Estimate keeps tasks off executors that will end sooner than this.
	Estimate time.Duration
	// NoPipelining never queues a short task on an executor behind a running one.
	NoPipelining bool
}

// Halt ends a job once Count tasks, or Percent of all its tasks, have ended in a given way.
type Halt struct {
	// OnFailure and OnSuccess say which ends are counted.
	OnFailure, OnSuccess bool
	Count                uint64
	Percent              float64
	// Now kills the running tasks, which otherwise finish.
	Now bool
}

// jobSpec is a job as it is submitted.
type jobSpec struct {
	*messages.JobSpec
	// after has the jobs of JobSpec.After and AlsoAfter.
	after []*Job
}

func (o *JobOptions) spec(ctx context.Context, c *Client, work messages.Work) (jobSpec, error) {
	if err := o.check(c); err != nil {
		return jobSpec{}, err
	}
	if o.AfterEach != "" && work.Command == nil {
		return jobSpec{}, errors.New("AfterEach is for commands; a function can run After a job")
	}
	if o.preempts() {
		if err := c.require(api.FeatureChange, "--preemptible or --grace"); err != nil {
			return jobSpec{}, err
		}
	}
	work.Timeout, work.Grace = o.Timeout, o.Grace
	spec := jobSpec{JobSpec: &messages.JobSpec{Name: o.Name, User: userName(), Key: o.Key, Work: work, Scheduling: o.scheduling()}}
	if spec.Key == "" {
		spec.Key = rand.Text()
	}
	if h := o.Halt; h != nil {
		spec.Halt = &messages.Halt{Now: h.Now, OnFailure: h.OnFailure, OnSuccess: h.OnSuccess, Count: h.Count, Percent: h.Percent}
	}
	err := o.findEarlier(ctx, c, &spec)
	return spec, err
}

func (o *JobOptions) check(c *Client) error {
	if err := o.checkMemory(); err != nil {
		return err
	}
	if o.varies() {
		return c.require(api.FeaturePipelines, varyingFlags)
	}
	return nil
}

func (o *JobOptions) checkMemory() error {
	if o.Memory > math.MaxInt64 {
		return errors.New("the memory per task is too large")
	}
	return nil
}

func (o *JobOptions) preempts() bool { return o.Preemptible || o.Grace != 0 }

func (o *JobOptions) scheduling() messages.Scheduling {
	s := messages.Scheduling{
		Pool: o.Pool, Priority: clamp32(o.Priority), CPUs: clamp32(o.CPUs), Memory: o.Memory, GPUs: o.GPUs,
		MaxAttempts: clamp32(o.Attempts), RetryDelay: o.RetryDelay, MaxRunning: clamp32(o.MaxRunning), LaunchGap: o.Delay,
		LocalityWait: o.LocalityWait, RequireHosts: o.RequireHosts, Speculate: o.Speculate, Gang: o.Gang,
		Estimate: o.Estimate, NoPipelining: o.NoPipelining, Preemptible: o.Preemptible,
	}
	if o.varies() {
		s.Varying = new(o.Varying)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Resources)) {
		s.Resources = append(s.Resources, messages.Resource{Name: name, Amount: o.Resources[name]})
	}
	return s
}

func clamp32(n int) int32 { return int32(min(max(n, math.MinInt32), math.MaxInt32)) }
