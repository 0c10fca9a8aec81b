package run

import (
	"cmp"

	"github.com/muster/muster/actors/executor"
)

// mostCores is the most that a machine can pretend to have, and so the most that a cell can ask for.
const mostCores = 1 << 24

// coresPerTask is the most cores that a task asks for, and whether all tasks ask for as many.
func (p *plan) coresPerTask() (most int, same bool) {
	switch {
	case p.graph != nil:
		fewest, most := p.graph.Cores()
		return max(most, 1), fewest == most
	case p.job.Varying.CPUs != "": // the input has not been read yet
		return mostCores, false
	}
	return max(p.job.CPUs, 1), true
}

// slotsOn is how many tasks -j lets run at once on a machine with so many cores, or 0 without -j.
func (p *plan) slotsOn(cores int) int {
	if p.machine.jobs.unlimited {
		return min(cmp.Or(p.tasks.size, maxSlots), maxSlots)
	}
	return p.machine.jobs.slots(cores)
}

// localMachine is as large as -j says, which is what bounds the tasks of a local run. Where tasks
// differ in their cores no size can do that, so maxRunning then gives the bound.
func (p *plan) localMachine() (m executor.Machine, maxRunning int) {
	m = executor.Machine{Resources: p.machine.have, GPUs: p.machine.gpuIDs}.Detect()
	slots := p.slotsOn(m.CPUs)
	if slots == 0 {
		return m, 0
	}
	perTask, same := p.coresPerTask()
	if m.CPUs = min(slots*perTask, mostCores); !same {
		maxRunning = slots
	}
	return m, maxRunning
}
