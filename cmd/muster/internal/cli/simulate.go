package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/muster/muster/scheduler"
	"github.com/muster/muster/scheduler/sim"
)

type simulateOptions struct {
	policy      string
	asJSON      bool
	preemptible bool
	noEstimates bool
	seed        uint64
}

func newSimulateCommand() *cobra.Command {
	var options simulateOptions
	cmd := &cobra.Command{
		Use:   "simulate WORKLOAD",
		Short: "Compare scheduling policies on a simulated cluster",
		Long: `Show how a workload would be scheduled under Spark's policy and under muster's,
without running anything. WORKLOAD is a file, or - for standard input. Its first
line describes the cluster in JSON, and each further line a job:

  {"hosts": [{"name": "h0", "rack": "r0", "cpus": 4, "speed": 1}], "penalty": {"rack": 1.4, "any": 2}}
  {"at": 49000, "name": "job0", "tasks": [{"ms": 2110, "prefer": ["h0"]}]}
  {"name": "graph", "tasks": [{"ms": 900, "stage": "trim"}, {"ms": 4000, "stage": "align", "after": [1]}]}

docs/simulator.md has the other fields.`,
		Example: "  muster simulate tests/workloads/example.jsonl",
		Args:    argument("a workload's file, or - for standard input", 1, 1),
		RunE:    options.run,
	}
	cmd.Flags().StringVar(&options.policy, "policy", "", "run only this `POLICY`: spark or muster")
	cmd.Flags().BoolVar(&options.asJSON, "json", false, "print JSON: an object for one policy, an array for both")
	cmd.Flags().BoolVar(&options.preemptible, "preemptible", false, "make every job preemptible; Spark's policy never preempts")
	cmd.Flags().BoolVar(&options.noEstimates, "no-estimates", false, "ignore \"estimate_ms\", so that the lengths of a graph's tasks are learned as they end")
	cmd.Flags().Uint64Var(&options.seed, "seed", 1, "the `SEED` that orders offers and draws errors")
	return cmd
}

func (o *simulateOptions) run(cmd *cobra.Command, args []string) error {
	policies := slices.DeleteFunc([]scheduler.Policy{scheduler.PolicySpark, scheduler.PolicyMuster}, func(p scheduler.Policy) bool {
		return o.policy != "" && !strings.EqualFold(o.policy, p.String())
	})
	if len(policies) == 0 {
		return fmt.Errorf("--policy is %q; give spark or muster", o.policy)
	}
	var workload *sim.Workload
	err := readJSONLines(cmd, args, func(r io.Reader) (err error) {
		workload, err = sim.ReadWorkload(r)
		return err
	})
	if err != nil {
		return err
	}
	if o.preemptible {
		workload.MakePreemptible()
	}
	if o.noEstimates {
		workload.IgnoreEstimates()
	}
	results := make([]sim.Result, len(policies))
	for i, policy := range policies {
		if results[i], err = sim.Simulate(workload, policy, o.seed); err != nil {
			return err
		}
	}
	switch {
	case !o.asJSON:
		return printSimulations(cmd.OutOrStdout(), results, o.preemptible)
	case len(results) == 1:
		return json.NewEncoder(cmd.OutOrStdout()).Encode(results[0])
	}
	return json.NewEncoder(cmd.OutOrStdout()).Encode(results)
}

func printSimulations(w io.Writer, results []sim.Result, preemptible bool) error {
	preemptible = preemptible || slices.ContainsFunc(results, func(r sim.Result) bool { return r.Preemptions > 0 })
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "POLICY\tMEAN SLOWDOWN\tMEAN JOB\tLONGEST JOB\tLOCAL\tATTEMPTS\tFAILED JOBS")
	if preemptible {
		fmt.Fprint(table, "\tPREEMPTIONS\tWASTED")
	}
	fmt.Fprintln(table)
	for _, r := range results {
		fmt.Fprintf(table, "%s\t%.2f\t%.1f s\t%.1f s\t%.0f%%\t%d\t%d of %d",
			r.Policy, r.MeanSlowdown, r.MeanJobMs/1000, r.MaxJobMs/1000, 100*r.LocalShare, r.Attempts, r.FailedJobs, r.Jobs)
		if preemptible {
			fmt.Fprintf(table, "\t%d\t%.1f%%", r.Preemptions, 100*r.WastedShare)
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}
