//go:build linux

package fleet_test

// These tests stand in for Slurm where the real one would need cgroups, nodes that boot, or minutes.

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/tests/harness"
)

// saving is a task that notes each SIGTERM, and then takes until the file saved exists to fail.
const saving = `trap 'echo TERM >>signals' TERM; echo $$ >pid; until [ -e saved ]; do sleep 0.1 & wait; done; [ -e gate ] # {}`

// standIn puts a script on the PATH in place of a program.
func standIn(s *harness.Shell, program, script string) {
	s.Write("bin/"+program, "#!/bin/sh\ncd "+s.Dir+"\n"+script+"\n")
	s.Env[0] = "PATH=" + s.Path("bin") + ":" + strings.TrimPrefix(s.Env[0], "PATH=")
}

// pretendAllocation makes later executors run as in an allocation, whose end squeue reads from the file end.
func pretendAllocation(c *harness.Cluster, end string) {
	c.Write("end", end)
	standIn(c.Shell, "squeue", "cat end")
	c.Env = append(c.Env, "SLURM_JOB_ID=1")
}

func signalChildren(c *harness.Cluster, parent *harness.Process) {
	for child := range strings.FieldsSeq(c.Script(fmt.Sprint("pgrep -P ", parent.Cmd.Process.Pid)).Stdout) {
		pid, _ := strconv.Atoi(child)
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
}

// With proctrack/cgroup, Slurm signals only the direct children of a step unless SignalChildrenProcesses is set.
func TestTasksGetOneTermWhomeverSlurmSignals(t *testing.T) {
	for name, slurm := range map[string]struct{ signalsAllEarly, signalsAll bool }{
		"the executor": {}, "every process": {signalsAll: true}, "every process, just before the task starts": {signalsAllEarly: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.StartCluster(t, "--log-level", "info")
			pretendAllocation(c, "NONE")
			executor := c.StartExecutor("node")
			if slurm.signalsAllEarly {
				signalChildren(c, executor)
			}
			job := c.Submit(saving, ":::", "x")
			harness.Eventually(t, "the task runs", func() bool { return c.Read("pid") != "" })
			if slurm.signalsAll {
				signalChildren(c, executor)
			}
			executor.Signal(syscall.SIGTERM)
			harness.Eventually(t, "the task has its signal", func() bool { return c.Read("signals") != "" })
			time.Sleep(time.Second) // a second signal would come within this time
			c.Write("saved", "")
			if result := executor.Wait(); result.Exit != 0 || c.Read("signals") != "TERM\n" || strings.Contains(c.Driver.Stderr(), "stopped answering") {
				t.Errorf("the task got %q, the executor ended with %+v, and the driver said\n%s", c.Read("signals"), result, c.Driver.Stderr())
			}
			c.Write("gate", "")
			c.StartExecutor("next")
			c.Must("wait", job)
		})
	}
}

// An executor logs the signal first, and a log on a busy disk can take any time.
func TestTasksThatSlurmEndsDoNotStartAgainInTheEndingAllocation(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	pretendAllocation(c, "NONE")
	job := c.Submit("echo $MUSTER_HOST >>starts; "+held, ":::", "x")
	command := c.Command("executor", "--host", "ending")
	command.Stderr = fullPipe(t)
	executor := c.Spawn(command)
	harness.Eventually(t, "the task runs", func() bool { return c.Read("starts") != "" })
	executor.Signal(syscall.SIGTERM)
	harness.Eventually(t, "the executor leaves, or repeats the task", func() bool {
		return len(c.Executors()) == 0 || c.Read("starts") != "ending\n"
	})
	c.Write("gate", "")
	c.StartExecutor("next")
	if c.Must("wait", job); c.Read("starts") != "ending\nnext\n" {
		t.Errorf("the task started on %q", c.Read("starts"))
	}
}

// fullPipe returns a file that blocks whoever writes to it.
func fullPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	size, err := unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)
	if err == nil {
		_, err = writer.Write(make([]byte, size))
	}
	if err != nil {
		t.Fatal(err)
	}
	return writer
}

