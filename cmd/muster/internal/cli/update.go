package cli

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/run"
	"github.com/muster/muster/cmd/muster/internal/shell"
	"github.com/muster/muster/scheduler"
)

// optionFlags are the options of a job that update and retry can change.
type optionFlags struct {
	client.UpdateOptions
	set       *pflag.FlagSet
	variables []string
	// unset is kept apart from Unset, to which other flags add.
	unset []string
}

func addOptionFlags(cmd *cobra.Command) *optionFlags {
	o := &optionFlags{set: pflag.NewFlagSet("options", pflag.ContinueOnError)}
	flags, limits := o.set, &o.Limits
	flags.Var(o.need("cpus", "N"), "cpus", "cores for each task, or a column such as {threads}")
	flags.Var(o.need("mem", "SIZE"), "mem", "memory for each task, which is stopped if it uses more; 8G,16G tries 16G if 8G is too little")
	flags.Var(o.need("gpus", "N"), "gpus", "GPUs, or a fraction of one, for each task")
	flags.Func("resource", "`NAME=N` of a named resource for each task, or NAME=0 for none", o.setResources)
	flags.Var(o.need("timeout", "DURATION"), "timeout", "stop an attempt after this long")
	flags.IntVar(&limits.Attempts, "retries", 0, "try each task up to `N` times in all")
	flags.Var((*shell.Duration)(&limits.RetryDelay), "retry-delay", "wait this long between a task's attempts")
	flags.IntVarP(&limits.MaxRunning, "jobs", "j", 0, "run at most `N` tasks at once")
	flags.Var((*shell.Duration)(&limits.Delay), "delay", "wait this long between starts")
	flags.Var(o.need("estimate", "DURATION"), "estimate", "how long a task should take, which keeps it off executors that will be gone by then")
	flags.Var((*shell.Duration)(&limits.LocalityWait), "locality-wait", "how long tasks wait for a preferred host")
	flags.StringVar(&limits.Pool, "pool", "", "run in the pool `NAME`")
	flags.IntVar(&limits.Priority, "priority", 0, "a higher `N` runs first within the pool")
	flags.BoolVar(&limits.Preemptible, "preemptible", false, "let the job be interrupted: its tasks are stopped, and run later, when other jobs are due their cores")
	flags.Var((*shell.Duration)(&limits.Grace), "grace", "how long a task that is preempted or requeued has between the signals TERM and KILL")
	flags.StringArrayVar(&o.variables, "env", nil, "send the variable or function `NAME`, or NAME=VALUE")
	flags.StringSliceVar(&o.unset, "unset", nil, "remove an `OPTION` from the job, such as mem, resource:NAME or env:NAME")
	cmd.Flags().AddFlagSet(flags)
	forceFlag(cmd, &o.Force)
	return o
}

// needFlag is a flag whose value may differ between tasks.
type needFlag struct {
	limits     *client.JobOptions
	name, kind string
	text       string
}

func (o *optionFlags) need(name, kind string) *needFlag {
	return &needFlag{limits: &o.Limits, name: name, kind: kind, text: "0"}
}

func (f *needFlag) Set(text string) error {
	// The driver judges a plain count, and 0 takes the option back.
	if cores, err := strconv.Atoi(text); err == nil && f.name == "cpus" {
		f.limits.CPUs, f.limits.Varying.CPUs, f.text = cores, "", strconv.Itoa(cores)
		return nil
	}
	if gpus, err := strconv.ParseFloat(text, 64); err == nil && f.name == "gpus" {
		f.limits.GPUs, f.limits.Varying.GPUs, f.text = gpus, "", strconv.FormatFloat(gpus, 'g', -1, 64)
		return nil
	}
	var alone client.JobOptions
	if f.text = text; alone.SetNeed(f.name, text) == nil && reflect.ValueOf(alone).IsZero() {
		f.text = "0"
	}
	return f.limits.SetNeed(f.name, text)
}

// String is 0 for every way to write nothing, such as 0s.
func (f *needFlag) String() string { return f.text }
func (f *needFlag) Type() string   { return f.kind }

func (o *optionFlags) setResources(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		if name, amount, _ := strings.Cut(pair, "="); strings.TrimSpace(amount) == "0" {
			o.Unset = append(o.Unset, "resource:"+strings.TrimSpace(name))
		} else if err := (*shell.Amounts)(&o.Limits.Resources).Set(pair); err != nil {
			return err
		}
	}
	return nil
}

// settle completes the options. It returns the names of those that were given, and of those among
// them that were given as 0, which the client would not tell from absent.
func (o *optionFlags) settle() (given, zeroed []string, err error) {
	o.set.VisitAll(func(f *pflag.Flag) {
		if !f.Changed {
			return
		}
		if given = append(given, f.Name); f.Value.String() == f.DefValue && f.Name != "resource" {
			zeroed = append(zeroed, f.Name)
		}
	})
	for _, name := range o.unset {
		o.Unset = append(o.Unset, strings.TrimPrefix(strings.TrimSpace(name), "--"))
	}
	o.Env, err = run.Variables(o.variables)
	return given, zeroed, err
}

