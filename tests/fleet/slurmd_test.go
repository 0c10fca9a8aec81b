//go:build linux

package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// slurmConf has two nodes on the one machine, each with 2 cores and 2 GPUs. Jobs of the partition
// urgent preempt those of main, and those of closed stay queued. An executor leaves once the driver's disk has
// its results, so KillWait allows for a busy disk.
const slurmConf = `ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=/run/munge.sock
MailProg=/bin/true
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
KillWait=60
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu
ReturnToService=2
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=n1 NodeAddr=127.0.0.1 NodeHostname=localhost Port=7001 CPUs=2 RealMemory=2000 Gres=gpu:2
NodeName=n2 NodeAddr=127.0.0.1 NodeHostname=localhost Port=7002 CPUs=2 RealMemory=2000 Gres=gpu:2
PartitionName=main Nodes=n1,n2 Default=YES MaxTime=INFINITE State=UP PriorityTier=1
PartitionName=urgent Nodes=n1,n2 MaxTime=INFINITE State=UP PriorityTier=2
PartitionName=closed Nodes=n1,n2 MaxTime=INFINITE State=DOWN
`

// newSlurm returns a machine that runs Slurm, and a driver with these options.
func newSlurm(t *testing.T, driverOptions string) (*machine, *harness.Process) {
	t.Helper()
	t.Parallel()
	for _, program := range []string{"munged", "slurmctld", "slurmd", "sbatch"} {
		harness.Need(t, program)
	}
	m := newMachine(t)
	if err := os.Chmod(filepath.Dir(m.Dir), 0o755); err != nil {
		t.Fatal(err)
	}
	m.Write("slurm.conf", slurmConf)
	m.Write("gres.conf", "Name=gpu File=/run/gpu[0-1]\n")
	m.Env = append(m.Env, "SLURM_CONF="+m.Path("slurm.conf"))
	// The daemons resolve no address on a host that has only loopback.
	m.must(`ip link add d0 type veth peer name d1 && ip addr add 192.0.2.1/32 dev d0 && ip link set d0 up &&
		cd /run && chmod 755 . && mkdir state spool-n1 spool-n2 && ln -s /dev/null gpu0 && ln -s /dev/zero gpu1 && mungekey -c -k munge.key &&
		munged --key-file=/run/munge.key --socket=/run/munge.sock --pid-file=/run/munged.pid --seed-file=/run/munge.seed --log-file=/run/munged.log`)
	awaitSaid(t, m.start("exec slurmctld -D"), "Running as primary controller")
	m.start("exec slurmd -D -N n1")
	m.start("exec slurmd -D -N n2")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the allocations' logs:\n" + m.run("tail -n 20 ~/.cache/muster/slurm/*.log").Stdout)
		}
	})
	driver := m.startDriver(driverOptions)
	harness.Eventually(t, "the nodes are idle", func() bool { return m.must("sinfo -h -p main -o %T") == "idle" })
	return m, driver
}

// allocations lists the ids of the jobs in these states.
func (m *machine) allocations(states string) []string {
	m.T.Helper()
	return strings.Fields(m.must("squeue -h -S i -o %i -t " + states))
}

func (m *machine) awaitAllocations(states string, count int) (ids []string) {
	m.T.Helper()
	harness.Eventually(m.T, fmt.Sprint(count, " allocations are ", states), func() bool {
		ids = m.allocations(states)
		return len(ids) == count
	})
	return ids
}