// In an allocation of several nodes, Slurm signals the executors and the launcher that holds their input.
func TestALauncherThatEndsWithTheAllocationLeavesTasksTheirTime(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	pretendAllocation(c, "NONE")
	c.Submit(saving, ":::", "x")
	reader, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	secret, _ := os.ReadFile(c.SecretFile())
	_, _ = fmt.Fprintf(input, "%s\n", secret)
	command := c.Command("executor", "--supervised")
	command.Stdin = reader
	executor := c.Spawn(command)
	harness.Eventually(t, "the task runs", func() bool { return c.Read("pid") != "" })
	_ = input.Close()
	time.Sleep(100 * time.Millisecond) // the lag is what is tested
	executor.Signal(syscall.SIGTERM)
	time.Sleep(3 * time.Second) // the task needs longer than the executor waits for Slurm's signal
	if executor.Ended() || c.Read("signals") != "TERM\n" {
		t.Fatalf("the task got %q, and the executor said %s", c.Read("signals"), executor.Stderr())
	}
	c.Write("saved", "")
	executor.Wait()
}

func TestAnExecutorStaysWhenItsTimeLimitIsExtended(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	first := time.Now().Add(12 * time.Second)
	pretendAllocation(c, fmt.Sprint(first.Unix()))
	job := c.Submit("echo start >>starts; "+held, ":::", "x")
	long := c.Submit("--estimate", "10m", "true", ":::", "x")
	executor := c.StartExecutor("node", "--cpus", "2")
	c.Write("end", fmt.Sprint(first.Unix()+3600))
	c.Must("wait", long)
	time.Sleep(time.Until(first.Add(-4 * time.Second))) // by then it would have left
	c.Write("gate", "")
	if c.Must("wait", job); executor.Ended() || c.Read("starts") != "start\n" {
		t.Errorf("the task's starts were %q, and the executor said %s", c.Read("starts"), executor.Stderr())
	}
}

func TestAnExecutorDoesNotWaitForEverForADeadDriver(t *testing.T) {
	for name, c := range map[string]struct{ task, idleTimeout string }{
		"idle with a result": {"true", "1s"}, "idle with long output": {"seq 100000", "1s"}, "after SIGTERM": {"seq 100000", "0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := harness.StartCluster(t)
			job := cluster.Submit(held+"; "+c.task, ":::", "x")
			executor := cluster.StartExecutor("node", "--idle-timeout", c.idleTimeout)
			cluster.AwaitRunning(job, 1)
			cluster.Driver.Kill()
			awaitSaid(t, executor, "lost the driver")
			if cluster.Write("gate", ""); c.idleTimeout == "0" {
				executor.Signal(syscall.SIGTERM)
			}
			if result := executor.Wait(); result.Exit != 0 || !strings.Contains(result.Stderr, "will run again") {
				t.Errorf("the executor: %+v", result)
			}
		})
	}
}

func TestAnAllocationWhoseNodesBootIsNotCancelledOverAndOver(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.must("ip link add d0 type veth peer name d1 && ip addr add 192.0.2.1/32 dev d0 && ip link set d0 up")
	standIn(m.Shell, "squeue", "echo >>listings; echo '7|CONFIGURING|1:00:00|1:00:00|None'; [ -e cancelled ] || echo '8|PENDING|1:00:00|1:00:00|None'")
	standIn(m.Shell, "scancel", `echo "$@" >>cancelled`)
	standIn(m.Shell, "sbatch", "exit 1")
	m.startDriver(everywhere)
	launch := m.start(launchSlurm)
	awaitSaid(t, launch, "allocation 7 waits for its nodes")
	awaitSaid(t, launch, "cancelled allocation 8")
	if m.Read("cancelled") != "--state PENDING 8\n" {
		t.Errorf("scancel was called with\n%s", m.Read("cancelled"))
	}
}
