// Package work carries out one attempt: a command with its files and output, or a Go function.
package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/runner"
	"github.com/muster/muster/messages"
)

// Environment is what an executor gives all of its attempts.
type Environment struct {
	Executor, Host string
	Runner         *runner.Runner
	Functions      *call.Registry
	// Driver carries blobs and live output. Its Adopt is nil on a cluster.
	Driver api.Local
	Cache  *Cache
	Clock  Clock
	// Draining is set once the executor has been told to end. Whatever told it may signal its
	// tasks too, which is not their fault.
	Draining   atomic.Bool
	Deployment Deployment

	live liveFeed
}

// Job is a job's template, readied on first use.
type Job struct {
	*messages.JobTemplate
	env         *Environment
	outputLimit uint64

	// watches is odd while the job is watched, and changes with each new watcher.
	watches atomic.Uint64
	command func() (*command, error)
	handler call.Handler
	shared  sharedFiles
}

// NewJob does nothing slow.
func (e *Environment) NewJob(template *messages.JobTemplate, outputLimit uint64) *Job {
	j := &Job{JobTemplate: template, env: e, outputLimit: outputLimit}
	j.command = sync.OnceValues(func() (*command, error) { return prepareCommand(j) })
	if f := template.Work.Function; f != nil {
		j.handler = e.Functions.Find(f)
	}
	return j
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
func (j *Job) Release() { j.shared.release() }

// Execute runs an attempt to its end. awaitCommit blocks until it may publish files, or is stopped.
func (j *Job) Execute(a *Attempt, awaitCommit func(context.Context) bool) messages.Outcome {
	ctx, cancel := a.begin()
	defer cancel()
	a.start.Store(int64(j.env.Clock.Now()))
	var input messages.TaskInput
	var outcome messages.Outcome
	err := input.Unmarshal(a.Input)
	switch {
	case err != nil:
		err = fmt.Errorf("its input is garbled: %w", err)
	case input.Failure != "":
		outcome = *Broken(errors.New(input.Failure))
	case ctx.Err() != nil:
		err = ctx.Err()
	case j.Work.Command != nil:
		err = j.runCommand(ctx, a, &input, awaitCommit, &outcome)
	default:
		err = j.callFunction(ctx, a, &input, &outcome)
	}
	if !a.ran {
		a.start.Store(0)
	}
	if err == nil && len(outcome.Files) > 0 && outcome.Size() > messages.MaxItemBytes {
		outcome.Files, err = nil, errors.New("it returns too many files; return an archive instead")
	}
	if err != nil {
		failure := Broken(fmt.Errorf("on host %s: %w", j.env.Host, err))
		outcome.Cause, outcome.Error, outcome.ExitCode = failure.Cause, failure.Error, cmp.Or(outcome.ExitCode, failure.ExitCode)
	}
	if outcome.Cause != messages.Succeeded && ctx.Err() != nil {
		return messages.Outcome{Cause: messages.Killed, Duration: outcome.Duration}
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

func (j *Job) ref() messages.JobRef { return messages.JobRef{ID: j.Job} }

func blobName(a *Attempt, part string) string {
	return fmt.Sprintf("%08x-%d.%s", a.Ref.ID.Epoch, a.Ref.ID.Serial, part)
}

// deliver stores content with the driver before the result that names it is sent.
func (j *Job) deliver(ctx context.Context, name string, content io.ReaderAt, size int64) (*messages.Data, error) {
	header := messages.BlobChunk{Job: j.ref(), Name: name, Length: uint64(size)}
	return &messages.Data{Blob: name, BlobSize: uint64(size)}, api.Upload(ctx, j.env.Driver.Conn, header, content, func(error) {})
}

// deliverSpool is deliver for a file that nothing else needs. It closes the file.
func (j *Job) deliverSpool(ctx context.Context, name string, spool *os.File, size int64) (*messages.Data, error) {
	if adopt := j.env.Driver.Adopt; adopt != nil {
		return &messages.Data{Blob: name, BlobSize: uint64(size)}, adopt(j.Job, name, spool)
	}
	defer spool.Close()
	return j.deliver(ctx, name, spool, size)
}

// undelivered turns a failed delivery into the attempt's outcome, or passes the error on.
func undelivered(err error, outcome *messages.Outcome) error {
	outcome.Stdout, outcome.Stderr, outcome.Files = nil, nil, nil
	if errors.Is(err, rpc.ErrRefused) {
		outcome.Cause, outcome.ExitCode, outcome.Error = messages.OutputTooLong, messages.NoExitCode, clip(err.Error())
		return nil
	}
	return fmt.Errorf("cannot deliver its output: %w", err)
}
