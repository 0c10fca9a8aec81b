package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

const (
	cgroups  = "/sys/fs/cgroup"
	mebibyte = 1 << 20
	// escape starts a process that only a cgroup can find: an orphan that ignores TERM, in a session of its own and
	// with no environment. It writes its id to the file {}.
	escape = `(setsid env -i /bin/sh -c 'trap "" TERM; echo $$ >$0; exec sleep 900' {} >/dev/null 2>&1 &); until [ -s {} ]; do sleep 0.1; done`
)

func TestCgroups(t *testing.T) {
	if !inGuest() {
		boot(t)
		return
	}
	s := harness.NewShell(t)
	s.Dir = "/tmp" // the user muster may write there
	c := s.StartCluster(t.TempDir())
	secret, err := os.ReadFile(c.SecretFile())
	must(t, err)
	c.Write("secret", string(secret))
	succeed(t, s, fmt.Sprintf(`chown muster secret; chmod 600 secret; mkdir /etc/default
		echo 'EXECUTOR_OPTIONS="--driver %s --secret-file /tmp/secret --cpus 2"' >/etc/default/muster
		systemctl start muster-executor`, c.Address))
	defer func() { t.Logf("the executor's log:\n%s", s.Read("executor.log")) }()
	harness.Eventually(t, "the unit's executor joins", func() bool { return len(c.Executors()) == 1 })
	if listing := c.Must("executors"); !strings.Contains(listing, " cgroup") {
		t.Fatalf("the unit's executor has no cgroup:\n%s", listing)
	}
	for _, test := range []struct {
		name string
		run  func(*testing.T, *harness.Cluster)
	}{
		{"small tasks reuse a group", reuse},
		{"memory", memory},
		{"a pipeline with no shell is one task", pipeline},
		{"CPU time", cpuTime},
		{"cancel ends all, a normal end spares a daemon", ending},
		{"only a delegated cgroup is used", delegation},
		{"threads are started before tasks can use up the limit on processes", processLimit},
	} {
		t.Run(test.name, func(t *testing.T) {
			outer := c.T
			c.T = t
			defer func() { c.T = outer }()
			test.run(t, c)
		})
	}
}

func succeed(t *testing.T, s *harness.Shell, script string) string {
	t.Helper()
	got := s.Script("set -e\n" + script)
	if got.Exit != 0 {
		t.Fatalf("%s: %+v", script, got)
	}
	return got.Stdout
}

type record struct {
	Error, Stdout string
	Peak          uint64  `json:"peak_memory"`
	CPUSeconds    float64 `json:"cpu_seconds"`
}

