//go:build linux

package fleet_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

const (
	agent    = "launch agent$"
	launcher = "^muster launch"
)

func TestAJobWithFilesOutlastsAHostThatIsCutOff(t *testing.T) {
	l := newLab(t, 3)
	driver := l.startDriver("--executor-timeout 3s")
	l.start("exec muster launch ssh 1/n1,1/n2 1/n3")
	l.awaitExecutors(3)

	const tasks = 9
	l.Write("job/salt", strings.Repeat("salt\n", 200_000))
	for n := range tasks {
		l.Write(fmt.Sprintf("job/in%d", n), fmt.Sprintln(n))
	}
	for _, h := range l.hosts { // no host shares the job's folder
		h.must("mount -t tmpfs tmpfs " + l.Path("job"))
	}
	// Each task says where it is, and waits until that host's gate opens.
	job := l.start(fmt.Sprintf(`cd job && exec muster run --driver 127.0.0.1:7077 --basefile salt --trc {}.out `+
		`'touch %[1]s/at-$MUSTER_HOST; until [ -e %[1]s/gate-$MUSTER_HOST ]; do sleep 0.1; done; cat {} salt >{}.out; echo $MUSTER_HOST' ::: in*`, l.Dir))
	l.awaitFiles("at-*", 3)
	mend := cut(l.hosts[1])
	awaitSaid(t, driver, "it stopped answering")
	l.Write("gate-n2", "")
	mend()
	// The others are still held, so only the host that came back can do the rest.
	l.awaitFiles("job/*.out", 1)
	l.Write("gate-n1", "")
	l.Write("gate-n3", "")

	result := job.Wait()
	hosts := strings.Fields(result.Stdout)
	if slices.Sort(hosts); result.Exit != 0 || len(hosts) != tasks || !slices.Equal(slices.Compact(hosts), []string{"n1", "n2", "n3"}) {
		t.Fatalf("want each task once and every host used, got %+v", result)
	}
	for n := range tasks {
		if l.Read(fmt.Sprintf("job/in%d.out", n)) != fmt.Sprintln(n)+l.Read("job/salt") {
			t.Errorf("the file of task %d came back wrong", n)
		}
	}
}

func TestRunOnHostsNamesThoseThatFailAndLeavesNothing(t *testing.T) {
	l := newLab(t, 2)
	// The tasks end only once all six run at once: -j counts for each host.
	result := l.run(`muster run -j 200% --joblog log -S 1/n1,dead -S '1/ssh -C root@n2:22,1/:,stranger' ` +
		`'touch at-{}; until [ $(ls at-* | wc -l) = 6 ]; do sleep 0.1; done; echo $MUSTER_HOST' ::: 1 2 3 4 5 6`)
	here, _ := os.Hostname()
	hosts, want := strings.Fields(result.Stdout), []string{here, here, "n1", "n1", "n2", "n2"}
	slices.Sort(want)
	if slices.Sort(hosts); result.Exit != 0 || !slices.Equal(hosts, want) || !strings.Contains(l.Read("log"), "\tn2\t") {
		t.Errorf("want two tasks on each host, got %+v and the log\n%s", result, l.Read("log"))
	}
	for _, reason := range []string{"dead: ssh: connect to host 127.0.0.1 port 22: Connection refused", "stranger: nobody-at-all@10.0.1.2: Permission denied"} {
		if strings.Count(result.Stderr, reason) != 1 {
			t.Errorf("want %q once in\n%s", reason, result.Stderr)
		}
	}
	for _, m := range append(l.hosts, l.machine) {
		m.awaitNone(agent)
	}
	if left := l.must("ls -A $TMPDIR $HOME | grep -v : || true"); left != "" {
		t.Errorf("the run left %s", left)
	}
	wantRefusal(t, l.run("muster run -S dead echo ::: a"), "Connection refused", "no host could run an executor")
	wantRefusal(t, l.run("muster run -S n1 --gpus 64 echo ::: a"), "on n1, a task needs gpus=64")
	wantRefusal(t, l.run("muster run -S 2/n1 --gang echo ::: a b c"), "room for 2")
	wantRefusal(t, l.run("muster submit -S n1 echo ::: a"), "muster launch ssh")
}

