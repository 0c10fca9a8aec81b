package cluster

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// bothWays runs a test locally and on a cluster of one executor. The flags that declare what
// there is go to the run in the first case and to the executor in the second.
func bothWays(t *testing.T, local, executor string, test func(*testing.T, *harness.Shell, []string)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		test(t, harness.NewShell(t), strings.Fields("run -j8 "+local))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := harness.StartCluster(t)
		c.StartExecutor("a", strings.Fields("--cpus 8 "+executor)...)
		test(t, c.Shell, []string{"run"})
	})
}

// together is a task that ends only once so many have started.
func together(count string) string {
	return "echo {} >> started; until [ $(wc -l < started) -ge " + count + " ]; do sleep 0.02; done; "
}

// alone is a task that fails if another like it runs meanwhile.
const alone = ": {}; mkdir lock && sleep 0.05 && rmdir lock"

func TestWholeAndSharedGPUs(t *testing.T) {
	bothWays(t, "--gpu-ids 4,6", "--gpu-ids 4,6", func(t *testing.T, s *harness.Shell, run []string) {
		show := "echo $CUDA_VISIBLE_DEVICES"
		expectLines(t, s.Must(over(2, append(run, "--gpus", "1", together("2")+show)...)...), "4", "6")
		expectLines(t, s.Must(over(4, append(run, "--gpus", "0.5", together("6")+show)...)...), "4", "4", "6", "6")
		expectLines(t, s.Must(over(2, append(run, "--gpus", "2", "mkdir lock && sleep 0.05 && rmdir lock && "+show+" && : {}")...)...), "4,6", "4,6")
	})
}

func TestAnExecutorHandsOutTheGPUsThatItWasGiven(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.Env = append(c.Env, "CUDA_VISIBLE_DEVICES=4,5,GPU-abc")
	c.StartExecutor("a", "--cpus", "3")
	expectLines(t, c.Must(over(3, "run", "--gpus", "1", together("3")+"echo $CUDA_VISIBLE_DEVICES")...), "4", "5", "GPU-abc")
}

func TestNamedResourcesBoundTasks(t *testing.T) {
	bothWays(t, "--have licence=3", "--resource licence=3", func(_ *testing.T, s *harness.Shell, run []string) {
		s.Must(over(4, append(run, "--resource", "licence=2", alone)...)...)
		s.Must(over(3, append(run, "--resource", "licence=1", together("3"))...)...)
	})
}

func TestMemoryAndCoresBoundTasks(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("a", "--cpus", "5", "--mem", "1G")
	c.Must(over(4, "run", "--mem", "600M", alone)...)
	c.Must(over(4, "run", "--cpus", "3", alone)...)
	c.Must(over(2, "run", "--cpus", "2", "--mem", "512M", together("2"))...)
	expectRefusal(t, harness.NewShell(t).Run("run", "--mem", "1000T", "true", ":::", "x"), "memory")
}

func TestPreferredAndRequiredHosts(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("a", "--cpus", "1")
	c.StartExecutor("b", "--cpus", "1")
	expectLines(t, c.Must("run", "--locality-wait", "1h", "--prefer", "{}", "echo {} $MUSTER_HOST", ":::", "b", "b", "a", "b", "x,a"), "b b", "b b", "a a", "b b", "x,a a")

	blocker := c.Submit("--require", "a", await("go")+"; : {}", ":::", "x")
	c.AwaitRunning(blocker, 1)
	patient := c.Submit("--prefer", "a", "--locality-wait", "1h", "echo $MUSTER_HOST", ":::", "patient")
	c.AwaitWhy(patient, "more for host a")
	expectLines(t, c.Must("run", "--prefer", "a", "--locality-wait", "100ms", "echo $MUSTER_HOST", ":::", "hasty"), "b hasty")
	required := c.Submit("--require", "c", "echo $MUSTER_HOST", ":::", "required")
	c.AwaitWhy(required, "host c")

	c.Write("go", "")
	c.Must("wait", patient)
	c.StartExecutor("c")
	c.Must("wait", required)
	expectLines(t, c.Must("logs", patient)+c.Must("logs", required), "a patient", "c required")

	if got := harness.NewShell(t).Run("run", "--require", "elsewhere", "true", ":::", "x"); got.Exit == 0 || !strings.Contains(got.Stderr, "elsewhere") {
		t.Fatalf("locally: %+v", got)
	}
}

