package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// appendFlags belong to `muster submit --append` alone.
var appendFlags = []string{"append", "force"}

func (o *options) wantsAppend() bool {
	return slices.ContainsFunc(o.typed, func(f typedFlag) bool { return slices.Contains(appendFlags, f.name) })
}

// refuseForAppend lets only the options that say how to read the input pass. The job has all the others.
func (o *options) refuseForAppend(command string) error {
	switch {
	case o.appendTo == "":
		return errors.New("--append needs a job's id or name, and --force applies only with it")
	case command != "submit":
		return errors.New("--append does not wait for results; use `muster submit --append`, and then `muster logs --follow`")
	}
	for _, f := range o.typed {
		hiddenInput := slices.Contains([]string{"xargs-eof", "xargs-lines", "arg-sep", "arg-file-sep", "pipe-part"}, f.name)
		if f.section != inputSection && f.section != pipeSection && !hiddenInput || f.name == "once" || f.name == "graph" {
			return fmt.Errorf("--append adds only inputs, so --%s cannot apply; `muster update` changes a job's options", f.name)
		}
	}
	return nil
}

// appendInput is `muster submit --append`. Unlike a submission that breaks off, it never cancels its job.
func appendInput(cmd *cobra.Command, env *shell.Env, o *options, args []string) error {
	if err := o.refuseForAppend(cmd.Name()); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	c, err := env.Connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	job, err := c.Job(ctx, o.appendTo)
	if err != nil {
		return err
	}
	p := &plan{options: o, env: env, args: args}
	columns, err := p.openAppendix(ctx, job)
	if err != nil {
		return err
	}
	defer p.tasks.close()

	signals, release := watchSignals()
	defer release()
	interrupted := make(chan os.Signal, 1)
	go func() {
		interrupted <- <-signals
		stop(errors.New("an append was interrupted"))
	}()
	added, err := job.Append(ctx, p.tasks.all(), client.AppendOptions{Force: o.force, Columns: columns})
	if added.Last >= added.First {
		env.Say("added %s to job %d, from number %d on", output.Count(added.Last-added.First+1, "task"), job.ID(), added.First)
		if err != nil {
			p.say("job %d fails unless the rest follows; `muster submit --append %[1]d </dev/null` says that there is none", job.ID())
		}
	} else if err == nil {
		p.say("the input is empty, so job %d has no more tasks than before", job.ID())
	}
	if err != nil && len(interrupted) > 0 {
		return exitFor(<-interrupted)
	} else if err != nil {
		return p.tasks.blameHeaders(err)
	}
	_, err = fmt.Fprintln(os.Stdout, job.ID())
	return err
}

// openAppendix opens the input for a job's own command, and returns the input's columns.
func (p *plan) openAppendix(ctx context.Context, job *client.Job) (columns []string, err error) {
	command, err := job.Command(ctx)
	if err != nil {
		return nil, err
	}
	status, err := job.Status(ctx)
	if err != nil {
		return nil, err
	}
	if status.Graph || status.AfterEach != 0 { // the client says why, before any input is read
		_, err := job.Append(ctx, client.Args(), client.AppendOptions{Force: p.force})
		return nil, err
	}
	words, sources, err := p.input.splitSources(p.args)
	switch {
	case err != nil:
		return nil, err
	case command.NoInput:
		return nil, fmt.Errorf("job %d runs its command once and takes no input; `muster retry %[1]d --tasks 1` runs it again", job.ID())
	case len(words) > 0 && !slices.Equal(words, command.Words):
		return nil, fmt.Errorf("job %d has its command, so give only the inputs, as in `muster submit --append %[1]d ::: VALUES`", job.ID())
	case p.command.Pipe && !command.Pipe:
		return nil, fmt.Errorf("job %d takes values, not the blocks of --pipe", job.ID())
	}
	p.command, p.sources = command, sources
	if err := p.conflict(); err != nil {
		return nil, err
	}
	if err := p.openInput(ctx, os.Stdin); err != nil {
		return nil, err
	}
	columns, p.command.Columns = p.command.Columns, command.Columns
	return columns, p.parseCommand()
}
