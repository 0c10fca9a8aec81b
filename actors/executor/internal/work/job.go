package work

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// Job is a job's template, readied on first use.
type Job struct {
	*messages.JobTemplate
	env         *Environment
	outputLimit uint64

	// watches is odd while the job is watched, and changes with each new watcher.
	watches atomic.Uint64
	// prepared is nil until the job's command has been prepared, which preparing lets one attempt do at a time.
	prepared  atomic.Pointer[command]
	preparing sync.Mutex
	// ranShort is set once one of its attempts has found the temporary disk full.
	ranShort atomic.Bool
	crowding crowding
	handler  call.Handler
	shared   sharedFiles
	stages   stages
	python   pythonState
	upcoming upcoming
	// restagings counts toward maxRestagings.
	restagings atomic.Int32
}

// NewJob does nothing slow.
func (e *Environment) NewJob(template *messages.JobTemplate, outputLimit uint64) *Job {
	j := &Job{JobTemplate: template, env: e, outputLimit: outputLimit, shared: sharedFiles{staging: make(semaphore, 1)}}
	if f := template.Work.Function; f != nil {
		j.handler = e.Functions.Find(f)
	}
	return j
}

// command does not remember a failure, since a missing shell may yet be installed.
func (j *Job) command() (*command, error) {
	j.preparing.Lock()
	defer j.preparing.Unlock()
	if c := j.prepared.Load(); c != nil {
		return c, nil
	}
	c, err := prepareCommand(j)
	if err == nil {
		j.prepared.Store(c)
	}
	return c, err
}

// Watch starts, restarts or stops sending the output of the job's running attempts.
func (j *Job) Watch(on bool) {
	next := j.watches.Load()&^1 + 2
	if on {
		next++
	}
	if j.watches.Store(next); on {
		j.env.live.wake(j.env)
	}
}

// Release frees the job's files, in the background. No attempt may be running.
func (j *Job) Release() {
	j.upcoming.stop()
	j.shared.release()
	j.stages.release()
	j.releasePython()
}

// Execute runs an attempt to its end.
func (j *Job) Execute(a *Attempt, owner Owner) messages.Outcome {
	a.owner = owner
	ctx, cancel := a.begin()
	defer cancel()
	if a.worker == nil {
		a.start.Store(int64(j.env.Clock.Now()))
	}
	if p := a.Placement; p != nil && len(p.GPUs) > 0 {
		j.env.Workers.Vacate(p.GPUs, j.workerKey(a))
	}
	var input messages.TaskInput
	var outcome messages.Outcome
	err := input.Unmarshal(a.Input)
	switch {
	case err != nil:
		err = fmt.Errorf("its input is garbled: %w", err)
	case input.Failure != "":
		outcome = *Broken(errors.New(input.Failure))
	case ctx.Err() != nil && a.worker == nil:
		err = ctx.Err()
	case j.Work.Command != nil:
		err = j.runCommand(ctx, a, &input, &outcome)
	case j.Work.Python != nil:
		err = j.callPython(ctx, a, &input, &outcome)
	default:
		err = j.callFunction(ctx, a, &input, &outcome)
	}
	noteOwnLimits(a, &outcome)
	if !a.ran {
		a.start.Store(0)
	}
	if err == nil && len(outcome.Files) > 0 && outcome.Size() > messages.MaxItemBytes {
		outcome.Files, err = nil, errors.New("it returns too many files; return an archive instead")
	}
	if cause := cmp.Or(a.mishap, err); cause != nil && !errors.Is(err, errGaveWay) && ctx.Err() == nil && j.env.Deployment != Local {
		outcome.Fault = j.diagnose(a, &input, cause)
	}
	if errors.Is(err, errCannotStart) || errors.Is(err, errHeldBack) { // it runs elsewhere, or goes on waiting here
		outcome.Cause = messages.Returned
	} else if shortage.Is(err) { // a step that cannot be repeated ran short, so the task runs again at no cost
		outcome.Cause, outcome.Error = messages.Killed, clip(fmt.Sprintf("on host %s: %v", j.env.Host, err))
	} else if err != nil {
		failure := Broken(fmt.Errorf("on host %s: %w", j.env.Host, err))
		outcome.Cause, outcome.Error, outcome.ExitCode = failure.Cause, failure.Error, cmp.Or(outcome.ExitCode, failure.ExitCode)
	}
	if outcome.Cause != messages.Succeeded && ctx.Err() != nil {
		return j.StoppedOutcome(a, &outcome)
	}
	return outcome
}

// maxErrorBytes bounds the text of an error in an outcome.
const maxErrorBytes = 1024

func clip(text string) string { return text[:min(len(text), maxErrorBytes)] }

// Broken is the outcome of an attempt that could not be run or delivered.
func Broken(err error) *messages.Outcome {
	return &messages.Outcome{Cause: messages.Broken, ExitCode: messages.NoExitCode, Error: clip(err.Error())}
}

// ref names the job in calls to the driver. The run keeps an attempt of an older job from touching a
// newer one with the same id, which a driver gives out after its state folder was restored from a backup.
func (j *Job) ref() messages.JobRef { return messages.JobRef{ID: j.Job, Run: j.Run} }