// takeZero gives 0 the meaning that it has when a job is submitted.
func (o *optionFlags) takeZero(name string) {
	switch name {
	case "retries":
		o.Limits.Attempts = math.MaxInt32
	case "locality-wait":
		o.Limits.LocalityWait = client.NoWait
	case "grace":
		o.Limits.Grace = run.NoGrace
	default:
		o.Unset = append(o.Unset, name)
	}
}

func newUpdateCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update JOB...",
		Short: "Change the options of jobs while they run",
		Long:  "Change the options of jobs that have not ended. Tasks that start from now on get\nthe new ones, and running tasks keep the old.",
		Example: `  muster update frames -j 20 --mem 16G
  muster update frames --preemptible --grace 30s
  muster update frames --unset jobs,resource:licence`,
		Args: argument(aJob, 1, -1),
	}
	o := addOptionFlags(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		given, zeroed, err := o.settle()
		if len(given) == 0 {
			return errors.New("`muster update` needs an option to change; see `muster update --help`")
		}
		for _, name := range zeroed {
			o.takeZero(name)
		}
		return err
	}
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) error {
		o.warnIfOwnNeedsGo(ctx, env, job)
		status, err := job.Update(ctx, o.UpdateOptions)
		if err == nil {
			env.Say("job %d is updated, with %s to start under the new options", status.ID, output.Count(status.Waiting, "task"))
			warnIfStuck(ctx, env, job)
		}
		return err
	})
}

func newRetryCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry JOB...",
		Short: "Run the failed and cancelled tasks of a job again",
		Long: `Run the failed and cancelled tasks of a job again. You need not wait for its
other tasks to end. Options that you give here replace the job's own. If the job
then succeeds, the jobs that wait for it start.`,
		Example: `  muster retry frames --mem 16G --timeout 2h
  muster retry frames --tasks 5,20-90
  muster retry frames --tasks 3 --downstream`,
		Args: argument(aJob, 1, -1),
	}
	o := addOptionFlags(cmd)
	var chosen taskChoice
	cmd.Flags().Var(&chosen, "tasks", "run these tasks again, even if they succeeded, as in 5,20-90 or by a graph's ids")
	downstream := cmd.Flags().Bool("downstream", false, "with --tasks, also redo the tasks that depend on them, in this job and in later ones")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *downstream && chosen == nil {
			return errors.New("--downstream needs --tasks, which says where to start; what waits for a failed task goes on after a plain retry")
		}
		_, zeroed, err := o.settle()
		for _, name := range zeroed {
			// Scripts have long passed 0 for these to keep the job's value.
			if slices.Contains([]string{"cpus", "mem", "gpus", "timeout", "retries", "retry-delay", "jobs", "estimate", "pool", "priority"}, name) {
				env.Say("muster: an empty --%s keeps the job's value; `--unset %[1]s` takes it back", name)
			} else {
				o.takeZero(name)
			}
		}
		return err
	}
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) error {
		tasks, err := chosen.in(ctx, job)
		if err != nil {
			return err
		}
		o.warnIfOwnNeedsGo(ctx, env, job)
		redone := []client.Redone{{Job: job.ID()}}
		if *downstream {
			redone, err = job.RetryDownstream(ctx, tasks, client.RetryOptions(o.UpdateOptions))
		} else {
			redone[0].Tasks, err = job.RetryTasks(ctx, tasks, client.RetryOptions(o.UpdateOptions))
		}
		if err != nil {
			return err
		}
		for _, r := range redone {
			if r.Tasks == 0 && len(tasks) > 0 {
				env.Say("job %d: none of those tasks had ended; each runs once what it depends on has succeeded", r.Job)
			} else {
				env.Say("job %d runs %s again", r.Job, output.Count(r.Tasks, "task"))
			}
		}
		warnIfStuck(ctx, env, job)
		return nil
	})
}

// warnIfOwnNeedsGo is for a limit that is raised for one task, and so is lowered for those that had a higher one.
func (o *optionFlags) warnIfOwnNeedsGo(ctx context.Context, env *shell.Env, job *client.Job) {
	given := map[string]bool{"mem": o.Limits.Memory != 0, "timeout": o.Limits.Timeout != 0}
	if !given["mem"] && !given["timeout"] {
		return
	}
	status, _ := job.Status(ctx) // the change itself will meet the same error
	for _, option := range output.LimitsOf(&status).OwnOptions() {
		if given[option] {
			env.Say("muster: this --%s also replaces the value of each task of job %d that has its own", option, job.ID())
		}
	}
}

// warnIfStuck says at once what would keep a changed job from running by itself.
func warnIfStuck(ctx context.Context, env *shell.Env, job *client.Job) {
	reasons, _ := job.Why(ctx) // the change stands without this advice
	for _, reason := range reasons {
		if rule := scheduler.Rule(reason.Rule); rule == scheduler.RuleTooLarge || rule == scheduler.RuleMaxShare || rule == paused {
			env.Say("job %d waits: %s", job.ID(), shell.Printable(reason.Text))
		}
	}
}
