//go:build linux

package fleet_test

import (
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

const (
	standby = "exec muster driver --standby "
)

// An executor on the leader's host knows it by loopback, and is known by loopback, which means nothing to the standby.
func TestAStandbyOnAnotherLoginNodeTakesOverItsExecutorsAndTasks(t *testing.T) {
	for name, localLocks := range map[string][]string{"with shared locks": nil, "as on GPFS": {"lock"}} {
		t.Run(name, func(t *testing.T) {
			login1, login2 := loginNodes(t, localLocks...)
			login1.must("grep -v login2 hosts >own-hosts && mount --bind own-hosts /etc/hosts")
			login1.startDriver(everywhere)
			login1.start("exec muster executor --cpus 1")
			job := login1.must("muster submit 'echo {} >>ran; touch started; until [ -e gate ]; do sleep 0.02; done' ::: 1 2")
			login1.awaitFiles("started", 1)
			second := login2.start(standby)
			awaitSaid(t, second, "will take over at login2:7077")
			if listed := strings.Split(login2.must("muster drivers"), "\n"); len(listed) != 3 || !strings.HasPrefix(listed[1], "leader   login1") || !strings.HasPrefix(listed[2], "standby  login2") {
				t.Errorf("got %q", listed)
			}

			login1.signal("KILL", driverLine)
			awaitSaid(t, second, "driver listening")
			login2.awaitExecutors(1)
			login1.Write("gate", "")
			login2.must("muster wait " + job)
			if ran := login1.Read("ran"); ran != "1\n2\n" || strings.Contains(second.Stderr(), "WRN") {
				t.Errorf("the tasks that ran were %q, and the standby said:\n%s", ran, second.Stderr())
			}
		})
	}
}

// strace makes the leader's renames fail, as they do on a soft mount of a file server that it cannot reach.
func TestALeaderThatLosesTheFileServerMakesWayForItsStandby(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	harness.Need(t, "strace")
	first := m.startDriver("--listen 127.0.0.1:7077")
	second := m.start(standby + "--listen 127.0.0.1:7078")
	awaitSaid(t, second, "standing by")
	m.start("exec strace -f -o /dev/null -e 'trace=/rename' -e 'inject=/rename:error=EIO' -p " + m.pids("^muster driver --listen")[0])
	wantRefusal(t, first.Wait(), "out of reach", "standby")
	awaitSaid(t, second, "driver listening on 127.0.0.1:7078")
}

func TestTheSSHLauncherFollowsTheLeader(t *testing.T) {
	l := newLab(t, 1)
	firewall(l.hosts[0], "tcp dport != 22")
	l.startDriver("--listen 127.0.0.1:7077")
	launch := l.start("exec muster launch ssh n1")
	awaitSaid(t, launch, "n1: joined through ssh")
	second := l.start(standby + "--listen 127.0.0.1:7078")
	awaitSaid(t, second, "standing by")
	l.signal("KILL", "^muster driver --listen")
	awaitSaid(t, second, "driver listening")
	if got := l.must("muster run --driver 127.0.0.1:7078 'echo $MUSTER_HOST; : {}' ::: x"); got != "n1" {
		t.Errorf("the task ran on %q", got)
	}
}

func TestAllocationsThatAreSubmittedAfterATakeoverFindTheLeader(t *testing.T) {
	m, _ := newSlurm(t, everywhere)
	awaitSaid(t, m.start(launchSlurm+"--max-workers 1"), "while tasks wait")
	second := m.start(standby + "--listen :7078")
	awaitSaid(t, second, "standing by")
	m.signal("KILL", "^muster driver --listen")
	awaitSaid(t, second, "driver listening")
	m.must("muster wait $(muster submit true ::: x)")
}