func TestExecutorsAreRestartedAndEndWithTheLauncher(t *testing.T) {
	l := newLab(t, 1)
	n1 := l.hosts[0]
	first := l.start("exec muster launch ssh n1 -- --resource licence=2") // it gives the driver a moment
	l.startDriver("")
	before := l.awaitExecutors(1)[0]
	if awaitSaid(t, first, "n1: joined through ssh"); !strings.Contains(first.Stderr(), "n1: copying muster") || before.Resources["licence"] != 2 {
		t.Errorf("want a copy and the executor's options, got %+v after\n%s", before, first.Stderr())
	}
	secret := strings.TrimPrefix(l.secret(), "muster-secret-")
	for _, m := range []*machine{l.machine, n1} {
		if strings.Contains(m.run("cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ; grep -rIh muster-secret- .").Stdout, secret) {
			t.Error("the secret is in an argument, a variable or a host's file")
		}
	}

	job := l.must(`muster submit 'touch at-$MUSTER_EXECUTOR-{}; until [ -e gate ]; do sleep 0.1; done' ::: held`)
	l.awaitFiles("at-*", 1)
	n1.signal("KILL", agent)
	l.awaitFiles("at-*", 2)

	l.signal("KILL", launcher)
	n1.awaitNone(agent)
	n1.awaitNone("gat[e]")
	l.awaitNone("ssh_confi[g]")

	second := l.start("exec muster launch ssh n1")
	if awaitSaid(t, second, "n1: joined"); strings.Contains(second.Stderr(), "copying") {
		t.Errorf("the binary was copied again:\n%s", second.Stderr())
	}
	l.Write("gate", "")
	l.must("muster wait " + job)
	l.signal("INT", launcher)
	if result := second.Wait(); result.Exit != 0 || len(l.executors()) != 0 || len(n1.pids(agent)) != 0 {
		t.Errorf("want an orderly end, got %+v", result)
	}
}

func TestOnlyHostsThatCannotDialTheDriverUseTheTunnel(t *testing.T) {
	l := newLab(t, 2)
	firewall(l.hosts[1], "tcp dport != 22")
	driver := l.startDriver("--listen :7077")
	l.Write("hosts", "\ufeff# the lab\r\n\r\nn[1-2]  # both\r\n")
	launch := l.start("exec muster launch ssh --sshloginfile hosts")
	awaitSaid(t, launch, "n1: joined directly")
	awaitSaid(t, launch, "n2: joined through ssh")
	// Both ways outlast a restart of the driver.
	l.signal("KILL", "^muster driver")
	driver.Wait()
	l.startDriver("--listen :7077")
	if got := l.must("muster run -k --driver 127.0.0.1 --require {} 'echo $MUSTER_HOST; : {}' ::: n1 n2"); got != "n1\nn2" {
		t.Errorf("the tasks ran on %q", got)
	}

	l.must("muster drain n1")
	awaitSaid(t, launch, "n1: its executor has left")
	if left := l.executors(); slices.ContainsFunc(left, func(e client.ExecutorStatus) bool { return e.Host == "n1" }) {
		t.Errorf("the drained host is still there: %+v", left)
	}
	l.must("muster drain n2")
	if result := launch.Wait(); result.Exit != 0 {
		t.Errorf("want the launcher to end with its last executor, got %+v", result)
	}
}

func TestAHostOfAnotherPlatformNeedsItsOwnBinary(t *testing.T) {
	l := newLab(t, 1)
	n1 := l.hosts[0]
	n1.Write("bin/uname", "#!/bin/sh\necho Plan9 mips\n")
	wantRefusal(t, l.run("muster run -S n1 echo ::: a"), "n1: it is plan9/mips", "install muster")
	n1.must("ln -s " + harness.Binary(t) + " bin/muster")
	if got := l.must("muster run -S n1 echo ::: a"); got != "a" || n1.run("ls .cache/muster/bin").Exit == 0 {
		t.Errorf("want the installed binary to be used, got %q", got)
	}
}

func TestAnExecutorSaysWhenWhatItAdvertisesIsOfNoUse(t *testing.T) {
	l := newLab(t, 1)
	l.startDriver("--listen :7077")
	n1 := l.hosts[0]
	n1.Write("secret", l.secret())
	join := "exec muster executor --driver 10.0.1.1:7077 --secret-file secret "
	awaitSaid(t, n1.start(join+"--listen 127.0.0.1:7101 --advertise 10.0.1.2:7101"), "cannot dial this executor at 10.0.1.2:7101: connection refused")
	n1.start(join + "--advertise 10.0.1.2:7100")
	if members := l.awaitExecutors(2); (members[0].Address == "10.0.1.2:7100") == (members[1].Address == "10.0.1.2:7100") {
		t.Errorf("want one to be dialled where it said, got %+v", members)
	}
}
