//go:build linux

package fleet_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

const (
	stateDir    = "~/.local/state/muster"
	driverLine  = "^muster driver"
	secondStart = "muster driver --http off"
)

// loginNodes returns two hosts of a lab that share a home folder. Each has its own copy of the named lock files,
// which is what a lock that is local to a host comes to.
func loginNodes(t *testing.T, localLocks ...string) (login1, login2 *machine) {
	t.Helper()
	l := newLab(t, 1)
	login1, login2 = l.machine, l.hosts[0]
	login2.Env = slices.Clone(login1.Env)
	l.Write("hosts", "127.0.0.1 localhost\n10.0.1.1 login1\n10.0.1.2 login2\n")
	for n, m := range []*machine{login1, login2} {
		m.must(fmt.Sprintf("hostname login%d && mount --bind %s /etc/hosts && mkdir -p %s", n+1, l.Path("hosts"), stateDir))
		for _, name := range localLocks {
			m.must(fmt.Sprintf("touch /run/%[1]s %[2]s/%[1]s && mount --bind /run/%[1]s %[2]s/%[1]s", name, stateDir))
		}
	}
	return login1, login2
}

func TestASecondLoginNodeFindsTheDriverAndStartsNoOther(t *testing.T) {
	for name, localLocks := range map[string][]string{"as on GPFS": {"lock"}, "as with nolock": {"lock", "lock.fcntl"}} {
		t.Run(name, func(t *testing.T) {
			login1, login2 := loginNodes(t, localLocks...)
			first := login1.startDriver(everywhere)
			wantRefusal(t, login2.run(secondStart), "another driver is using", "on host login1")
			job := login2.must("muster submit --name kept true ::: x")

			login1.signal("KILL", driverLine)
			first.Wait()
			again := login1.startDriver("")
			if strings.Contains(again.Stderr(), "taking over") {
				t.Errorf("a driver waited for its own host's last one:\n%s", again.Stderr())
			}
			wantRefusal(t, login2.run("muster status"), `started on host "login1"`, "--listen")

			login1.signal("TERM", driverLine)
			again.Wait()
			if moved := login2.startDriver(everywhere); strings.Contains(moved.Stderr(), "taking over") {
				t.Errorf("a driver waited for one that had stopped in good order:\n%s", moved.Stderr())
			}
			if status := login1.must("muster status " + job); !strings.Contains(status, "kept") {
				t.Errorf("the job is gone: %s", status)
			}
		})
	}
}

func TestADriverThatWasReplacedWhileStoppedLosesNoJob(t *testing.T) {
	login1, login2 := loginNodes(t, "lock", "lock.fcntl")
	first := login1.startDriver(everywhere)
	login1.must("muster submit --name before true ::: x")
	login1.signal("STOP", driverLine)
	second := login2.startDriver(everywhere)
	login2.must("muster submit --name after true ::: x")

	// This waits in the first driver's socket, and would get the same id.
	late := login1.start("muster submit --driver 127.0.0.1:7077 --name late true ::: x")
	harness.Eventually(t, "the submission has connected", func() bool { return login1.must("ss -Htn state established dport 7077") != "" })
	login1.signal("CONT", driverLine)
	first.Signal(syscall.SIGCONT) // nsenter has stopped with its child
	wantRefusal(t, first.Wait(), "another driver has taken over", "on host login2")
	if late.Stdout() != "" {
		t.Errorf("the replaced driver accepted job %s", late.Stdout())
	}

	login2.signal("KILL", driverLine)
	second.Wait()
	login2.startDriver(everywhere)
	if status := login2.must("muster status"); !strings.Contains(status, "before") || !strings.Contains(status, "after") || strings.Contains(status, "late") {
		t.Errorf("want the two jobs that were accepted, got\n%s", status)
	}
}

func TestHostsThatShareAHomeKeepOneCopyOfTheBinary(t *testing.T) {
	l := newLab(t, 2)
	// Both hosts find no copy, and n2 finishes its own only once n1 runs.
	shared := l.hosts[0].Path("cache")
	for _, h := range l.hosts {
		h.must("mkdir -p " + shared + " && ln -s " + shared + " .cache")
	}
	l.hosts[0].Write("bin/head", fmt.Sprintf("#!/bin/sh\n[ $1 = -c ] && until [ -e %s ]; do sleep 0.1; done\nexec /usr/bin/head \"$@\"\n", l.Path("copying")))
	l.hosts[1].Write("bin/head", fmt.Sprintf("#!/bin/sh\n[ $1 = -c ] && touch %s && until [ -e %s ]; do sleep 0.1; done\nexec /usr/bin/head \"$@\"\n", l.Path("copying"), l.Path("gate")))
	l.startDriver("")
	l.start("exec muster launch ssh n1 n2")
	l.awaitExecutors(1)
	listing := "ls -i " + filepath.Join(shared, "muster/bin")
	running := l.must(listing + " | grep -v part")
	l.Write("gate", "")
	l.awaitExecutors(2)
	if now := l.must(listing); now != running {
		t.Errorf("the copy that n1 runs was %q, and now there is %q", running, now)
	}
}

func TestAHomeWithoutExecIsNamed(t *testing.T) {
	l := newLab(t, 1)
	l.hosts[0].must("mkdir .cache && mount -t tmpfs -o noexec tmpfs .cache")
	wantRefusal(t, l.run("muster run -S n1 true ::: x"), "noexec", "XDG_CACHE_HOME")
}

func TestAFolderThatTheExecutorsUserCannotEnterNamesThatUser(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	harness.Need(t, "setpriv")
	m.startDriver("")
	m.must("cp $(command -v muster) " + stateDir + "/secret /run/ && chown nobody /run/secret && mkdir -m 750 /run/home")
	m.start("cd / && TMPDIR=/run exec setpriv --reuid nobody --regid 65534 --clear-groups /run/muster executor --config off --driver 127.0.0.1:7077 --secret-file /run/secret")
	if result := m.run("cd /run/home && muster run --driver 127.0.0.1:7077 true ::: x"); !strings.Contains(result.Stderr, "as the user nobody: permission denied") {
		t.Errorf("got %+v", result)
	}
}

// strace makes flock fail in the executor, as it does on Lustre with noflock.
func TestAnExecutorNeedsNoLocks(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	harness.Need(t, "strace")
	m.startDriver("")
	m.start("exec strace -f -o trace -e trace=flock -e inject=flock:error=ENOSYS muster executor")
	m.Write("in", "sent\n")
	if got := m.must("muster run --driver 127.0.0.1:7077 --transferfile {} cat ::: in"); got != "sent" || !strings.Contains(m.Read("trace"), "INJECTED") {
		t.Errorf("the task printed %q, after these calls:\n%s", got, m.Read("trace"))
	}
}
