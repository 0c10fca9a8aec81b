package faults

import (
	"slices"
	"syscall"

	"github.com/muster/muster/tests/harness"
)

// The victims of faults.
const (
	theDriver  = "driver"
	theDisk    = "disk"
	theClients = "clients"
	anExecutor = "executor"
)

// fault is one kind of harm. start is given an executor that was chosen at random.
type fault struct {
	name    string
	victims []string
	start   func(*storm, *executor) (heal func())
}

var driverFaults = []fault{
	{"kill -9 of the driver", []string{theDriver}, killDriver},
	{"kill -9 of the driver", []string{theDriver}, killDriver},
	{"SIGTERM of the driver", []string{theDriver}, terminateDriver},
	{"SIGSTOP of the driver", []string{theDriver}, func(s *storm, _ *executor) func() { return pause(s.Driver) }},
}

var memberFaults = []fault{
	{"kill -9 of an executor", []string{anExecutor}, killExecutor},
	{"kill -9 of an executor", []string{anExecutor}, killExecutor},
	{"SIGSTOP of an executor", []string{anExecutor}, func(_ *storm, e *executor) func() { return pause(e.Process) }},
	{"kill -9 of a client", []string{theClients}, killClient},
	{"SIGSTOP of a client", []string{theClients}, func(s *storm, _ *executor) func() { return pause(s.liveJob().client) }},
}

var everyFault = slices.Concat(memberFaults, []fault{
	{"partition of the clients", []string{theClients}, func(s *storm, _ *executor) func() { return partition(s, s.front) }},
	{"partition of an executor", []string{anExecutor}, func(s *storm, e *executor) func() { return partition(s, e.in, e.out) }},
	{"one-way partition, from an executor", []string{anExecutor}, func(s *storm, e *executor) func() { return partition(s, e.out) }},
	{"one-way partition, to an executor", []string{anExecutor}, func(s *storm, e *executor) func() { return partition(s, e.in) }},
	{"full disk", []string{theDisk}, fillDisk},
	{"power loss at the driver", []string{theDriver, theDisk}, losePower},
	{"synced state cut or zeroed", []string{theDriver, theDisk}, damageState},
}, driverFaults)

func killDriver(s *storm, _ *executor) func() {
	s.Driver.Kill()
	return s.StartDriver
}

func terminateDriver(s *storm, _ *executor) func() {
	s.Driver.Signal(syscall.SIGTERM)
	if result := s.Driver.Wait(); result.Exit != 0 {
		s.T.Errorf("the driver did not stop cleanly: %+v", result)
	}
	return s.StartDriver
}

func pause(p *harness.Process) func() {
	p.Signal(syscall.SIGSTOP)
	return func() { p.Signal(syscall.SIGCONT) }
}

func killExecutor(s *storm, e *executor) func() {
	e.Kill()
	return func() { e.Process = s.Start(e.args...) }
}

func killClient(s *storm, _ *executor) func() {
	s.liveJob().client.Kill()
	return func() {}
}

func fillDisk(s *storm, _ *executor) func() {
	s.disk.Fill()
	return s.disk.Free
}

var troubles = []harness.Trouble{harness.Refuse, harness.HoldRequests, harness.HoldReplies, harness.HoldRequests | harness.HoldReplies}

// partition troubles some proxies alike. Half the time, what they held back is lost in the end.
func partition(s *storm, proxies ...*harness.Proxy) func() {
	trouble, reset := troubles[s.random.IntN(len(troubles))], s.random.IntN(2) == 0
	for _, p := range proxies {
		p.Set(trouble)
	}
	return func() {
		for _, p := range proxies {
			if reset {
				p.Set(harness.Refuse)
			}
			p.Set(0)
		}
	}
}
