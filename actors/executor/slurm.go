package executor

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"
)

const (
	// allocationMargin is how long before its allocation ends an executor stops its tasks and leaves.
	allocationMargin = 10 * time.Second
	squeueTimeout    = 10 * time.Second
	// Slurm is asked for the time limit whenever half of the lifetime that was left has passed, within these bounds.
	shortestLimitPoll = time.Second
	longestLimitPoll  = 10 * time.Minute
	// slurmSignalLag is how far apart the processes of an allocation may get Slurm's SIGTERM: on one node, and on all.
	slurmSignalLag     = 250 * time.Millisecond
	slurmNodeSignalLag = 2 * time.Second
)

func inAllocation() bool { return os.Getenv("SLURM_JOB_ID") != "" }

// firstAllocationEnd is when the allocation ends, or zero if it has no limit or nothing tells.
func firstAllocationEnd(ctx context.Context, log zerolog.Logger) time.Time {
	if end := os.Getenv("SLURM_JOB_END_TIME"); end != "" { // since Slurm 23.02
		return parseEnd(end)
	}
	end, err := askAllocationEnd(ctx)
	if err != nil {
		log.Warn().Msgf("squeue does not say when this allocation ends (%v); give --lifetime", err)
	}
	return end
}

func askAllocationEnd(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, squeueTimeout)
	defer cancel()
	squeue := exec.CommandContext(ctx, "squeue", "--noheader", "--jobs", os.Getenv("SLURM_JOB_ID"), "--format", "%e")
	squeue.Env, squeue.WaitDelay = append(os.Environ(), "SLURM_TIME_FORMAT=%s"), time.Second
	printed, err := squeue.Output()
	end, _, _ := strings.Cut(strings.TrimSpace(string(printed)), "\n")
	if err == nil && end == "" {
		err = errors.New("it does not list the job")
	}
	return parseEnd(end), err
}

// parseEnd reads Unix seconds. A word such as NONE means no limit.
func parseEnd(text string) time.Time {
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// lifetimeUntil is how long an executor may stay in an allocation that ends then, or 0 for no limit.
func lifetimeUntil(end time.Time) time.Duration {
	left := time.Until(end)
	if left <= 0 { // it has no time limit, or is allowed to overrun it
		return 0
	}
	return left - min(allocationMargin, left/2)
}

// followTimeLimit moves the executor's lifetime when somebody changes the allocation's limit, of which Slurm
// sends no notice.
func (e *Executor) followTimeLimit(end time.Time) {
	for !e.env.Draining.Load() {
		pause := longestLimitPoll
		if left := e.lifetime.left(); left > 0 {
			pause = min(max(left/2, shortestLimitPoll), longestLimitPoll)
		}
		select {
		case <-e.done:
			return
		case <-time.After(pause):
		}
		if latest, err := askAllocationEnd(context.Background()); err == nil && !latest.Equal(end) && !e.env.Draining.Load() {
			end = latest
			e.lifetime.set(time.Now(), lifetimeUntil(end), func() { e.stop(false) })
			e.config.Log.Info().Time("end", end).Msg("the allocation's time limit has changed")
			e.post(lifetimeChanged{})
		}
	}
}

// watchForSlurmsTerm returns a function that waits briefly, and reports whether SIGTERM has come in an allocation.
// Slurm ends a supervisor together with its executors, which must not cut short the time that Slurm gives tasks.
func watchForSlurmsTerm() (came func() bool) {
	if !inAllocation() {
		return func() bool { return false }
	}
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	return func() bool {
		defer signal.Stop(term)
		select {
		case <-term:
			return true
		case <-time.After(slurmNodeSignalLag):
			return false
		}
	}
}

// passOnSlurmsTerm sees to it that tasks get one SIGTERM when their allocation ends, until stop is called.
//
// By default Slurm signals only the executor, but a site may have it signal every process, and a second SIGTERM
// could interrupt a checkpoint. So an idle child stands in for the tasks: if the signal ends it, they got it too.
func (e *Executor) passOnSlurmsTerm(term <-chan os.Signal) (stop func()) {
	if !inAllocation() {
		return func() {}
	}
	witnessed, dismiss := startWitness()
	go func() {
		select {
		case <-e.done:
			return
		case s := <-term: // Run does the same, but only once its log has taken a line
			e.post(signalled(signalName(s)))
			e.Drain()
		}
		time.Sleep(slurmSignalLag)
		var signalledAt time.Time
		select {
		case at := <-witnessed:
			if time.Since(at) < slurmNodeSignalLag { // an earlier signal, as from a task's killall, says nothing
				signalledAt = at
			}
		default:
		}
		e.env.TerminateCommands(signalledAt)
	}()
	return dismiss
}

// startWitness starts a child that, like a task, has a process group of its own. It tells when a signal has
// ended the child. The child also ends with this process, when its input closes.
func startWitness() (signalled <-chan time.Time, dismiss func()) {
	ended := make(chan time.Time, 1)
	witness := exec.Command("/bin/sh", "-c", "read -r line", "muster-signal-witness")
	witness.Dir, witness.Env, witness.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Setpgid: true}
	input, err := witness.StdinPipe()
	if err != nil || witness.Start() != nil {
		return ended, func() {} // two signals are better than none
	}
	go func() {
		if _ = witness.Wait(); witness.ProcessState.ExitCode() < 0 {
			ended <- time.Now()
		}
	}()
	return ended, func() { _ = input.Close() }
}
