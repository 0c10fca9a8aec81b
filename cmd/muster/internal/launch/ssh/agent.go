package ssh

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/rs/zerolog"
	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/actors/node"
)

const (
	// agentReady is the last line of text from a host. The tunnel follows it.
	agentReady = "muster-agent-ready"
	// directPatience is how long joining without the tunnel may take: a firewall may drop it silently.
	directPatience = 3 * time.Second
	anyLoopback    = "127.0.0.1:0"
)

// CheckOptions reports what is wrong with the options that a launcher is to give its executors.
func CheckOptions(options []string) error { return applyOptions(new(executor.Config), options) }

func applyOptions(cfg *executor.Config, options []string) error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	cfg.AddFlags(flags)
	if err := flags.Parse(options); err != nil {
		return fmt.Errorf("the executors' options: %w; see `muster executor --help`", err)
	} else if flags.NArg() > 0 {
		return fmt.Errorf("%q is not an option of `muster executor`; name the hosts before --", flags.Arg(0))
	}
	for _, name := range []string{"driver", "secret-file", "listen", "advertise", "host", "supervised"} {
		if flags.Changed(name) {
			return fmt.Errorf("the launcher sets the executors' --%s itself; leave it out after --", name)
		}
	}
	return nil
}

// RunAgent is a launcher's other end: it runs an executor for as long as standard input is open.
// It returns nil only if the executor was meant to leave, and is not to be started again.
func RunAgent(ctx context.Context, log zerolog.Logger) error {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // the tasks must be stopped after ssh has gone
	signalled := make(chan os.Signal, 1)
	signal.Notify(signalled, syscall.SIGTERM, syscall.SIGINT)
	fmt.Println(agentReady)
	tunnel, err := openTunnel(yamux.Server, os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	defer tunnel.Close()
	control, err := tunnel.Accept()
	if err != nil {
		return fmt.Errorf("this command is for `muster launch ssh` to start: %w", err)
	}
	a := &agent{tunnel: tunnel, reports: json.NewEncoder(control)}
	from, _, _ := strings.Cut(os.Getenv("SSH_CONNECTION"), " ")
	if err := a.reports.Encode(arrival{Cores: executor.Machine{}.Detect().CPUs, From: from}); err != nil {
		return err
	}
	if err := json.NewDecoder(control).Decode(&a.orders); err != nil {
		return fmt.Errorf("the launcher sent no orders: %w", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go keepCopy(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, control) // however it ends, the launcher is done
		stop()
	}()
	if err = a.run(ctx, log, signalled); err == nil && len(signalled) > 0 {
		return fmt.Errorf("the executor was ended by a signal (%v)", <-signalled)
	}
	return err
}

type agent struct {
	tunnel  *yamux.Session
	reports *json.Encoder
	orders  orders
}

func (a *agent) run(ctx context.Context, log zerolog.Logger, signalled <-chan os.Signal) (err error) {
	cfg := executor.Config{Log: log}
	if err := applyOptions(&cfg, a.orders.Options); err != nil {
		return err
	}
	if cfg.Secret, err = node.ParseSecret(a.orders.Secret); err != nil {
		return err
	}
	if cfg.Host = a.orders.Host; a.orders.CPUs > 0 {
		cfg.CPUs = a.orders.CPUs
	}
	if a.orders.Direct != "" {
		if ran, err := a.runDirect(ctx, cfg); ran || ctx.Err() != nil || len(signalled) > 0 {
			return err
		}
	}
	return a.runTunnelled(ctx, cfg)
}

// runDirect reports false if the executor cannot dial the driver.
func (a *agent) runDirect(ctx context.Context, cfg executor.Config) (ran bool, err error) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	deadline := time.AfterFunc(directPatience, giveUp)
	defer deadline.Stop()
	drivers, err := node.NewDrivers(a.orders.Direct, cfg.Secret)
	if err != nil {
		return true, err
	}
	probe, err := drivers.Dial(ctx)
	if err != nil {
		return false, nil //nolint:nilerr // the tunnel is there for this
	}
	_ = probe.Close()
	inTime := make(chan struct{}, 1)
	cfg.Driver, cfg.OnJoin = a.orders.Direct, func(id string) {
		if deadline.Stop() {
			inTime <- struct{}{}
			go a.report(joined{ID: id, Direct: true})
		}
	}
	if err = executor.Run(ctx, cfg); len(inTime) == 0 {
		return false, nil
	}
	return true, err
}

func (a *agent) runTunnelled(ctx context.Context, cfg executor.Config) error {
	toDriver, err := net.Listen("tcp", anyLoopback)
	if err != nil {
		return err
	}
	defer toDriver.Close()
	// The executor binds its port itself. Should another process take it first, the launcher tries again.
	own, err := net.Listen("tcp", anyLoopback)
	if err != nil {
		return err
	}
	cfg.Driver, cfg.Listen, cfg.Advertise = toDriver.Addr().String(), own.Addr().String(), a.orders.Advertise
	cfg.OnJoin = func(id string) { go a.report(joined{ID: id}) }
	relay := newRelay(1)
	go relay.serve(toDriver, a.tunnel.Open)
	go relay.serve(a.tunnel, dialer(cfg.Listen))
	_ = own.Close()
	return executor.Run(ctx, cfg)
}

func (a *agent) report(j joined) { _ = a.reports.Encode(j) } // a launcher that is gone is noticed elsewhere
