package run

import (
	"context"
	"errors"
	"iter"
	"os"
	"strings"
	"time"

	"github.com/muster/muster/actors/client"
)

func (p *plan) openLocal(cfg client.Config) (*client.Client, error) {
	if p.afterFlag() != "" {
		return nil, p.errNeedsDriver()
	}
	cfg.HTTP = p.machine.http
	cfg.Machine, p.job.MaxRunning = p.localMachine()
	c, err := client.Local(cfg)
	if err == nil && c.Link() != "" {
		p.say("web page: %s", c.Link())
	}
	return c, err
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
		if p.graph != nil {
			job, err = c.SubmitSteps(ctx, p.command, p.graph.Steps(), p.job)
		} else {
			job, err = c.Submit(ctx, p.command, tasks, p.job)
		}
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