func TestAStragglerIsCopiedAndGivesOneResult(t *testing.T) {
	t.Parallel()
	const task = "if [ {} = 1 ] && [ $MUSTER_ATTEMPT = 1 ]; then echo $$ > pid; echo slow; sleep 600; fi; echo {}"
	c := harness.StartCluster(t)
	c.StartExecutor("a", "--cpus", "2")
	c.StartExecutor("b", "--cpus", "2")
	for _, run := range []struct {
		shell *harness.Shell
		flags []string
	}{{c.Shell, []string{"run", "--speculate", task}}, {harness.NewShell(t), []string{"run", "-j3", "--speculate", task}}} {
		expectLines(t, run.shell.Must(over(20, run.flags...)...), numbers(20)...)
		awaitDeath(t, awaitLines(run.shell, "pid", 1))
	}
}

func TestHigherPriorityRunsFirst(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	var last string
	for _, priority := range []string{"-1", "5", "0"} {
		job := c.Submit("--priority", priority, "echo p"+priority+" >> order; : {}", ":::", "x", "y")
		c.AwaitWhy(job, "no executor")
		if priority == "-1" {
			last = job
		}
	}
	c.StartExecutor("a", "--cpus", "1")
	c.Must("wait", last)
	if order := strings.Join(awaitLines(c.Shell, "order", 6), " "); order != "p5 p5 p0 p0 p-1 p-1" {
		t.Fatal(order)
	}
}

func TestAGangStartsWholeAndKnowsItsPeers(t *testing.T) {
	t.Parallel()
	task := together("3") + "echo $MUSTER_RANK $MUSTER_GANG_SIZE $MUSTER_HOST $MUSTER_PEERS"
	verify := func(output string) {
		t.Helper()
		lines := sortedLines(output)
		for rank, line := range lines {
			words := strings.Fields(line)
			if peers := strings.Split(words[3], ","); len(lines) != 3 || words[0] != "012"[rank:rank+1] || words[1] != "3" || len(peers) != 3 || peers[rank] != words[2] {
				t.Fatalf("the gang printed %q", output)
			}
		}
	}
	verify(harness.NewShell(t).Must(over(3, "run", "-j3", "--gang", task)...))
	expectRefusal(t, harness.NewShell(t).Run(over(3, "run", "-j2", "--gang", task)...), "gang")

	c := harness.StartCluster(t)
	c.StartExecutor("a", "--cpus", "2")
	submitted := c.Run(over(3, "submit", "--gang", "--prefer", "a", task)...)
	if c.AwaitWhy("1", "room for 2"); !strings.Contains(submitted.Stderr, "room for 2") || c.Read("started") != "" {
		t.Fatalf("a gang that does not fit: %+v, started %q", submitted, c.Read("started"))
	}
	c.StartExecutor("b", "--cpus", "1")
	c.Must("wait", "1")
	verify(c.Must("logs", "1"))
}

func TestAGangIsRetriedOrFailsAsOne(t *testing.T) {
	bothWays(t, "", "", func(t *testing.T, s *harness.Shell, run []string) {
		const task = "if mkdir first{}; then [ {} = 2 ] && until [ -e first1 ]; do sleep 0.02; done && exit 1; sleep 600; fi 2>/dev/null; echo {}"
		expectLines(t, s.Must(over(2, append(run, "--gang", "--retries", "2", task)...)...), "1", "2")
		got := s.Run(over(2, append(run, "--gang", "[ {} = 2 ] && exit 1; sleep 600")...)...)
		if got.Exit != 2 || !strings.Contains(got.Stderr, "gang") {
			t.Fatalf("%+v", got)
		}
	})
}

func pools(etlWeight string) string {
	return `<?xml version="1.0"?>
<allocations>
  <pool name="etl">
    <schedulingMode>FAIR</schedulingMode>
    <weight>` + etlWeight + `</weight>
  </pool>
</allocations>`
}