// run runs tasks one at a time.
func run(t *testing.T, c *harness.Cluster, args ...string) (records []record) {
	t.Helper()
	got := c.Run(append([]string{"run", "--json", "-j1", "-k"}, args...)...)
	for line := range strings.Lines(got.Stdout) {
		var r record
		must(t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	if len(records) != len(args)-slices.Index(args, ":::")-1 {
		t.Fatalf("%q: %+v", args, got)
	}
	return records
}

func reuse(t *testing.T, c *harness.Cluster) {
	const where = "/proc/self/cgroup"
	got := run(t, c, "cat", ":::", where, where, where)
	if !strings.Contains(got[0].Stdout, "muster-executor.service/task-") || got[1].Stdout != got[0].Stdout || got[2].Stdout != got[0].Stdout {
		t.Errorf("got %+v", got)
	}
}

func memory(t *testing.T, c *harness.Cluster) {
	// Each dd holds its buffer until the other is full too. The shell would succeed whatever became of them.
	const hog = `dd if=/dev/zero bs={}M count=1 2>/dev/null | { head -c1 >/dev/null; echo >>full{}; until [ $(wc -l <full{}) = 2 ]; do sleep 0.1; done; }`
	got := run(t, c, "--mem", "48M", hog+" & "+hog+"; wait; true", ":::", "30", "16", "1")
	if !strings.Contains(got[0].Error, "memory") || got[0].Peak < 48*mebibyte || got[0].Peak > 50*mebibyte {
		t.Errorf("twice 30 MiB: %+v", got[0])
	}
	if got[1].Error != "" || got[1].Peak < 32*mebibyte || got[1].Peak > 44*mebibyte {
		t.Errorf("twice 16 MiB: %+v", got[1])
	}
	if got[2].Error != "" || got[2].Peak > 12*mebibyte {
		t.Errorf("a small task after those: %+v", got[2])
	}
	// A limit that leaves no room to start a program must not look like a shortage of the host, and wait for ever.
	if got := run(t, c, "--mem", "4k", "dd if=/dev/zero of=/dev/null count=1 bs={}M", ":::", "20"); !strings.Contains(got[0].Error, "memory") {
		t.Errorf("under a tiny limit: %+v", got)
	}
}

func pipeline(t *testing.T, c *harness.Cluster) {
	got := run(t, c, "cat {} | cat - {} && cat {}", ":::", "/proc/self/cgroup")
	if own, _, _ := strings.Cut(got[0].Stdout, "\n"); !strings.Contains(own, "/task-") || got[0].Stdout != strings.Repeat(own+"\n", 3) {
		t.Errorf("got %+v", got)
	}
	const hog = "dd if=/dev/zero bs={}M count=1 | sleep 900"
	if got := run(t, c, "--mem", "48M", hog+" | "+hog, ":::", "30"); !strings.Contains(got[0].Error, "memory") {
		t.Errorf("twice 30 MiB: %+v", got)
	}
}

func cpuTime(t *testing.T, c *harness.Cluster) {
	// No parent waits for the busy process, which the kernel ends after a second of CPU time.
	got := run(t, c, "( (ulimit -t {}; while :; do :; done) & ) | cat", ":::", "1")
	next := run(t, c, "true", ":::", "a")
	if got[0].CPUSeconds < 0.9 || next[0].CPUSeconds <= 0 || next[0].CPUSeconds > got[0].CPUSeconds/2 {
		t.Errorf("a busy orphan: %+v; the next task: %+v", got, next)
	}
}

// alive reports whether the process whose id is in a file still runs.
func alive(s *harness.Shell, file string) bool {
	stat, err := os.ReadFile("/proc/" + strings.TrimSpace(s.Read(file)) + "/stat")
	return err == nil && s.Read(file) != "" && !strings.Contains(string(stat), ") Z ")
}

func ending(t *testing.T, c *harness.Cluster) {
	run(t, c, "--mem", "48M", escape, ":::", "daemon")
	job := c.Submit(escape+"; timeout 900 sleep 900", ":::", "cancelled")
	harness.Eventually(t, "the process has escaped", func() bool { return alive(c.Shell, "cancelled") })
	c.Must("cancel", job)
	harness.Eventually(t, "the cancelled task's process has ended", func() bool { return !alive(c.Shell, "cancelled") })
	if !alive(c.Shell, "daemon") {
		t.Fatal("the daemon of a task that succeeded has ended")
	}
	if limit := succeed(t, c.Shell, "cat "+cgroups+"$(cut -d: -f3 /proc/$(cat daemon)/cgroup)/memory.max"); limit != "max\n" {
		t.Errorf("the daemon's limit is %q", limit)
	}
}

func delegation(t *testing.T, c *harness.Cluster) {
	succeed(t, c.Shell, `cd `+cgroups+`; mkdir plain owned owned/inner shared own; chown -R muster owned shared own`)
	// start runs a local job as a user in a cgroup. Without exec, the shell stays in that cgroup too.
	start := func(user, cgroup, exec, task string) *harness.Process {
		script := fmt.Sprintf(`echo $$ >%s/%s/cgroup.procs; %s su %s -c 'HOME=/tmp TMPDIR=/tmp MUSTER_DRIVER= exec muster run "$0" ::: guarded' "$0"; exit`, cgroups, cgroup, exec, user)
		return c.Spawn(c.Program("bash", "-c", script, task))
	}
	for _, not := range []struct{ user, cgroup, exec string }{{"root", "plain", "exec"}, {"muster", "owned/inner", "exec"}, {"muster", "shared", ""}} {
		got := start(not.user, not.cgroup, not.exec, "cat /proc/self/cgroup # {}").Wait()
		if made, _ := filepath.Glob(filepath.Join(cgroups, not.cgroup, "*", "cgroup.procs")); got.Stdout != "0::/"+not.cgroup+"\n" || len(made) > 0 {
			t.Errorf("%+v: got %+v, and it made %q", not, got, made)
		}
	}
	// No systemd clears up this one, so that is left to the guardian.
	local := start("muster", "own", "exec", escape+"; sleep 900")
	harness.Eventually(t, "the process has escaped", func() bool { return alive(c.Shell, "guarded") })
	local.Signal(syscall.SIGKILL)
	harness.Eventually(t, "the guardian has ended it", func() bool { return !alive(c.Shell, "guarded") })
}

// Go ends a process that is refused a thread, so under a tight limit muster must have its threads already.
func processLimit(t *testing.T, c *harness.Cluster) {
	succeed(t, c.Shell, `cd `+cgroups+`; echo +pids >cgroup.subtree_control; mkdir few`)
	threads := func(limit string) int {
		count, err := strconv.Atoi(strings.TrimSpace(succeed(t, c.Shell, `cd `+cgroups+`/few; echo `+limit+` >pids.max; echo $$ >cgroup.procs
			muster run --driver off --once 'ls /proc/$PPID/task | wc -l'`)))
		must(t, err)
		return count
	}
	if unlimited, limited := threads("max"), threads("200"); limited <= 20 || limited <= unlimited {
		t.Errorf("muster has %d threads with no limit, and %d under a tight one", unlimited, limited)
	}
}
