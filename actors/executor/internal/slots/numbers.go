package slots

import "slices"

// slotNumbers gives out the values of {%}, which no two running attempts of a job share on one executor.
type slotNumbers struct {
	taken []bool
	// runs counts the job's runs that the executor knows. An update gives a job a new run while attempts
	// of the old one go on, so the numbers belong to the job and not to a run.
	runs int
}

// take returns the lowest free number, counted from 1.
func (n *slotNumbers) take() int {
	i := slices.Index(n.taken, false)
	if i < 0 {
		i, n.taken = len(n.taken), append(n.taken, false)
	}
	n.taken[i] = true
	return i + 1
}

func (n *slotNumbers) free(number int) { n.taken[number-1] = false }

// slotNumbersByJob is keyed by job id.
type slotNumbersByJob map[uint64]*slotNumbers

// join returns the numbers for a new run of a job.
func (m slotNumbersByJob) join(job uint64) *slotNumbers {
	if m[job] == nil {
		m[job] = new(slotNumbers)
	}
	m[job].runs++
	return m[job]
}

// leave undoes one join.
func (m slotNumbersByJob) leave(job uint64) {
	m[job].runs--
	if m[job].runs == 0 {
		delete(m, job)
	}
}