func TestPoolsShareByWeightAndAreReloaded(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	s.Write("pools.xml", pools("3"))
	c := s.StartCluster(t.TempDir(), "--pool-file", "pools.xml")
	var jobs []string
	for _, pool := range []string{"etl", "adhoc", "adhoc"} {
		jobs = append(jobs, c.Submit(over(20, "--pool", pool, "sleep 600; : {}")...))
		c.AwaitWhy(jobs[len(jobs)-1], "no executor")
	}
	expectShares := func(running ...uint64) {
		t.Helper()
		for i, job := range jobs {
			c.AwaitRunning(job, running[i])
		}
	}
	c.StartExecutor("a", "--cpus", "8")
	expectShares(6, 1, 1) // a pool that the file does not name is fair inside

	c.Write("pools.xml", pools("many"))
	c.Driver.Signal(syscall.SIGHUP)
	harness.Eventually(t, "the driver names the bad line", func() bool { return strings.Contains(c.Driver.Stderr(), "pools.xml, line 5") })
	if !slices.ContainsFunc(decode[[]client.PoolStatus](t, c.Must("pools", "--json")), func(p client.PoolStatus) bool { return p.Name == "etl" && p.Weight == 3 }) {
		t.Fatal("the old pools did not stay")
	}
	c.Write("pools.xml", pools("1"))
	c.Driver.Signal(syscall.SIGHUP)
	c.AwaitWhy(jobs[0], "pool etl is over its share")
	c.StartExecutor("b", "--cpus", "4")
	expectShares(6, 3, 3)
}

func TestAHostThatFailsTasksIsAvoided(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("good", "--cpus", "2")
	c.StartExecutor("bad", "--cpus", "2")
	expectLines(t, c.Must(over(40, "run", "--retries", "3", "test $MUSTER_HOST = good && echo {}")...), numbers(40)...)
	for line := range strings.Lines(c.Must("executors")) {
		if strings.Contains(line, "excluded") != strings.HasPrefix(line, "bad-") {
			t.Fatalf("listed: %s", line)
		}
	}
	c.Must(over(20, "run", "test $MUSTER_HOST = good && : {}")...)
}

func TestRetriesEndOnAClusterWhereATaskAlwaysFails(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("a", "--cpus", "1")
	c.StartExecutor("b", "--cpus", "1")
	got := c.Run("run", "--retries", "4", "echo $MUSTER_HOST >> hosts; exit {}", ":::", "7")
	if hosts := strings.Fields(c.Read("hosts")); got.Exit != 1 || len(hosts) != 4 || hosts[0] == hosts[1] {
		t.Fatalf("%+v on the hosts %v", got, hosts)
	}
}

func TestAGangKeepsItsRanksWhenItIsRetriedAfterARestart(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("alpha", "--cpus", "3")
	task := "[ {} = 1 ] && echo $MUSTER_PEERS >> first && exit; if [ $MUSTER_ATTEMPT = 1 ]; then " + await("go") + "; [ {} = 2 ] && exit 1; sleep 600; fi; until [ $(wc -l < first) = 2 ]; do sleep 0.02; done; echo {} $MUSTER_RANK $MUSTER_GANG_SIZE"
	job := c.Submit(over(3, "--gang", "--retries", "2", task)...)
	harness.Eventually(t, "the first member has succeeded", func() bool { return c.Status(job).Succeeded == 1 })
	c.Driver.Kill()
	c.StartDriver()
	c.AwaitRunning(job, 2)
	c.Write("go", "")
	c.Must("wait", job)
	expectLines(t, c.Must("logs", job), "2 1 3", "3 2 3")
	expectLines(t, strings.Join(awaitLines(c.Shell, "first", 2), "\n"), "alpha,alpha,alpha", "alpha,alpha,alpha")
}

func TestAGangThatWaitsForItsHostLeavesOtherHostsToOtherJobs(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("a", "--cpus", "2")
	c.StartExecutor("b", "--cpus", "2")
	c.AwaitRunning(c.Submit("--require", "b", "sleep", ":::", "1000"), 1)
	c.Submit("--gang", "--require", "b", "true", ":::", "1", "2")
	c.Must(over(100, "run", "--require", "a", "true")...)
}
