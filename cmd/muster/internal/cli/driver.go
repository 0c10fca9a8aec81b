package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/muster/muster/actors/driver"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/cmd/muster/internal/poolfile"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func newDriverCommand(env *shell.Env) *cobra.Command {
	var cfg driver.Config
	var poolFile string
	var standby bool
	cmd := &cobra.Command{
		Use:   "driver",
		Short: "Run a cluster's driver, which keeps jobs and hands out tasks",
		Long: `Run a cluster's driver, which keeps the jobs and hands their tasks to executors.
It prints the command that joins an executor, and the link to its web page.

Jobs are kept in the state folder. If the driver stops, running tasks go on, and
a driver that you start on the same folder carries on from there. The signal HUP
makes it read the pool file again.

With --standby it waits while another driver uses the state folder, and takes
over when that one's process ends. Executors and commands follow by themselves.`,
		Example: `  muster driver                    # for this machine only
  muster driver --listen :7077 --state /var/lib/muster --pool-file fairscheduler.xml
  muster driver --standby --listen :7077 --state /shared/muster    # on each of two hosts`,
		Args: argument("", 0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg.Log = env.Log()
			return runDriver(cmd.Context(), env, cfg, poolFile, standby)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	duration := func(to *time.Duration, preset time.Duration, name, usage string) {
		*to = preset
		flags.Var((*shell.Duration)(to), name, usage)
	}
	size := func(to *uint64, preset uint64, name, usage string) {
		*to = preset
		flags.Var((*shell.Size)(to), name, usage)
	}
	flags.StringVar(&cfg.Listen, "listen", "", "`HOST:PORT` to listen on; :7077 lets other machines connect (default 127.0.0.1:7077, or a free port if that is taken)")
	flags.StringVar(&cfg.Advertise, "advertise", "", "`HOST[:PORT]` at which executors and clients find this driver (default: from --listen)")
	flags.BoolVar(&standby, "standby", false, "wait while another driver has the state folder, and then take over")
	flags.StringVar(&cfg.StateDir, "state", "", "`DIR` for jobs and their output (default ~/.local/state/muster)")
	flags.StringVar(&cfg.SecretFile, "secret-file", os.Getenv("MUSTER_SECRET_FILE"), "`FILE` with the cluster's secret, created if missing (default DIR/secret)")
	flags.StringVar(&poolFile, "pool-file", "", "`FILE` that gives groups of jobs their shares, in the format of Spark's fairscheduler.xml")
	flags.StringVar(&cfg.HTTP.Listen, "http", "", "`HOST:PORT` of the web page and metrics, or off (default 127.0.0.1:7080, or a free port if that is taken)")
	flags.StringVar(&cfg.HTTP.CertFile, "http-cert", "", "`FILE` with a certificate, to serve the page over HTTPS")
	flags.StringVar(&cfg.HTTP.KeyFile, "http-key", "", "`FILE` with the certificate's key")
	flags.BoolVar(&cfg.HTTP.Insecure, "http-insecure", false, "serve the page to other machines without HTTPS")
	flags.StringSliceVar(&cfg.HTTP.Names, "http-name", nil, "another host `NAME` under which browsers reach the page")
	duration(&cfg.ExecutorTimeout, driver.DefaultExecutorTimeout, "executor-timeout", "if an executor is silent for this long, run its tasks elsewhere")
	duration(&cfg.AbandonAfter, driver.DefaultAbandonAfter, "abandon-after", "if a submit breaks off before all its input is sent, fail the job after this long")
	duration(&cfg.Retention, driver.DefaultRetention, "retention", "remove a job this long after its end")
	size(&cfg.MaxTaskSize, driver.DefaultMaxTaskSize, "max-task-size", "fail a task whose arguments take more than this")
	size(&cfg.MaxTaskOutput, driver.DefaultMaxTaskOutput, "max-task-output", "fail a task that prints more than this")
	size(&cfg.MaxJobOutput, driver.DefaultMaxJobOutput, "max-job-output", "fail the tasks whose output takes a job past this")
	size(&cfg.MaxStateSize, driver.DefaultMaxStateSize, "max-state-size", "start no tasks while the state folder is this large")
	return cmd
}

func runDriver(ctx context.Context, env *shell.Env, cfg driver.Config, poolFile string, standby bool) (err error) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	if poolFile != "" {
		if cfg.Pools, err = poolfile.Read(poolFile); err != nil {
			return err
		}
	}
	var d *driver.Driver
	if standby {
		d, err = standBy(ctx, env, cfg)
	} else {
		d, err = driver.Start(cfg)
	}
	if errors.Is(err, errStoodDown) {
		return nil
	} else if err != nil {
		return err
	}
	if standby {
		reloadPools(ctx, env, d, poolFile) // the file may have changed during the wait
	}
	secret, _ := filepath.Abs(d.SecretFile()) // the file was just read by this path
	if quoted, err := syntax.Quote(secret, syntax.LangBash); err == nil {
		secret = quoted
	}
	env.Say("driver listening on %s; join an executor with:\n  muster executor --driver %s --secret-file %s", d.Address(), d.JoinAddress(), secret)
	if link := d.Link(); link != "" {
		env.Say("web page: %s", link)
	}
	go func() {
		<-d.Lost()
		signals <- syscall.SIGTERM // Close then says why
	}()
	for <-signals == syscall.SIGHUP {
		if reloadPools(ctx, env, d, poolFile) {
			env.Say("reloaded the pools of %s", poolFile)
		}
	}
	signal.Reset() // a second signal need not wait for a stuck disk
	return d.Close()
}

var errStoodDown = errors.New("a signal has ended the wait")

func standBy(ctx context.Context, env *shell.Env, cfg driver.Config) (*driver.Driver, error) {
	ctx, release := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer release()
	d, err := driver.StandBy(ctx, cfg, func(address string) {
		env.Say("standing by: another driver has the state folder, and this one will take over at %s", address)
	})
	if err != nil && ctx.Err() != nil {
		return nil, errStoodDown
	}
	return d, err
}

func reloadPools(ctx context.Context, env *shell.Env, d *driver.Driver, poolFile string) (reloaded bool) {
	if poolFile == "" {
		return false
	}
	pools, err := poolfile.Read(poolFile)
	if err == nil {
		err = d.SetPools(ctx, pools)
	}
	if log := env.Log(); err != nil {
		log.Error().Msgf("%v; the old pools stay in force", err)
	}
	return err == nil
}

func newExecutorCommand(env *shell.Env) *cobra.Command {
	var cfg executor.Config
	cmd := &cobra.Command{
		Use:   "executor",
		Short: "Offer this machine to a driver and run its tasks",
		Long: `Offer this machine's cores, memory and GPUs to a driver, and run the tasks that
it sends. The executor keeps trying until the driver is up, and its tasks go on
while the driver is away.

On the signal TERM, it lets its running tasks finish and then exits. On Ctrl-C
or a second TERM it stops them, and they run again elsewhere.`,
		Example: `  muster executor                  # join the driver on this machine
  muster executor --driver head:7077 --secret-file secret --cpus 16 --gpus 2`,
		Args: argument("", 0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg.Log = env.Log()
			return executor.Run(cmd.Context(), cfg)
		},
	}
	cmd.Flags().SortFlags = false
	cfg.AddFlags(cmd.Flags())
	exclusive(cmd, "gpus", "gpu-ids")
	return cmd
}
