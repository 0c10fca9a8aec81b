package control

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

const (
	// maxNameBytes bounds a job's name, key, user and pool.
	maxNameBytes = 256
	// maxGang keeps the list of a gang's hosts within one environment variable.
	maxGang = 2048
	// maxAmount is the most cores or GPUs that the scheduler counts.
	maxAmount       = needs.MaxAmount
	maxDependencies = 10_000
	maxOnDoneBytes  = 32 << 10
	// maxTasks is what the scheduler can number.
	maxTasks = 2_000_000_000
)

func invalid(format string, args ...any) error { return rpc.Errorf(rpc.ErrInvalid, format, args...) }

// CheckSpec refuses a spec that no job can have.
func CheckSpec(spec *messages.JobSpec) error {
	s, halt := &spec.Scheduling, spec.Halt
	switch {
	case kindsOf(&spec.Work) != 1:
		return invalid("a job needs either a command or a function")
	case spec.Work.Python != nil && (spec.Graph != messages.GrowingGraph || spec.OnDone != ""):
		return invalid("a job of Python calls is a growing graph, and cannot have --on-done")
	case spec.Work.Size() > messages.MaxItemBytes:
		return invalid("the job's command, environment and list of base files take %d bytes, over the limit of %d; send fewer variables, or an archive",
			spec.Work.Size(), messages.MaxItemBytes)
	case max(len(spec.Name), len(spec.Key), len(spec.User), len(s.Pool)) > maxNameBytes:
		return invalid("a job's name, key and pool can have at most %d bytes each", maxNameBytes)
	case spec.Name != "" && strings.Trim(spec.Name, "0123456789") == "":
		return invalid("the name %q could be taken for a job's id; put a letter in it", spec.Name)
	case min(s.CPUs, s.MaxAttempts, s.MaxRunning) < 0:
		return invalid("a job's cores, attempts and simultaneous tasks cannot be negative")
	case s.CPUs > maxAmount:
		return invalid("a task wants %d cpus; give a number from 1 to %d", s.CPUs, maxAmount)
	case slices.Min([]time.Duration{s.LaunchGap, s.RetryDelay, s.Estimate, spec.Work.Timeout, spec.Work.Grace}) < 0:
		return invalid("a job's delays, estimate, timeout and grace period cannot be negative")
	case spec.Work.Function != nil && (s.Preemptible || spec.Work.Grace != 0 || spec.OnDone != ""):
		return invalid("a Go function cannot be stopped, so its job cannot be preemptible or have a grace period; nor can it have --on-done")
	case len(spec.OnDone) > maxOnDoneBytes:
		return invalid("the command of --on-done can have at most %d bytes; put it in a script", maxOnDoneBytes)
	case !(s.GPUs >= 0 && s.GPUs <= maxAmount) || s.GPUs > 1 && s.GPUs != math.Trunc(s.GPUs):
		return invalid("a task cannot have %v gpus; use a whole number, or a fraction below 1", s.GPUs)
	case s.Gang && usesGraph(spec):
		return invalid("the tasks of a gang all start together and need the same, so they cannot form a graph, follow single tasks or have needs that vary")
	case spec.Graph == messages.FixedGraph && spec.Work.Command == nil || spec.Graph == messages.GrowingGraph && spec.Work.Command != nil ||
		messages.GraphKind_name[int32(spec.Graph)] == "":
		return invalid("a fixed graph runs commands, and a growing one functions")
	case spec.AfterEach != 0 && (spec.Work.Command == nil || spec.Graph != messages.NoGraph || spec.Work.Command.Pipe || len(spec.Work.Command.TransferFiles) > 0):
		return invalid("a job that runs after each task of another must be a command that takes that job's values, with no graph, --pipe or --transferfile")
	case len(spec.AlsoAfter)+len(spec.AfterAny) > maxDependencies:
		return invalid("a job can run after at most %d others", maxDependencies)
	case s.Gang && s.Speculate:
		return invalid("the tasks of a gang cannot be copied; leave out --speculate")
	case halt != nil && (!halt.OnFailure && !halt.OnSuccess || halt.Count == 0 && !(halt.Percent > 0 && halt.Percent <= 100)):
		return invalid("a halt rule needs failures or successes to count, and a count or a percentage above 0")
	}
	for _, r := range s.Resources {
		if r.Name == "" || r.Amount < 1 {
			return invalid("the resource %q needs a name and an amount above 0", r.Name)
		}
	}
	if _, err := needs.NewResolver(spec); err != nil {
		return invalid("%v", err)
	}
	return nil
}

func kindsOf(work *messages.Work) (kinds int) {
	for _, has := range [...]bool{work.Command != nil, work.Function != nil, work.Python != nil} {
		if has {
			kinds++
		}
	}
	return kinds
}

// CheckSize refuses a job that would have this many tasks.
func CheckSize(spec *messages.JobSpec, tasks uint64) error {
	switch s := &spec.Scheduling; {
	case tasks > maxTasks:
		return invalid("a job can have at most %d tasks; split it", maxTasks)
	case s.Gang && tasks > maxGang:
		return invalid("a gang can have at most %d tasks", maxGang)
	case s.Gang && s.MaxRunning > 0 && tasks > uint64(s.MaxRunning):
		return invalid("a gang starts all its tasks together, but -j allows only %d", s.MaxRunning)
	}
	return nil
}
