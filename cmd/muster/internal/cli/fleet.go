package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func newExecutorsCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "executors",
		Short: "List the executors of a cluster",
		Long: `List the executors that have joined the driver, usually one for each machine.
CPUS shows the cores in use and the cores in all, as in 3/8.`,
		Example: `  muster executors
  muster executors --json`,
		Args: argument("", 0, 0),
	}
	asJSON := jsonFlag(cmd)
	return connected(env, cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		executors, err := c.Executors(ctx)
		if err != nil {
			return err
		}
		if len(executors) == 0 && !*asJSON {
			env.Say("the cluster has no executor; start one with `muster executor`")
			return nil
		}
		header := "ID HOST RACK STATE CPUS MEMORY SPEED SUCCEEDED FAILED CONTAINMENT HAS"
		if !slices.ContainsFunc(executors, func(e client.ExecutorStatus) bool { return len(e.Faults) > 0 }) {
			return printList(executors, *asJSON, header, executorRow)
		}
		return printList(executors, *asJSON, header+" FAULTS", func(e *client.ExecutorStatus) []string { return append(executorRow(e), faultsText(e)) })
	})
}

func faultsText(e *client.ExecutorStatus) string {
	var parts []string
	for _, fault := range e.Faults {
		if fault.Job != 0 {
			fault.Reason = fmt.Sprintf("job %d: %s", fault.Job, fault.Reason)
		}
		parts = append(parts, fault.Reason)
	}
	return strings.Join(parts, "; ")
}

func executorRow(e *client.ExecutorStatus) []string {
	state := e.State
	if e.ExcludedSeconds > 0 {
		state += " (avoided for " + seconds(e.ExcludedSeconds) + ")"
	}
	var has []string
	if len(e.GPUs) > 0 {
		has = append(has, "gpus="+strings.Join(e.GPUs, ","))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Resources)) {
		has = append(has, fmt.Sprintf("%s=%d", name, e.Resources[name]))
	}
	return []string{
		e.ID, e.Host, e.Rack, state, fmt.Sprintf("%d/%d", e.CPUsUsed, e.CPUs), units.BytesSize(float64(e.Memory)),
		fmt.Sprintf("%.2f", e.Speed), number(e.Succeeded), number(e.Failed), e.Containment, strings.Join(append(has, e.Functions...), " "),
	}
}

func newPoolsCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pools",
		Short: "List the pools, and how they share the cores",
		Long: `List the pools. A pool is a group of jobs that gets a share of the cluster, and
"muster submit --pool NAME" puts a job in one. CORES is how many cores a pool
holds now, and DUE how many its share comes to. The shares are set in the file
that "muster driver --pool-file" names.`,
		Example: `  muster pools`,
		Args:    argument("", 0, 0),
	}
	asJSON := jsonFlag(cmd)
	return connected(env, cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		pools, err := c.Pools(ctx)
		if err != nil {
			return err
		}
		return printList(pools, *asJSON, "NAME MODE WEIGHT MIN-SHARE JOBS RUNNING WAITING CORES DUE MAX-SHARE PREEMPTIBLE", func(p *client.PoolStatus) []string {
			maxShare, preemptible := "", "no"
			if p.MaxShare > 0 {
				maxShare = number(p.MaxShare)
			}
			if p.Preemptible {
				preemptible = "yes"
			}
			return []string{
				p.Name, p.Mode, number(p.Weight), number(p.MinShare), number(p.Jobs), number(p.Running), number(p.Waiting),
				number(p.Cores), fmt.Sprintf("%.1f", p.Due), maxShare, preemptible,
			}
		})
	})
}

func newDrainCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain EXECUTOR...",
		Short: "Let executors finish their tasks and leave",
		Long: `Give executors no more tasks. Each exits when its running tasks have ended.
EXECUTOR is an id from "muster executors", or a host's name for all the
executors on that host.`,
		Example: "  muster drain node7",
		Args:    argument("an executor's id or a host", 1, -1),
	}
	return connected(env, cmd, func(ctx context.Context, c *client.Client, args []string) error {
		var failures []error
		for _, name := range args {
			drained, err := c.Drain(ctx, name)
			failures = append(failures, err)
			for i := range drained {
				env.Say("draining %s, which runs %s", shell.Printable(drained[i].ID), output.Count(drained[i].Running, "task"))
			}
		}
		return errors.Join(failures...)
	})
}
