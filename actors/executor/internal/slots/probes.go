package slots

import "github.com/muster/muster/messages"

// maxWaitingProbes bounds what piles up behind a probe that hangs on a disk.
const maxWaitingProbes = 1024

// Probe checks in the background whether tasks could start. A job's probes go one at a time, so a
// folder that hangs holds up no other job.
func (s *Slots) Probe(probes []messages.Probe) {
	if len(probes) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, probe := range probes {
		if j := s.jobs[probe.Run]; j != nil && len(j.probes) < maxWaitingProbes {
			if j.probes = append(j.probes, probe); len(j.probes) == 1 {
				go s.answerProbes(j, probe)
			}
		}
	}
}

func (s *Slots) answerProbes(j *job, probe messages.Probe) {
	for more := true; more; {
		result := messages.ProbeResult{Run: probe.Run, Index: probe.Index, Fault: j.Probe(&probe)}
		s.mu.Lock()
		s.probed, j.probes = append(s.probed, result), j.probes[1:]
		if more = len(j.probes) > 0; more {
			probe = j.probes[0]
		}
		s.notifyOnce()
		s.mu.Unlock()
	}
}

// Probed takes the answers since the last call.
func (s *Slots) Probed() (results []messages.ProbeResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	results, s.probed = s.probed, nil
	return results
}

// Fault says what is wrong with the host, or is empty.
func (s *Slots) Fault() string { return s.env.Fault() }
