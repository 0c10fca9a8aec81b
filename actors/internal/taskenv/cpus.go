// Package taskenv has the variables that an executor sets for a task and that its script must set alike.
package taskenv

import (
	"slices"
	"strconv"
	"strings"
)

const openMP = "OMP_NUM_THREADS"

// threadVariables size the thread pools of OpenMP and of the usual BLAS libraries.
var threadVariables = []string{openMP, "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"}

// CPUs returns the NAME=VALUE entries that tell a task its cores. asked is its --cpus, or 0 if none was given,
// and env is the environment that it has so far.
func CPUs(asked int32, env []string) []string {
	count := "=" + strconv.Itoa(int(max(asked, 1)))
	entries := []string{"MUSTER_CPUS" + count}
	isSet := func(name string) bool {
		return slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	}
	// The libraries follow OpenMP's variable unless their own is set. So setting theirs would undo a user's
	// OMP_NUM_THREADS=1 for a task that runs one process on each of its cores.
	if asked <= 0 || isSet(openMP) {
		return entries
	}
	for _, name := range threadVariables {
		if !isSet(name) {
			entries = append(entries, name+count)
		}
	}
	return entries
}
