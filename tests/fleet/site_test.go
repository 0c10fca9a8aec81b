//go:build linux

// Package fleet_test runs the launchers against a real sshd and a real Slurm, in network namespaces.
package fleet_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for daemons, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	harness.Main(m)
}

// machine is a host with its own name, network, processes and /run. All that runs on it ends with the test.
type machine struct {
	*harness.Shell
	// init is the id of its first process.
	init string
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	if os.Getuid() != 0 {
		harness.Unable(t, "namespaces need root")
	}
	for _, program := range []string{"ip", "nsenter", "mount", "pgrep"} {
		harness.Need(t, program)
	}
	m := &machine{Shell: harness.NewShell(t)}
	// The shell stays, to reap orphans.
	first := m.Program("sh", "-c", "mount -t proc proc /proc && mount -t tmpfs tmpfs /run && ip link set lo up && echo up && while :; do sleep 1000 & wait; done")
	first.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS}
	probe := exec.Command("true")
	if probe.SysProcAttr = first.SysProcAttr; probe.Run() != nil {
		harness.Unable(t, "this machine allows no namespaces")
	}
	process := m.Spawn(first)
	harness.Eventually(t, "the machine is up", func() bool { return process.Stdout() != "" || process.Ended() })
	if process.Ended() {
		harness.Unable(t, "cannot set up a namespace: "+process.Stderr())
	}
	m.init = strconv.Itoa(first.Process.Pid)
	return m
}

// start runs a line of shell on the machine. Signals for it go through signal, not the Process.
func (m *machine) start(line string) *harness.Process {
	m.T.Helper()
	return m.Spawn(m.Program("nsenter", "--target", m.init, "--net", "--pid", "--mount", "--uts", "--wd="+m.Dir, "sh", "-c", line))
}

func (m *machine) run(line string) harness.Result {
	m.T.Helper()
	return m.start(line).Wait()
}

func (m *machine) must(line string) string {
	m.T.Helper()
	result := m.run(line)
	if result.Exit != 0 {
		m.T.Fatalf("%s: %+v", line, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// pids lists the machine's processes whose command line matches.
func (m *machine) pids(pattern string) []string {
	m.T.Helper()
	return strings.Fields(m.run("exec pgrep -f '" + pattern + "'").Stdout)
}

func (m *machine) signal(name, pattern string) {
	m.T.Helper()
	m.must("kill -" + name + " " + strings.Join(m.pids(pattern), " "))
}

func (m *machine) awaitNone(pattern string) {
	m.T.Helper()
	harness.Eventually(m.T, "nothing runs like "+pattern, func() bool { return len(m.pids(pattern)) == 0 })
}

// startDriver starts a driver on the default state folder, where the machine's other commands find it.
func (m *machine) startDriver(options string) *harness.Process {
	m.T.Helper()
	driver := m.start("exec muster driver " + options)
	awaitSaid(m.T, driver, "driver listening")
	return driver
}

func (m *machine) secret() string { return m.must("cat ~/.local/state/muster/secret") }

func (m *machine) executors() (executors []client.ExecutorStatus) {
	m.T.Helper()
	m.decode("muster executors --json", &executors)
	return slices.DeleteFunc(executors, func(e client.ExecutorStatus) bool { return e.State != "active" })
}

func (m *machine) awaitExecutors(count int) (executors []client.ExecutorStatus) {
	m.T.Helper()
	harness.Eventually(m.T, fmt.Sprint(count, " executors are active"), func() bool {
		executors = m.executors()
		return len(executors) == count
	})
	return executors
}

func (m *machine) decode(line string, into any) {
	m.T.Helper()
	if err := json.Unmarshal([]byte(m.must(line)), into); err != nil {
		m.T.Fatal(err)
	}
}

func (m *machine) awaitFiles(pattern string, count int) {
	m.T.Helper()
	harness.Eventually(m.T, fmt.Sprint("there are ", count, " files like ", pattern), func() bool {
		found, _ := filepath.Glob(m.Path(pattern))
		return len(found) >= count
	})
}

func awaitSaid(t testing.TB, p *harness.Process, text string) {
	t.Helper()
	harness.Eventually(t, "it says "+text, func() bool {
		ended := p.Ended()
		said := strings.Contains(p.Stderr(), text)
		if ended && !said {
			t.Fatalf("it ended without saying %q:\n%s", text, p.Stderr())
		}
		return said
	})
}

func wantRefusal(t *testing.T, result harness.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if result.Exit != 255 || !strings.Contains(result.Stderr, text) {
			t.Errorf("want exit 255 and %q, got %+v", text, result)
		}
	}
}
