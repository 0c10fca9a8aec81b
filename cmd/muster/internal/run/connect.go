package run

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"os"
	"strings"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
)

// namesDriver reports whether the user has asked for a cluster.
func (p *plan) namesDriver() bool { return p.env.Driver != "" || os.Getenv("MUSTER_DRIVER") != "" }

func (p *plan) openLocal(cfg client.Config) (*client.Client, error) {
	if p.job.After != "" {
		return nil, errors.New("--after waits for another job of a driver; name one with --driver, or use `muster submit`")
	}
	cfg.Machine = p.localMachine()
	return client.Local(cfg)
}

// localMachine is as large as -j says, which is what bounds the tasks of a local run.
func (p *plan) localMachine() executor.Machine {
	m := executor.Machine{Resources: p.machine.have, GPUs: p.machine.gpuIDs}.Detect()
	slots := p.machine.jobs.slots(m.CPUs)
	if p.machine.jobs.unlimited {
		slots = min(cmp.Or(p.tasks.size, maxSlots), maxSlots)
	}
	if slots > 0 {
		m.CPUs = min(slots*max(1, p.job.CPUs), math.MaxInt32)
	}
	return m
}

func (p *plan) openCluster(ctx context.Context, cfg client.Config) (*client.Client, error) {
	if p.machine.have != nil || p.machine.gpuIDs != nil {
		return nil, errors.New("--have and --gpu-ids describe this machine in a local run; on a cluster, give --resource and --gpu-ids to `muster executor`")
	}
	c, err := client.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	cores := 0
	if p.machine.jobs.percent > 0 {
		executors, err := c.Executors(ctx)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		for i := range executors {
			cores += int(executors[i].CPUs)
		}
		if cores == 0 {
			return nil, errors.Join(errors.New("-j is relative to the cluster's cores, and no executor has joined; give a plain number"), c.Close())
		}
	}
	p.job.MaxRunning = p.machine.jobs.slots(cores)
	if names := unsent(p.template.Variables(), p.command.Words, p.command.Env); len(names) > 0 {
		p.say("the command uses %s, set here but not sent to the executors; add --env %s", strings.Join(names, ", "), strings.Join(names, ","))
	}
	return c, nil
}

func (p *plan) start(ctx context.Context, c *client.Client, tasks iter.Seq2[client.Task, error]) (*client.Job, error) {
	job, err := c.Submit(ctx, p.command, tasks, p.job)
	if err != nil {
		return nil, p.tasks.blameHeaders(err)
	}
	return job, nil
}
