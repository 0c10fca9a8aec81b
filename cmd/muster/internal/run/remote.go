package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/driver"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
	"github.com/muster/muster/cmd/muster/internal/launch/ssh"
)

// stragglerWait is how long the first host waits for the others, so that a short job still spreads.
const stragglerWait = 2 * time.Second

// remote is -S and its kin: a cluster of its own for one run, with its driver in this process.
type remote struct {
	lists, files []string
	command      string

	stateDir string
	driver   *driver.Driver
	fleet    *ssh.Fleet
}

func (r *remote) wanted() bool { return len(r.lists)+len(r.files) > 0 }

// open returns a client once a host has joined. Call close even if it fails.
func (r *remote) open(ctx context.Context, p *plan, cfg client.Config, say func(string, ...any)) (*client.Client, error) {
	logins, err := r.logins(p)
	if err != nil {
		return nil, err
	}
	signals, release := watchSignals()
	defer release()
	if r.stateDir, err = os.MkdirTemp("", "muster-run-"); err != nil {
		return nil, err
	}
	page := p.machine.http
	page.Listen, p.machine.http = cmp.Or(page.Listen, driver.HTTPOff), driver.HTTP{}
	if r.driver, err = driver.Start(driver.Config{Listen: "127.0.0.1:0", StateDir: r.stateDir, HTTP: page, Log: cfg.Log}); err != nil {
		return nil, err
	} else if link := r.driver.Link(); link != "" {
		say("web page: %s", link)
	}
	cfg.Driver, cfg.SecretFile = r.driver.Address(), r.driver.SecretFile()
	cluster, err := launch.Find(cfg.Driver, cfg.SecretFile)
	if err != nil {
		return nil, err
	}
	hosts := ssh.Config{Cluster: cluster, Logins: logins, Command: r.command, CPUs: coresPerHost(p), Say: say}
	p.machine.jobs = jobs{} // as in GNU parallel, it is spent on each host and does not bound the sum
	if r.fleet, err = ssh.Start(ctx, hosts); err != nil {
		return nil, err
	}
	var complete bool
	ready := make(chan error, 1)
	go func() {
		var err error
		complete, err = r.fleet.Ready(ctx, stragglerWait)
		ready <- err
	}()
	select {
	case signal := <-signals:
		return nil, exitFor(signal)
	case err := <-ready:
		if err != nil {
			return nil, err
		}
	}
	c, err := p.openCluster(ctx, cfg)
	if err == nil && complete {
		if err = checkFit(ctx, c, p); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, err
}

func (r *remote) logins(p *plan) ([]ssh.Login, error) {
	switch hostsOnStdin := slices.Contains(r.lists, "-") || slices.Contains(r.files, "-"); {
	case p.env.Driver != "" && p.env.NamesDriver():
		return nil, errors.New("-S starts a driver of its own, so --driver cannot apply; to add hosts to that driver, use `muster launch ssh`")
	case p.afterFlag() != "":
		return nil, p.errNeedsDriver()
	case hostsOnStdin && p.graphFile == "-":
		return nil, errors.New("standard input cannot hold both the hosts and the graph")
	case p.wasTyped("have", "gpu-ids"):
		return nil, errors.New("--have and --gpu-ids describe this machine, not the hosts of -S; use `muster launch ssh HOST... -- --resource NAME=N` with a driver")
	case hostsOnStdin && len(p.sources) == 0:
		return nil, errors.New("standard input cannot hold both the hosts and the values; put the values after ::: instead")
	}
	return ssh.ReadLogins(r.lists, r.files, os.Stdin)
}

// coresPerHost makes each host as large as -j says. Where tasks differ in their cores, -j counts cores.
func coresPerHost(p *plan) func(cores int) int {
	j, tasks := p.machine.jobs, p.tasks.size
	perTask, same := p.coresPerTask()
	if !same {
		perTask = 1
	}
	return func(cores int) int {
		slots := j.slots(cores)
		if j.unlimited {
			slots = min(cmp.Or(tasks, maxSlots), maxSlots)
		}
		return cmp.Or(min(slots*perTask, math.MaxInt32), cores)
	}
}

// checkFit refuses a job that would wait for ever, since no other executor can join this driver.
func checkFit(ctx context.Context, c *client.Client, p *plan) error {
	executors, err := c.Executors(ctx)
	if err != nil || len(executors) == 0 {
		return err
	}
	needs := client.TaskNeeds{CPUs: int32(p.job.CPUs), Memory: p.job.Memory, GPUs: p.job.GPUs, Resources: p.job.Resources}
	var room int64
	var lack string
	for i := range executors {
		slots, why := sizing.ShapeOf(&executors[i]).Slots(&needs)
		room, lack = room+slots, fmt.Sprintf("on %s, %s", executors[i].Host, why)
	}
	if room == 0 {
		return errors.New("no host can run these tasks: " + lack)
	} else if p.job.Gang && int64(p.tasks.size) > room {
		return fmt.Errorf("--gang starts all %d tasks together, and the hosts have room for %d", p.tasks.size, room)
	}
	return nil
}

func (r *remote) close() {
	if r.fleet != nil {
		r.fleet.Close()
	}
	if r.driver != nil {
		_ = r.driver.Close() // its state is about to be removed
	}
	if r.stateDir != "" {
		_ = os.RemoveAll(r.stateDir)
	}
}
