package driver

import (
	"math/rand/v2"
	"time"

	"github.com/muster/muster/messages"
)

// simFaults is what a host lacks. The first host lacks nothing for the whole of a job or for all jobs.
type simFaults struct {
	// sickUntil concerns all jobs.
	sickUntil time.Duration
	// lacksJob is by the job's id. It may last for ever.
	lacksJob map[uint64]time.Duration
	// lacksTasks has the jobs for which it lacks the folder of each task whose index is a multiple of the value.
	lacksTasks map[uint64]uint64
}

// ailHosts plans the hosts' faults in half of the seeds. It draws from a source of its own, so that the
// other seeds do not depend on it.
func (s *simulation) ailHosts(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1))
	if random.IntN(2) == 0 {
		return
	}
	upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
	for _, host := range s.hosts[1:] {
		f := &host.faults
		f.lacksJob, f.lacksTasks = map[uint64]time.Duration{}, map[uint64]uint64{}
		for range random.IntN(5) {
			job, kind, length := 1+random.Uint64N(4), random.IntN(4), upTo(faultyTime)
			s.after(upTo(faultyTime/2), func() {
				if len(s.disk.roster) < len(s.hosts) {
					return // the first host may not have joined yet
				}
				switch kind {
				case 0:
					f.sickUntil = s.now + length
				case 1:
					f.lacksJob[job] = s.now + length
				case 2:
					f.lacksJob[job] = 1000 * time.Hour
				default:
					f.lacksTasks[job] = 1 + uint64(length)%3
				}
			})
		}
	}
}

func (e *simExecutor) Fault() string {
	if e.clock.now < e.faults.sickUntil && !e.released {
		return "its disk is full"
	}
	return ""
}

// faultFor is nil if a task can start. An executor of the first release reports no faults, so it is given none.
func (e *simExecutor) faultFor(job, index uint64) *messages.HostFault {
	switch step := e.faults.lacksTasks[job]; {
	case e.released:
	case e.Fault() != "":
		return &messages.HostFault{Scope: messages.ScopeHost, Reason: e.Fault(), Probeable: true}
	case e.clock.now < e.faults.lacksJob[job]:
		return &messages.HostFault{Scope: messages.ScopeJob, Reason: "it lacks the job's folder", Probeable: true}
	case step > 0 && index%step == 0:
		return &messages.HostFault{Scope: messages.ScopeTask, Reason: "it lacks the task's folder", Probeable: true}
	}
	return nil
}

// failsToStart ends an attempt that its host has no way to run.
func (e *simExecutor) failsToStart(a *simAttempt) bool {
	fault := e.faultFor(uint64(a.job.id), a.Ref.Index)
	if fault == nil {
		return false
	}
	e.sim.hostFaults++
	a.state = messages.TaskRunning
	e.end(a, messages.Broken)
	e.reports[len(e.reports)-1].Outcome = messages.Outcome{Cause: messages.Broken, Error: fault.Reason, Fault: fault}
	return true
}

func (e *simExecutor) Probe(probes []messages.Probe) {
	for _, probe := range probes {
		job := e.jobs[probe.Run]
		if job == nil {
			e.sim.failf("a probe came without its job's template")
		}
		if !e.released {
			e.after(e.sim.upTo(time.Millisecond), func() {
				e.probed = append(e.probed, messages.ProbeResult{Run: probe.Run, Index: probe.Index, Fault: e.faultFor(job.Job, probe.Index)})
				e.session.Report()
				e.exitIfDone()
			})
		}
	}
}

func (e *simExecutor) Probed() (results []messages.ProbeResult) {
	results, e.probed = e.probed, nil
	return results
}

// checkHostFault follows the record of an attempt that was charged for its host's fault. That is right only if the
// first host could not take the task: its executor was away, or the task is a gang's or requires another host.
func (s *simulation) checkHostFault(job *simJob, r *messages.TaskResult) {
	job.charged = true
	if scheduling := &job.spec.Scheduling; !s.givenUp && !s.drained && !scheduling.Gang && !scheduling.RequireHosts {
		s.failf("attempt %v of job %d was charged for a fault of host %s, though the first host has none", r.ID, job.id, r.Host)
	}
}

// A simulated executor hands tasks back by rules of its own, and has no files to fetch.
func (*simExecutor) SetRoundTrip(time.Duration)     {}
func (*simExecutor) Expect([]messages.UpcomingTask) {}
