//go:build linux

package fleet_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

const (
	everywhere  = "--listen :7077"
	launchSlurm = "exec muster launch slurm --poll 1 "
	// held is a task that notes each executor that it starts on, and waits for the gate.
	held = `touch at-$MUSTER_EXECUTOR-{}; until [ -e gate ]; do sleep 0.1; done`
)

func TestAllocationsComeOnlyForTasksThatFitAndGoWhenIdle(t *testing.T) {
	m, _ := newSlurm(t, everywhere)
	launch := m.start("exec muster launch slurm --max-workers 2 --walltime 10m --idle-timeout 2 -- -c 1 --mem 300M --gres gpu:1")
	for needs, lack := range map[string]string{
		"--cpus 2": "needs cpus=2", "--mem 1G": "needs mem=1GiB", "--gpus 2": "needs gpus=2",
		"--resource licence=1": "needs licence=1", "--estimate 1h": "is estimated at 1h",
	} {
		awaitSaid(t, launch, "job "+m.must("muster submit "+needs+" true ::: x")+" gets no allocation: a task "+lack)
	}
	if all := m.allocations("all"); len(all) != 0 {
		t.Fatalf("allocations %v were submitted for tasks that fit none", all)
	}

	job := m.must("muster submit --gpus 1 --estimate 5m '" + held + "' ::: 1 2 3 4")
	for _, e := range m.awaitExecutors(2) {
		if e.CPUs != 1 || e.Memory != 300<<20 || len(e.GPUs) != 1 {
			t.Errorf("the executor does not offer what its allocation has: %+v", e)
		}
	}
	if script := m.must("scontrol write batch_script 1 -"); strings.Contains(script, m.secret()) {
		t.Error("the secret is in the script")
	}
	m.Write("gate", "")
	// The executors know when their allocations end, or they would take the job of an hour.
	m.must("muster wait " + job)
	if ended := m.awaitAllocations("COMPLETED", 2); len(m.allocations("all")) != 2 {
		t.Errorf("want only the allocations %v, got %v", ended, m.allocations("all"))
	}
	if awaitSaid(t, launch, "allocation 2 has ended"); strings.Contains(launch.Stderr(), "no executor joined") {
		t.Errorf("an allocation that came and went between two listings was taken for a failure:\n%s", launch.Stderr())
	}
	if left := m.must(`muster status --json | grep -c '"state": "waiting"'`); left != "5" {
		t.Errorf("%s jobs still wait, and five fit nothing", left)
	}
}

func TestARestartedLauncherNeitherDoublesNorLeaks(t *testing.T) {
	m, _ := newSlurm(t, everywhere)
	const options = launchSlurm + "-- -p closed -c 2"
	job := m.must("muster submit true ::: 1 2 3 4 5")
	m.start(options)
	queued := m.awaitAllocations("PENDING", 3)
	wantRefusal(t, m.run(options), "another launcher is running", "--name")
	m.signal("KILL", launcher)

	again := m.start(options)
	awaitSaid(t, again, "allocation "+queued[2]+" is queued (PartitionDown)")
	m.must("muster submit true ::: 6 7")
	m.awaitAllocations("PENDING", 4)
	m.must("muster cancel " + job)
	if kept := m.awaitAllocations("PENDING", 1); kept[0] != queued[0] || len(m.allocations("all")) != 4 {
		t.Errorf("want the oldest of four allocations kept, got %v of %v", kept, m.allocations("all"))
	}
	m.signal("TERM", launcher)
	if result := again.Wait(); result.Exit != 0 || len(m.allocations("PENDING")) != 0 {
		t.Errorf("want an empty queue after %+v", result)
	}
}

func TestTheLauncherBacksOffAndSaysWhy(t *testing.T) {
	m, _ := newSlurm(t, everywhere)
	m.must("muster submit true ::: x && cp ~/.local/state/muster/secret copy")
	refused := m.start(launchSlurm + "--name refused -- -p missing")
	awaitSaid(t, refused, "invalid partition specified: missing")

	// The nodes find another secret in the file than the launcher did.
	lost := m.start(launchSlurm + "--name lost --secret-file copy -- --hold")
	id := m.awaitAllocations("PENDING", 1)[0]
	m.must("echo nonsense >copy && scontrol release " + id)
	awaitSaid(t, lost, "allocation "+id+" ended and no executor joined from it")
	awaitSaid(t, lost, "not a secret that muster generated")
	awaitSaid(t, refused, "submitting nothing for 10s")
	if tries := strings.Count(refused.Stderr(), "submitting nothing for 5s"); tries != 1 {
		t.Errorf("want one try before the pause doubles, got\n%s", refused.Stderr())
	}
}

func TestALoopbackDriverIsRefusedBeforeAnySubmission(t *testing.T) {
	m, _ := newSlurm(t, "")
	m.must("muster submit true ::: x")
	wantRefusal(t, m.run(launchSlurm), "listens only on loopback", "--listen")
	wantRefusal(t, m.run("muster launch slurm --srun"), "there is none")
	if all := m.allocations("all"); len(all) != 0 {
		t.Errorf("allocations %v were submitted", all)
	}
}

