package faults

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/tests/harness"
)

const driverHosts = 3

// driverHost is a host, by its name alone, that runs a leader or a standby on the storm's state folder.
type driverHost struct {
	// Process is nil until a driver has been started.
	*harness.Process
	name, listen string
	// front carries all that members dial it with.
	front *harness.Proxy
}

func (h *driverHost) running() bool { return h.Process != nil && !h.Ended() }
func (h *driverHost) leading() bool {
	return h.running() && strings.Contains(h.Stderr(), "driver listening")
}

// drivers is the leader of a storm and its standbys.
type drivers struct {
	*storm
	// mayBeSilent has the leaders that followed one on their own host. They have no new address to write.
	mayBeSilent []int
	hosts       []*driverHost
	leader      *driverHost
	// leaders has the process id of each driver that has led.
	leaders     []int
	stopWatcher func() []int
}

// startWithStandbys sets a storm up with a driver on each of several hosts.
func startWithStandbys(s *storm, shell *harness.Shell, _ uint64) {
	s.Cluster = &harness.Cluster{Shell: shell, StateDir: filepath.Join(shell.T.TempDir(), "state")}
	d := &drivers{storm: s}
	var listens, fronts []string
	for i := range driverHosts {
		h := &driverHost{name: fmt.Sprint("head", i), listen: harness.FreeAddress(s.T)}
		h.front = harness.NewProxy(s.T, h.listen)
		d.hosts, listens, fronts = append(d.hosts, h), append(listens, h.listen), append(fronts, h.front.Address)
	}
	s.drivers, s.Address, s.clientsDial = d, strings.Join(listens, ","), strings.Join(fronts, ",")
	s.Env = append(s.Env, "MUSTER_DRIVER="+s.Address, "MUSTER_SECRET_FILE="+s.SecretFile())
	d.restore()
	d.stopWatcher = watchWriters(s.T, s.StateDir)
	for i := range executorCount {
		// One that is never started again needs only the first leader's address.
		driver := s.clientsDial
		if s.exactlyOnce {
			driver = d.leader.front.Address
		}
		e := newExecutor(s.T, fmt.Sprint("host", i), driver, i > 0)
		e.Process = s.Start(e.args...)
		s.executors = append(s.executors, e)
	}
	harness.Eventually(s.T, "the executors have joined", func() bool { return len(s.Executors()) == executorCount })
}

// start starts a standby. With its own copies of the lock files it is as on NFS with nolock, where no lock reaches another host.
func (d *drivers) start(h *driverHost, ownLocks bool) {
	script := "echo " + h.name + " >/proc/sys/kernel/hostname"
	if ownLocks {
		script += fmt.Sprintf(` && for f in lock lock.fcntl; do mount --bind "$(mktemp)" %s/$f; done`, d.StateDir)
	}
	h.Process = d.Spawn(d.Program(harness.Need(d.T, "unshare"), "--uts", "--mount", "sh", "-c", script+` && exec "$@"`, "sh",
		harness.Binary(d.T), "driver", "--standby", "--state", d.StateDir, "--listen", h.listen, "--advertise", h.front.Address,
		"--http", "off", "--executor-timeout", d.executorTimeout, "--abandon-after", "6s"))
}

func (d *drivers) standbys() []*driverHost {
	return slices.DeleteFunc(slices.Clone(d.hosts), func(h *driverHost) bool { return h == d.leader })
}

// awaitSuccessor waits until a driver leads that has not led before.
func (d *drivers) awaitSuccessor() {
	previous := d.leader
	harness.Eventually(d.T, "a standby takes over", func() bool {
		at := slices.IndexFunc(d.hosts, func(h *driverHost) bool { return h.leading() && !slices.Contains(d.leaders, h.Cmd.Process.Pid) })
		if at >= 0 {
			d.leader = d.hosts[at]
		}
		return at >= 0
	})
	if d.leader == previous {
		d.mayBeSilent = append(d.mayBeSilent, d.leader.Cmd.Process.Pid)
	}
	if len(d.leaders) > 0 {
		d.totals.add(takeovers, 1)
	}
	d.Driver, d.leaders = d.leader.Process, append(d.leaders, d.leader.Cmd.Process.Pid)
}

// restore ends with a leader, and a standby on every other host. If one has led, a standby that is there already must take over.
func (d *drivers) restore() {
	if !slices.ContainsFunc(d.hosts, (*driverHost).running) {
		d.start(d.hosts[0], false)
	}
	if d.leader == nil || d.Driver.Ended() {
		d.awaitSuccessor()
	}
	for _, h := range d.standbys() {
		if !h.running() {
			d.start(h, false)
		}
		harness.Eventually(d.T, h.name+" stands by", func() bool {
			if h.Ended() || h.leading() {
				d.T.Fatalf("%s does not stand by while %s leads:\n%s", h.name, d.leader.name, h.Stderr())
			}
			return strings.Contains(h.Stderr(), "standing by")
		})
	}
}

// stop ends the standbys, and checks that each leader's writes all came before the next one's.
func (d *drivers) stop() {
	for _, h := range d.standbys() {
		h.Kill()
	}
	writers := d.stopWatcher()
	if different := slices.Compact(slices.Sorted(slices.Values(writers))); len(different) != len(writers) {
		d.T.Errorf("a driver wrote after its successor had: the writers were %v", writers)
	}
	wrote := slices.DeleteFunc(slices.Clone(d.leaders), func(pid int) bool { return slices.Contains(d.mayBeSilent, pid) && !slices.Contains(writers, pid) })
	// One that is killed as it takes over may write without having led.
	if led := slices.DeleteFunc(slices.Clone(writers), func(pid int) bool { return !slices.Contains(d.leaders, pid) }); !slices.Equal(led, wrote) {
		d.T.Errorf("the leaders were %v, and the writers %v", d.leaders, writers)
	}
}
