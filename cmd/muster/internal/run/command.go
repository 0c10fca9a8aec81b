// Package run is the commands run and submit: it turns a command line like GNU parallel's into a
// job, and the job's results into output.
package run

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/defaults"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// NewRunCommand returns `muster run`.
func NewRunCommand(env *shell.Env) *cobra.Command {
	cmd := newCommand(env, (*plan).run, &cobra.Command{
		Use:   "run [options] [COMMAND] [::: VALUES | :::: FILES]...",
		Short: "Run a command for each input, here or on a cluster",
		Long: `Run a command once for each input value, several at a time. The values are the
words after :::, the lines of the files after ::::, or else the lines of
standard input. Given several lists, muster runs every combination. With no
command, each value is itself a command.

Tasks run on this machine, unless --driver or $MUSTER_DRIVER names a cluster.
Options come before the command, and are spelled as in GNU parallel.

muster fills in these placeholders. If the command has none, the value is added
at its end. An option that takes a TEMPLATE can have them too.

  {}      the value: data/a.txt       {2}     the second value or column
  {.}     without extension: data/a   {name}  a column, with --header :
  {/}     without folder: a.txt       {#}     the task's number, from 1
  {/.}    without either: a           {%}     a slot number, which tasks that
  {//}    the folder: data                    run at the same time do not share

A SIZE is written like 512M or 4G, and a DURATION like 90s, 30m or 1d12h.

The exit status is 0 if every task succeeded. Otherwise it is the number of
failed tasks (at most 101), or 255 if muster itself had an error.`,
		Example: `  find . -name '*.log' | muster run gzip
  muster run -k 'convert {} {.}.png' ::: *.jpg
  muster run ./train --lr {1} --seed {2} ::: 0.1 0.01 ::: 1 2 3
  muster run --csv --header : --gpus 1 ./train --lr {lr} :::: sweep.csv
  muster run --joblog log --resume-failed --retries 3 curl -fsSO :::: urls.txt
  muster run --pipe --block 10M -k gzip < big > big.gz
  muster run --graph tasks.jsonl`,
	})
	for _, name := range appendFlags {
		cmd.Flags().Lookup(name).Hidden = true
	}
	return cmd
}

// NewSubmitCommand returns `muster submit`.
func NewSubmitCommand(env *shell.Env) *cobra.Command {
	cmd := newCommand(env, (*plan).submit, &cobra.Command{
		Use:   "submit [options] [COMMAND] [::: VALUES | :::: FILES]...",
		Short: "Hand a job to a driver and print its id",
		Long: `Hand a job to a cluster's driver, print the job's id and return. The driver has
then saved the job, so you can log out. Follow it with "muster status", "muster
logs" and "muster wait".

Write the command and its input as for "muster run", whose --help explains :::
and placeholders such as {}.`,
		Example: `  muster submit --name frames ./render {} :::: frames.txt
  muster submit --after frames ./encode {} ::: 720 1080
  muster submit --after-each frames ./upload {}
  muster submit --append frames :::: more-frames.txt
  muster wait "$(muster submit --gpus 1 ./train --seed {} ::: 1 2 3)"`,
	})
	// These are still read, so that whoever types one is told what to use instead.
	inapplicable := slices.Concat(slices.Collect(maps.Keys(attachedOnly)), displayOnly, []string{"have", "gpu-ids"})
	for _, name := range append(inapplicable, "http", "ssh") {
		cmd.Flags().Lookup(name).Hidden = true
	}
	defaults.Exclude(cmd, inapplicable...)
	return cmd
}

func newCommand(env *shell.Env, start func(*plan, context.Context) error, cmd *cobra.Command) *cobra.Command {
	o := &options{detached: cmd.Name() == "submit"}
	env.AddDriverFlags(cmd.Flags())
	known := o.define(cmd.Flags())
	defaults.Exclude(cmd, appendFlags...)
	defaults.Exclude(cmd, "graph", "after-each")
	cmd.DisableFlagsInUseLine = true
	cmd.SetUsageFunc(printUsage)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if explained := known.explain(err); explained != nil {
			return explained
		} else if cmd.HasParent() {
			return cmd.Parent().FlagErrorFunc()(cmd, err)
		}
		return err
	})
	addCompletions(cmd)
	markRivals(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.typed = slices.DeleteFunc(o.typed, func(f typedFlag) bool { return !cmd.Flags().Changed(f.name) }) // drops the defaults
		if o.wantsAppend() {
			return appendInput(cmd, env, o, args)
		}
		stdin := &watchedReader{File: os.Stdin}
		p, err := newPlan(cmd.Context(), env, o, args, stdin)
		if err != nil {
			return err
		}
		defer p.tasks.close()
		switch {
		case o.dryRun && p.graph != nil:
			err = p.printGraph()
		case o.dryRun:
			err = p.printLines(stdin)
		default:
			err = start(p, cmd.Context())
		}
		if errors.Is(err, syscall.EPIPE) {
			return shell.Exit(shell.ClosedPipe)
		}
		return err
	}
	return cmd
}