func TestScancelAndPreemptionCostNoAttempt(t *testing.T) {
	m, driver := newSlurm(t, everywhere+" --log-level info")
	m.start(launchSlurm + "--max-workers 1 -- -c 2 -w n1")
	// Each task has one attempt. One dies of the signal, and the other answers it by failing.
	job := m.must(`muster submit '[ {} = dies ] || trap "exit 3" TERM; ` + held + `' ::: dies traps`)
	m.awaitFiles("at-*", 2)
	m.must("scancel " + m.allocations("RUNNING")[0])
	m.awaitFiles("at-*", 4)
	m.must("sbatch -p urgent -w n1 -c 2 -o /dev/null --wrap true")
	m.awaitFiles("at-*", 6)
	m.Write("gate", "")
	m.must("muster wait " + job)
	if preempted := m.allocations("PREEMPTED"); len(preempted) != 1 || strings.Contains(driver.Stderr(), "stopped answering") {
		t.Errorf("want one preemption and no executor lost, got %v and\n%s", preempted, driver.Stderr())
	}
}

func TestAnAllocationOfSeveralNodesGetsAnExecutorOnEach(t *testing.T) {
	m, _ := newSlurm(t, everywhere)
	m.start(launchSlurm + "--max-workers 1 -- -N 2 --ntasks-per-node 2 -c 1")
	job := m.must("muster submit '" + held + "' ::: 1 2 3 4")
	m.awaitFiles("at-*", 4)
	m.must("scancel 1")
	m.awaitFiles("at-*", 8)
	m.Write("gate", "")
	m.must("muster wait " + job)
}

func TestSrunFillsTheAllocationAndEndsWithTheLauncher(t *testing.T) {
	m, _ := newSlurm(t, everywhere)
	m.start("exec salloc -N 2 --exclusive sh -c 'muster launch slurm --srun; sleep 1000'")
	for _, e := range m.awaitExecutors(2) {
		if e.CPUs != 2 || e.Label != "slurm:1" {
			t.Errorf("the executor does not have its whole node: %+v", e)
		}
	}
	m.signal("KILL", launcher)
	m.awaitNone("executor --supervise[d]")
	if left := m.executors(); len(left) != 0 {
		t.Errorf("executors stayed: %+v", left)
	}
}

// Where Slurm signals every process, it does so one by one, and kills them soon after.
func TestTasksThatAreSignalledBeforeTheirExecutorAreNotBlamed(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--executor-timeout", "2s")
	pretendAllocation(c, "4000000000")
	job := c.Submit(`[ {} = traps ] && trap "exit 3" TERM; [ {} = stays ] && trap "" TERM; echo $$ >>pids-$MUSTER_HOST; until [ -e gate ]; do sleep 0.1; done`,
		":::", "dies", "traps", "stays")
	// These are more executors than may crash under one task.
	for _, host := range []string{"a", "b", "c", "d", "e"} {
		executor := c.StartExecutor(host, "--cpus", "3")
		var tasks []string
		harness.Eventually(t, "the tasks run on "+host, func() bool {
			tasks = strings.Fields(c.Read("pids-" + host))
			return len(tasks) == 3
		})
		signalTasks := func(s syscall.Signal) {
			for _, task := range tasks {
				if group, err := strconv.Atoi(task); err == nil && group > 1 {
					_ = syscall.Kill(-group, s)
				}
			}
		}
		signalTasks(syscall.SIGTERM)
		time.Sleep(20 * time.Millisecond) // the lag is what is tested
		executor.Signal(syscall.SIGTERM)
		harness.Eventually(t, "the executor drains", func() bool {
			return slices.ContainsFunc(c.Executors(), func(e client.ExecutorStatus) bool { return e.Host == host && e.State == "draining" && e.Running == 1 })
		})
		signalTasks(syscall.SIGKILL)
		executor.Kill()
	}
	c.Write("gate", "")
	c.StartExecutor("last", "--cpus", "3")
	c.Must("wait", job)
	if own := c.Run("run", "exit 3", ":::", "x"); own.Exit != 1 {
		t.Errorf("a task's own failure must still count, got %+v", own)
	}
}

func TestAnExecutorLeavesBeforeItsAllocationEnds(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	job := c.Submit(`trap "exit 3" TERM; `+held, ":::", "x")
	long := c.Submit("--estimate", "1m", "touch long; true", ":::", "x")
	pretendAllocation(c, fmt.Sprint(time.Now().Unix()+8))
	if result := c.Run("executor", "--cpus", "2"); result.Exit != 0 {
		t.Fatalf("the executor: %+v", result)
	}
	if c.Script("ls at-*").Exit != 0 || c.Status(long).Waiting != 1 {
		t.Fatal("want the short task started and the long one kept off")
	}
	c.Write("gate", "")
	c.Write("end", "NONE")
	c.StartExecutor("next")
	c.Must("wait", job)
}

func TestSrunGivesExecutorsAllGPUsHoweverTasksWereBound(t *testing.T) {
	m, _ := newSlurm(t, everywhere)
	for node, options := range map[string]string{"n1": "--gpus 2 --ntasks-per-gpu 1", "n2": "-n 2 --gpus-per-task 1"} {
		m.must("sbatch -N 1 -w " + node + " " + options + " --wrap 'exec muster launch slurm --srun'")
	}
	for _, e := range m.awaitExecutors(2) {
		if len(e.GPUs) != 2 || e.CPUs != 2 {
			t.Errorf("the executor does not have its whole node: %+v", e)
		}
	}
}

func TestSrunGivesSeveralNodesAllTheirGPUs(t *testing.T) {
	m, _ := newSlurm(t, everywhere)
	m.must("sbatch -N 2 -n 4 --gpus-per-task 1 --wrap 'exec muster launch slurm --srun'")
	if executors := m.awaitExecutors(2); len(executors[0].GPUs)+len(executors[1].GPUs) != 4 {
		t.Errorf("the executors do not have the allocation's 4 GPUs: %+v", executors)
	}
}
