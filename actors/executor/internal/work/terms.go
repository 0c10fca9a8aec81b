package work

import (
	"time"

	"github.com/muster/muster/messages"
)

// An attempt runs under its job's template, unless its launch gives it terms of its own.

func hasOwnNeeds(a *Attempt) bool { return a.Terms != nil && a.Terms.Needs != nil }

// NeedsOf is what an attempt of the job holds, as the driver put it. It may be nil.
func (j *Job) NeedsOf(a *Attempt) *messages.AttemptNeeds {
	if hasOwnNeeds(a) {
		return a.Terms.Needs
	}
	return j.Needs
}

// CoresOf is how many cores an attempt of the job holds.
func (j *Job) CoresOf(a *Attempt) int {
	if hasOwnNeeds(a) {
		return int(max(a.Terms.Needs.CPUs, 1))
	}
	return int(j.CPUs)
}

func (j *Job) memoryOf(a *Attempt) uint64 {
	if hasOwnNeeds(a) {
		return a.Terms.Needs.Memory
	}
	return j.Memory
}

func (j *Job) timeoutOf(a *Attempt) time.Duration {
	if hasOwnNeeds(a) {
		return a.Terms.Timeout
	}
	return j.Work.Timeout
}

// noteOwnLimits records the limits of an attempt where its job's spec would not tell them.
func noteOwnLimits(a *Attempt, outcome *messages.Outcome) {
	if hasOwnNeeds(a) {
		outcome.MemoryLimit, outcome.TimeLimit = a.Terms.Needs.Memory, a.Terms.Timeout
	}
}
