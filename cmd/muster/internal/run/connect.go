package run

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"os"
	"strings"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
)

func (p *plan) openLocal(cfg client.Config) (*client.Client, error) {
	if p.job.After != "" {
		return nil, errors.New("--after waits for another job of a driver; name one with --driver, or use `muster submit`")
	}
	cfg.Machine, cfg.HTTP = p.localMachine(), p.machine.http
	c, err := client.Local(cfg)
	if err == nil && c.Link() != "" {
		p.say("web page: %s", c.Link())
	}
	return c, err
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
	if p.wasTyped("have", "gpu-ids") {
		return nil, errors.New("--have and --gpu-ids describe this machine in a local run; on a cluster, give --resource and --gpu-ids to `muster executor`")
	}
	if p.machine.http.Listen != "" && p.wasTyped("http") {
		return nil, errors.New("--http serves the page of a local run; on a cluster, open the link that `muster driver` printed")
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

// start submits the job. A signal that comes meanwhile is left for the caller if the job soon
// exists and can be cancelled; otherwise it ends the wait.
func (p *plan) start(ctx context.Context, c *client.Client, tasks iter.Seq2[client.Task, error], signals chan os.Signal) (*client.Job, error) {
	var job *client.Job
	submitted := make(chan error, 1)
	go func() {
		var err error
		job, err = c.Submit(ctx, p.command, tasks, p.job)
		submitted <- err
	}()
	var err error
	select {
	case err = <-submitted:
	case signal := <-signals:
		select {
		case err = <-submitted:
			go func() { signals <- signal }()
		case <-time.After(killWait):
			return nil, exitFor(signal)
		}
	}
	if err != nil {
		return nil, p.tasks.blameHeaders(err)
	}
	return job, nil
}
