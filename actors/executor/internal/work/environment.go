// Package work carries out one attempt: a command with its files and output, a Go function or a Python call.
package work

import (
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/executor/internal/machine"
	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/executor/internal/worker"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/uptodate"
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
	Log    zerolog.Logger
	// Draining is set once the executor has been told to end. Whatever told it may signal its
	// tasks too, which is not their fault.
	Draining   atomic.Bool
	Deployment Deployment
	GPUs       machine.GPUSelector
	// Records say which tasks are up to date.
	Records uptodate.Records
	Workers worker.Pool

	live            liveFeed
	activity        activity
	allocation      allocationCommands
	health          health
	room            tempRoom
	shortageWarning sync.Once
	makeCommands    sync.Once
	commands        semaphore
	// awaitedBytes is the size of the files that attempts are fetching in order to start.
	awaitedBytes     atomic.Int64
	transferWarnings blob.Throttle
}

// commandLimit is held by each attempt of a command from its first file to its last. The runner counts only
// processes, but an attempt also has files open before and after its process. Without this bound, attempts
// that wait to upload could use up the descriptor that the connection for the upload needs.
func (e *Environment) commandLimit() semaphore {
	e.makeCommands.Do(func() { e.commands = make(semaphore, e.Runner.MaxProcesses()) })
	return e.commands
}
