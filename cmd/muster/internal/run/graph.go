package run

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/graphfile"
	"github.com/muster/muster/cmd/muster/internal/input"
)

// notForGraphs says why each of these options cannot go with --graph.
func notForGraphs() map[string]string {
	reasons := map[string]string{}
	refuse := func(reason string, names ...string) {
		for _, name := range names {
			reasons[name] = reason
		}
	}
	refuse("the file has all the tasks", append(inputFlags(), "once")...)
	refuse("its commands have no placeholders", "replace", "xargs-replace", "plus", "quote")
	refuse("redirect the output in the commands", "stdout", "stderr")
	refuse("give each task its inputs and outputs in the file", "input", "output")
	refuse("its tasks share one folder", "basefile", "transferfile", "return", "transfer", "trc")
	refuse("a task starts only after those that it depends on", "gang")
	refuse("a second run skips the tasks that are up to date anyway", "resume", "resume-failed")
	delete(reasons, "graph")
	return reasons
}

// refuseForGraph runs before the options are checked against each other, whose advice would mislead.
func (o *options) refuseForGraph(args []string) error {
	reasons := notForGraphs()
	for _, f := range o.typed {
		if reason := reasons[f.name]; reason != "" {
			return fmt.Errorf("--%s cannot apply to --graph: %s", f.name, reason)
		}
	}
	v := &o.job.Varying
	switch {
	case o.graphFile == "":
		return errors.New("--graph needs the name of a file, or - for standard input")
	case len(args) > 0:
		return fmt.Errorf("--graph takes its commands and inputs from the file, so %q cannot apply; leave it out", args[0])
	case strings.Contains(o.command.Workdir+v.CPUs+v.Memory+v.GPUs+v.Timeout+v.Estimate, "{"):
		return errors.New("the tasks of --graph have no values for a placeholder in --workdir, --cpus, --mem, --gpus, --timeout or --estimate")
	}
	return nil
}

// openGraph reads and checks the whole file.
func (p *plan) openGraph() error {
	name := p.graphFile
	if name == "-" {
		if name = "standard input"; term.IsTerminal(int(os.Stdin.Fd())) {
			p.say("reading the graph from the terminal until Ctrl-D")
		}
	}
	folder, err := filepath.Abs(p.command.Workdir)
	if err != nil {
		return fmt.Errorf("the current folder: %w", err)
	}
	var source io.Reader = os.Stdin // itself, so that a file behind it can be measured
	if p.graphFile != "-" {
		file, err := os.Open(p.graphFile)
		if err != nil {
			return fmt.Errorf("--graph: %w", err)
		}
		defer file.Close()
		source = file
	}
	p.graph, err = graphfile.Read(source, graphfile.Options{Folder: folder, Job: &p.job, Set: memberSetter(), IsFlag: isFlag})
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return fmt.Errorf("--graph: %w", err)
	} else if err != nil {
		return fmt.Errorf("%s, %w", name, err)
	}
	if p.graph.Len() == 0 {
		p.say("%s has no tasks", name)
	}
	p.sources = []input.Source{{File: p.graphFile}}
	p.tasks = &taskSource{size: p.graph.Len(), close: func() {}}
	return nil
}

// memberSetter reads a member of a graph with the flag of its name, so that the two cannot differ.
func memberSetter() func(*client.JobOptions, string, string) error {
	scratch := new(options)
	all := scratch.flags()
	flags := slices.Concat(all[controlSection], all[schedulingSection])
	return func(o *client.JobOptions, name, text string) error {
		scratch.job = *o
		err := flags[slices.IndexFunc(flags, func(f flag) bool { return f.name() == name })].value.set(text)
		*o = scratch.job
		return err
	}
}

func isFlag(name string) bool {
	for _, flags := range new(options).flags() {
		if slices.ContainsFunc(flags, func(f flag) bool { return f.name() == name }) {
			return true
		}
	}
	return false
}

// graphAdvice says how to go on after tasks of a graph have failed. job is 0 unless a driver keeps the job.
func (p *plan) graphAdvice(job uint64, options []string) string {
	if job != 0 {
		return "To repeat what failed and run what it held back, run: " + p.retryLine(job, options...)
	}
	return "A second run skips the tasks that list their outputs and are up to date."
}
