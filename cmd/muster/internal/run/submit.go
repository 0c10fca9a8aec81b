package run

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/muster/muster/actors/client"
)

// attachedOnly says, for each flag that needs a waiting client, what a detached job has instead.
var attachedOnly = map[string]string{
	"joblog":        "the driver keeps the log: see `muster status JOB`",
	"resume":        "the driver never repeats a finished task",
	"resume-failed": "use `muster retry JOB`",
	"sshlogin":      "add hosts to the driver with `muster launch ssh`",
	"sshloginfile":  "add hosts to the driver with `muster launch ssh`",
}

// displayOnly are the flags that shape what `muster run` prints.
var displayOnly = []string{"tag", "tagstring", "line-buffer", "ungroup", "json", "print-command", "verbose", "bar"}

// submit leaves a job with a driver. A job whose input does not arrive whole is cancelled.
func (p *plan) submit(ctx context.Context) error {
	for _, f := range p.typed {
		if instead, ok := attachedOnly[f.name]; ok {
			return fmt.Errorf("submit does not wait for results, so --%s cannot apply; %s", f.name, instead)
		}
		if slices.Contains(displayOnly, f.name) {
			p.say("submit prints only the job's id, so --%s has no effect; see `muster logs --help`", f.name)
		}
	}
	c, err := p.openCluster(ctx, p.env.ClientConfig())
	if err != nil {
		return err
	}
	defer c.Close()

	signals, release := watchSignals()
	defer release()
	job, err := p.start(ctx, c, p.tasks.all(), signals)
	if err != nil {
		return err
	}
	accepted := make(chan error, 1)
	go func() { accepted <- job.Accepted(ctx) }()
	select {
	case err = <-accepted:
	case signal := <-signals:
		err = exitFor(signal)
	}
	if err != nil {
		if cancelErr := cancel(ctx, job, client.CancelOptions{}); cancelErr == nil {
			p.say("job %d is cancelled, since its input did not arrive whole", job.ID())
		}
		return err
	}
	// In a scratch folder, output files are returned like any others.
	if c := &p.command; len(c.Returns) > 0 || len(c.BaseFiles)+len(c.TransferFiles) > 0 && c.Stdout+c.Stderr != "" {
		p.say("the driver keeps the files that tasks return; `muster fetch %d` saves them", job.ID())
	}
	if _, err := fmt.Fprintln(os.Stdout, job.ID()); err != nil {
		return fmt.Errorf("job %d is accepted, but its id could not be printed: %w", job.ID(), err)
	}
	return nil
}
