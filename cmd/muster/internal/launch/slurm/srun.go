package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// stopPatience leaves executors time to stop their tasks and tell the driver.
const stopPatience = 15 * time.Second

// perTaskVariables tell srun how the allocation was cut into tasks, whereas an executor takes all of its node.
// They would bind it to a part of the cores or GPUs, and SLURM_NTASKS_PER_GPU is an error beside --ntasks-per-node.
var perTaskVariables = []string{
	"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_GPUS_PER_TASK", "SLURM_TRES_PER_TASK",
	"SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES", "SLURM_NTASKS_PER_CORE", "SLURM_NTASKS_PER_SOCKET",
	"SLURM_GPU_BIND", "SLURM_TRES_BIND", "SLURM_MEM_BIND",
}

// Fill runs an executor on each node of the allocation around this process, until they have all left
// or ctx ends. They read the secret from srun's standard input and stop when it closes.
func Fill(ctx context.Context, cfg Config) error {
	id, nodes := os.Getenv("SLURM_JOB_ID"), cmp.Or(os.Getenv("SLURM_JOB_NUM_NODES"), "1")
	if id == "" {
		return errors.New("--srun fills the allocation that it runs in, and there is none; run it under salloc or sbatch, or leave --srun out")
	}
	driver, err := cfg.outwardDriver(ctx)
	inBatchStep := os.Getenv("SLURMD_NODENAME") != ""
	if err != nil && nodes == "1" && inBatchStep {
		driver = cfg.Cluster.Driver // this host is the only node
	} else if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	gpus := gpusPerNode()
	srun := exec.CommandContext(ctx, "srun", slices.Concat(
		[]string{"--nodes", nodes, "--ntasks", nodes, "--ntasks-per-node=1", "--overlap", "--cpu-bind=none", "--kill-on-bad-exit=0", "--wait=0", "--no-kill", "--input=all"},
		gpus, cfg.Options, []string{self, "executor", "--supervised", "--label", labelPrefix + id}, cfg.executorOptions(driver),
	)...)
	srun.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(perTaskVariables, name) || gpus != nil && name == "SLURM_GPUS" // the total might contradict it
	})
	srun.Stdout, srun.Stderr = os.Stderr, os.Stderr
	srun.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // a signal would make srun kill them outright
	input, err := srun.StdinPipe()
	if err != nil {
		return err
	}
	srun.Cancel, srun.WaitDelay = input.Close, stopPatience
	if inBatchStep {
		srun.WaitDelay = 0 // the allocation ends with this process, and Slurm may give tasks longer to save their work
	}
	if err := srun.Start(); err != nil {
		return err
	}
	_, _ = fmt.Fprintln(input, cfg.Cluster.Secret.Text()) // if srun has failed, Wait says so
	if err := srun.Wait(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("srun: %w", err)
	}
	return nil
}

// gpusPerNode is the option that asks for the GPUs of an allocation that was made with --gpus-per-task. Without it,
// Slurm gives each executor one task's share, whatever the environment says. A step cannot ask for more than its
// poorest node has.
func gpusPerNode() []string {
	fewestTasks := int64(math.MaxInt64)
	for nodes := range strings.SplitSeq(os.Getenv("SLURM_TASKS_PER_NODE"), ",") { // such as 2(x3),1
		tasks, _, _ := strings.Cut(nodes, "(")
		fewestTasks = min(fewestTasks, amount(tasks))
	}
	var requests []string
	for request := range strings.SplitSeq(os.Getenv("SLURM_GPUS_PER_TASK"), ",") { // each is [TYPE:]COUNT
		count := lastField(request)
		if amount(count) <= 0 || fewestTasks <= 0 {
			return nil
		}
		requests = append(requests, fmt.Sprint(strings.TrimSuffix(request, count), amount(count)*fewestTasks))
	}
	return []string{"--gpus-per-node=" + strings.Join(requests, ",")}
}
