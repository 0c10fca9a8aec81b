package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/cmd/muster/internal/launch/slurm"
	"github.com/muster/muster/cmd/muster/internal/launch/ssh"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func newLaunchCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "launch",
		Short: "Start executors over ssh, through Slurm or on Kubernetes",
		Long: `Start executors for a driver on other machines, so that you need not log in to
each. Start the driver first, and leave the launcher running beside it.`,
		Example: "  muster launch ssh node1 node2\n  muster launch slurm --max-workers 20 --walltime 4h -- -p batch -c 16",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("there is no launcher %q; use `muster launch ssh HOST...`, `muster launch slurm` or `muster launch kubernetes`", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newLaunchSSHCommand(env), newLaunchSlurmCommand(env), newLaunchKubernetesCommand(env), &cobra.Command{
		Use:    ssh.AgentCommand,
		Hidden: true,
		RunE:   func(cmd *cobra.Command, _ []string) error { return ssh.RunAgent(cmd.Context(), env.Log()) },
	})
	return cmd
}

// driverPatience allows for a driver that the same script has only just started.
const driverPatience = 5 * time.Second

// launching is connected for a launcher: its context ends at a signal, and a second signal ends the process.
// The patience is read once the flags are.
func launching(env *shell.Env, cmd *cobra.Command, patience *time.Duration, run func(context.Context, *client.Client, launch.Cluster) error) *cobra.Command {
	cmd.Flags().SortFlags = false
	env.AddDriverFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := awaitDriver(cmd.Context(), env, *patience)
		if err != nil {
			return err
		}
		defer c.Close()
		cluster, err := launch.Find(env.Driver, env.SecretFile)
		if err != nil {
			return err
		}
		endings := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
		if !signal.Ignored(syscall.SIGHUP) { // nohup
			endings = append(endings, syscall.SIGHUP)
		}
		ctx, release := signal.NotifyContext(cmd.Context(), endings...)
		defer release()
		context.AfterFunc(ctx, release)
		if err := cluster.Follow(ctx); err != nil {
			return err
		}
		return run(ctx, c, cluster)
	}
	return cmd
}

func awaitDriver(ctx context.Context, env *shell.Env, patience time.Duration) (*client.Client, error) {
	const pause = 100 * time.Millisecond
	for began, warned := time.Now(), false; ; time.Sleep(pause) {
		c, err := env.Connect(ctx)
		if err == nil || errors.Is(err, client.ErrWrongSecret) || env.DriverOff() || time.Since(began) > patience {
			return c, err
		}
		if time.Since(began) > driverPatience && !warned {
			warned = true
			env.Say("%v; trying again for up to %v", err, patience)
		}
	}
}

func sayPrintable(env *shell.Env) func(string, ...any) {
	return func(format string, args ...any) { env.Say("%s", shell.Printable(fmt.Sprintf(format, args...))) }
}

// splitAtDash parts a command's own arguments from those after --.
func splitAtDash(cmd *cobra.Command, args []string) (own, passed []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}

func newLaunchSSHCommand(env *shell.Env) *cobra.Command {
	cfg := ssh.Config{Say: sayPrintable(env), Verbose: true}
	var files []string
	var tunnel bool
	cmd := &cobra.Command{
		Use:   "ssh [flags] HOST... [-- EXECUTOR OPTIONS]",
		Short: "Keep an executor running on each of some hosts",
		Long: `Start an executor on each host with your own ssh, start it again if it dies, and
stop them all on exit. A host that lacks this version of muster is sent a copy.
Executors that cannot reach the driver go through ssh.

HOST is [CORES/][SSH COMMAND ][USER@]NAME[:PORT], a list of those with commas,
a range such as node[01-16], or : for this machine.`,
		Example: `  muster launch ssh node1 8/me@node2 'node[10-19]'
  muster launch ssh --sshloginfile hosts.txt -- --resource licence=2`,
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			args, cfg.Options = splitAtDash(cmd, args)
			if err := ssh.CheckOptions(cfg.Options); err != nil {
				return err
			}
			cfg.Logins, err = ssh.ReadLogins(args, files, os.Stdin)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&files, "sshloginfile", nil, "read hosts from `FILE`, one on each line (- is standard input)")
	flags.StringArrayVar(&files, "slf", nil, "")
	flags.Lookup("slf").Hidden = true
	flags.StringVar(&cfg.Command, "ssh", "", "the `COMMAND` to use for ssh, such as 'ssh -J gateway'")
	flags.BoolVar(&tunnel, "tunnel", false, "go through ssh even where the driver can be reached directly")
	return launching(env, cmd, new(driverPatience), func(ctx context.Context, _ *client.Client, cluster launch.Cluster) error {
		if cfg.Cluster = cluster; !tunnel {
			cfg.Direct = cluster.OutwardAddresses(ctx)
		}
		fleet, err := ssh.Start(ctx, cfg)
		if err != nil {
			return err
		}
		defer fleet.Close()
		if _, err := fleet.Ready(ctx, 0); err != nil && ctx.Err() == nil {
			return err
		}
		fleet.Wait()
		return nil
	})
}

