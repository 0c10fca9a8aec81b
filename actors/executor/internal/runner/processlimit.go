package runner

import (
	"cmp"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/executor/internal/machine"
	"github.com/muster/muster/actors/internal/tuning"
)

const (
	// A task is often a shell and a few children, or a short pipeline.
	processesPerTask = 4
	// Tasks may well use up a limit on processes of up to tightProcessLimit. So threads, which count against it
	// too, are started ahead. They take at most one place in threadShare.
	tightProcessLimit, threadShare = 8192, 3
	// otherThreads are those that Go keeps for itself, and the guardian's.
	otherThreads = 10
)

// fitProcessLimits starts this process's threads if a limit is tight, and returns how many tasks the user's limit
// has room for. A cgroup's limit holds no task back until it is met.
func fitProcessLimits() (tasks uint64) {
	user := userProcessLimit()
	if tightest := min(user, cmp.Or(machine.Processes(), user)); tightest <= tightProcessLimit {
		own := tuning.ReserveThreads(int(tightest/threadShare)) + otherThreads
		user -= min(user, uint64(own))
	}
	return user / processesPerTask
}

// userProcessLimit is what `ulimit -u` shows, which does not bind root.
func userProcessLimit() uint64 {
	var limit unix.Rlimit
	if os.Geteuid() == 0 || unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil {
		return math.MaxUint64
	}
	return limit.Cur
}
