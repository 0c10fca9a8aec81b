package machine

import (
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

const gibibyte = 1 << 30

// bigHost has 128 cores and 512 GiB. Each fact is a NAME=VALUE, or a path with = and its content.
func bigHost(facts ...string) host {
	files, env := fstest.MapFS{}, map[string]string{}
	for _, fact := range facts {
		if name, value, _ := strings.Cut(fact, "="); strings.Contains(name, "/") {
			files[name] = &fstest.MapFile{Data: []byte(value + "\n")}
		} else {
			env[name] = value
		}
	}
	lookup := func(name string) (string, bool) {
		value, set := env[name]
		return value, set
	}
	return host{root: files, lookup: lookup, cores: 128, memory: 512 * gibibyte}
}

func TestTightestLimitWins(t *testing.T) {
	for name, c := range map[string]struct {
		host      host
		cores     int
		gibibytes uint64
	}{
		"no limit": {bigHost("proc/self/cgroup=0::/a", "sys/fs/cgroup/a/cpu.max=max 100000", "sys/fs/cgroup/a/memory.max=max"), 128, 512},
		"container": {
			bigHost("proc/self/cgroup=0::/", "sys/fs/cgroup/cpu.max=350000 100000", "sys/fs/cgroup/memory.max=2147483648"), 4, 2,
		},
		"limit on an ancestor": {
			bigHost("proc/self/cgroup=0::/a/b", "sys/fs/cgroup/a/b/cpu.max=800000 100000", "sys/fs/cgroup/a/cpu.max=5000 100000"), 1, 512,
		},
		"version 1 container": {bigHost(
			"proc/self/cgroup=5:cpuset:/x\n4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n0::/",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us=200000", "sys/fs/cgroup/cpu/cpu.cfs_period_us=100000",
			"sys/fs/cgroup/memory/memory.limit_in_bytes=1073741824"), 2, 1},
		"version 1 with no limit": {bigHost(
			"proc/self/cgroup=4:memory:/\n3:cpu:/",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us=-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us=100000",
			"sys/fs/cgroup/memory/memory.limit_in_bytes=9223372036854771712"), 128, 512},
		"batch job":             {bigHost("SLURM_CPUS_ON_NODE=8", "SLURM_CPUS_PER_TASK=2", "SLURM_MEM_PER_NODE=2048"), 8, 2},
		"task of a step":        {bigHost("SLURM_CPUS_ON_NODE=8", "SLURM_CPUS_PER_TASK=2", "SLURM_STEP_ID=0", "SLURM_MEM_PER_CPU=2048"), 2, 4},
		"more than there is":    {bigHost("SLURM_CPUS_ON_NODE=999", "SLURM_MEM_PER_NODE=0"), 128, 512},
		"unreadable allocation": {bigHost("SLURM_CPUS_ON_NODE=many", "SLURM_MEM_PER_NODE=-1"), 128, 512},
	} {
		if cores, memory := c.host.allowedCores(), c.host.allowedMemory(); cores != c.cores || memory != c.gibibytes*gibibyte {
			t.Errorf("%s: got %d cores and %d bytes", name, cores, memory)
		}
	}
}

func TestTheLimitOnProcesses(t *testing.T) {
	for want, h := range map[uint64]host{
		0:    bigHost("proc/self/cgroup=0::/a", "sys/fs/cgroup/a/pids.max=max"),
		100:  bigHost("proc/self/cgroup=0::/a/b", "sys/fs/cgroup/a/b/pids.max=4915", "sys/fs/cgroup/a/pids.max=100"),
		2048: bigHost("proc/self/cgroup=6:pids:/docker/1\n0::/", "sys/fs/cgroup/pids/pids.max=2048"),
	} {
		if got := h.allowedProcesses(); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestGPUs(t *testing.T) {
	for setting, want := range map[string]string{
		"OTHER=1":                            "0 1",
		"CUDA_VISIBLE_DEVICES=4,5, 6":        "4 5 6",
		"CUDA_VISIBLE_DEVICES=GPU-ab,MIG-cd": "GPU-ab MIG-cd",
		"CUDA_VISIBLE_DEVICES=0,2,-1,1":      "0 2",
		"CUDA_VISIBLE_DEVICES=":              "",
		"CUDA_VISIBLE_DEVICES=NoDevFiles":    "",
		"SLURM_JOB_ID=7":                     "",
	} {
		h := bigHost(setting, "dev/nvidiactl=", "dev/nvidia-uvm=", "dev/nvidia2=", "dev/nvidia5=")
		if got := strings.Join(h.allowedGPUs(), " "); got != want {
			t.Errorf("%s: got %q, want %q", setting, got, want)
		}
	}
}

func TestThisMachine(t *testing.T) {
	if cores, memory := Cores(), Memory(); cores < 1 || cores > runtime.NumCPU() || memory < 16<<20 {
		t.Errorf("got %d cores and %d bytes", cores, memory)
	}
	t.Setenv("SLURM_CPUS_ON_NODE", "1")
	t.Setenv("CUDA_VISIBLE_DEVICES", "3")
	if cores, gpus := Cores(), GPUs(); cores != 1 || len(gpus) != 1 || gpus[0] != "3" {
		t.Errorf("got %d cores and GPUs %q", cores, gpus)
	}
}

func BenchmarkEverything(b *testing.B) {
	for b.Loop() {
		Cores()
		Memory()
		Processes()
		GPUs()
	}
}

func TestAMDCardsAreChosenByTheirOwnVariable(t *testing.T) {
	const slurm, cards = "SLURM_JOB_ID=7", "ROCR_VISIBLE_DEVICES=4,6"
	for want, h := range map[string]host{
		"ROCR_VISIBLE_DEVICES=6 CUDA_VISIBLE_DEVICES=0":                       bigHost(slurm, cards),
		"ROCR_VISIBLE_DEVICES=6 CUDA_VISIBLE_DEVICES=0 HIP_VISIBLE_DEVICES=0": bigHost(slurm, cards, "CUDA_VISIBLE_DEVICES=4,6", "HIP_VISIBLE_DEVICES=0,1", "dev/kfd="),
		"CUDA_VISIBLE_DEVICES=6":                                              bigHost(slurm, cards, "CUDA_VISIBLE_DEVICES=4,6", "dev/nvidiactl="),
		"CUDA_VISIBLE_DEVICES=1":                                              bigHost(cards, "CUDA_VISIBLE_DEVICES=0,1", "dev/kfd="),
	} {
		ids := h.allowedGPUs()
		if len(ids) != 2 {
			t.Fatalf("%s: found %q", want, ids)
		}
		if got := strings.Join(h.gpuSelector(ids, false).Env(ids[1:]), " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := bigHost(cards).gpuSelector([]string{"0", "1"}, false).Env([]string{"1"}); len(got) != 1 || got[0] != "CUDA_VISIBLE_DEVICES=1" {
		t.Errorf("ids that are not in the list gave %q", got)
	}
}