func newLaunchSlurmCommand(env *shell.Env) *cobra.Command {
	cfg := slurm.Config{Say: sayPrintable(env), IdleTimeout: 2 * time.Minute, Poll: 10 * time.Second}
	var srun bool
	cmd := &cobra.Command{
		Use:   "slurm [flags] [-- SBATCH OPTIONS]",
		Short: "Get executors from Slurm while tasks wait",
		Long: `Submit allocations while tasks wait that would fit them, and cancel those that
are no longer needed. Each node of an allocation runs an executor, which offers
the cores, memory and GPUs that Slurm granted and leaves when it is idle. The
nodes must see this binary and the secret's file at the same paths.

With --srun, fill the nodes of the allocation that this command runs in.`,
		Example: `  muster launch slurm --max-workers 20 --walltime 4h -- -p batch -c 16 --mem 64G
  muster launch slurm --name gpu -- -p gpu --gpus 4 -c 32
  salloc -N 8 --exclusive muster launch slurm --srun`,
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if args, cfg.Options = splitAtDash(cmd, args); len(args) > 0 {
				return fmt.Errorf("`muster launch slurm` did not expect %q; options for sbatch go after --", args[0])
			}
			if srun && !cmd.Flags().Changed("idle-timeout") {
				cfg.IdleTimeout = 0
			}
			return checkSlurmConfig(&cfg, srun)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&cfg.MaxWorkers, "max-workers", 10, "have at most `N` allocations queued or running")
	flags.Var((*shell.Duration)(&cfg.Walltime), "walltime", "the time limit of each, such as 4h (default: the partition's)")
	flags.Var((*shell.Duration)(&cfg.IdleTimeout), "idle-timeout", "give an allocation back after so long without a task")
	flags.Var((*shell.Amounts)(&cfg.Resources), "resource", "something else that each executor offers; repeatable")
	flags.StringVar(&cfg.Name, "name", "", "a `NAME` that tells this launcher from others of the same driver")
	flags.StringVar(&cfg.LogDir, "log-dir", "", "`DIR` for the allocations' logs (default ~/.cache/muster/slurm)")
	flags.Var((*shell.Duration)(&cfg.Poll), "poll", "how often to run squeue while there are allocations")
	flags.BoolVar(&srun, "srun", false, "fill the current allocation; options after -- go to srun")
	for _, name := range []string{"max-workers", "walltime", "name", "log-dir", "poll"} {
		exclusive(cmd, "srun", name)
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
			problem, _, _ := strings.Cut(explainFlagError(cmd, err).Error(), ";")
			return fmt.Errorf("%s; options for sbatch go after --", problem)
		}
		return explainFlagError(cmd, err)
	})
	return launching(env, cmd, new(driverPatience), func(ctx context.Context, c *client.Client, cluster launch.Cluster) error {
		if cfg.Cluster = cluster; srun {
			return slurm.Fill(ctx, cfg)
		}
		return slurm.Run(ctx, c, cfg)
	})
}

func checkSlurmConfig(cfg *slurm.Config, srun bool) error {
	switch {
	case srun:
	case cfg.MaxWorkers < 1:
		return errors.New("--max-workers must be 1 or more")
	case cfg.IdleTimeout < time.Second:
		return errors.New("--idle-timeout must be 1s or more: it is what ends an allocation that has no work")
	case cfg.Walltime != 0 && cfg.Walltime < time.Minute:
		return errors.New("--walltime must be 1m or more; a bare number is seconds, so write 30m or 4h")
	case strings.ContainsAny(cfg.Name, "/,|% \t\n\\"):
		return errors.New("--name takes letters, digits and hyphens")
	case cfg.LogDir == "":
		cache, err := os.UserCacheDir()
		if err != nil {
			return fmt.Errorf("%w; give --log-dir", err)
		}
		cfg.LogDir = filepath.Join(cache, "muster", "slurm")
	}
	return nil
}
