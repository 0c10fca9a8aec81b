package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/graphfile"
	"github.com/muster/muster/cmd/muster/internal/input"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// plan is a command line that has been checked, with its input open.
type plan struct {
	*options
	env      *shell.Env
	args     []string // all that followed the options
	sources  []input.Source
	tasks    *taskSource
	graph    *graphfile.Graph // nil without --graph
	template *client.Template
	needsOf  func(client.Task) (client.TaskLimits, error)
	typing   bool // the input comes from the keyboard
}

// newPlan reads no more of the input than its headers need.
func newPlan(ctx context.Context, env *shell.Env, o *options, args []string, stdin io.Reader) (*plan, error) {
	words, sources, err := o.input.splitSources(args)
	if o.wasTyped("graph") {
		err = o.refuseForGraph(args)
	} else if err == nil && o.job.AfterEach != "" {
		err = o.refuseForAfterEach()
	}
	if err != nil {
		return nil, err
	}
	if err := o.settle(words); err != nil {
		return nil, err
	}
	p := &plan{options: o, env: env, args: args, sources: sources}
	var unset []string
	if o.command.Env, unset, err = resolveEnv(o.envRequests); err != nil {
		return nil, err
	}
	for _, name := range unset {
		p.say("--env %s: no such variable or function is exported here", name)
	}
	if err := p.openInput(ctx, stdin); err != nil {
		return nil, err
	}
	p.tasks.onEmpty = p.warnOfNoTasks
	return p, p.parseCommand()
}

func (p *plan) openInput(ctx context.Context, stdin io.Reader) (err error) {
	switch {
	case p.graphFile != "":
		return p.openGraph()
	case p.job.AfterEach != "":
		p.tasks, err = p.openEarlier(ctx)
		return err
	case p.once:
		p.tasks, err = p.openOnce(p.sources)
		return err
	}
	if len(p.sources) == 0 && term.IsTerminal(int(os.Stdin.Fd())) {
		p.typing = true
		p.say("reading values from the terminal until Ctrl-D; see --help")
	}
	if p.command.Pipe {
		p.tasks, err = p.openBlocks(p.sources, stdin)
	} else {
		p.tasks, err = p.openValues(p.sources, stdin, func(note string) { p.say("%s", note) })
	}
	return err
}

// parseCommand needs the names of the input's columns. If it fails, it closes the input.
func (p *plan) parseCommand() (err error) {
	if p.template, err = p.command.Parse(); err == nil {
		err = p.relocateFiles()
	}
	if err == nil {
		p.needsOf, err = p.template.Needs(p.job)
	}
	if err != nil {
		p.tasks.close()
		return p.tasks.blameHeaders(err)
	}
	return nil
}

func (p *plan) say(format string, args ...any) {
	p.env.Say("muster: %s", shell.Printable(fmt.Sprintf(format, args...)))
}

// line is what a task runs, as far as that can be told.
func (p *plan) line(args []string, number uint64, slot int) string {
	line, err := p.template.Line(args, number, slot)
	if err != nil {
		return strings.Join(p.command.Words, " ")
	}
	return line
}

// splitSources parts the words after the options into the command and the sources of its values.
func (in *inputOptions) splitSources(args []string) (words []string, sources []input.Source, err error) {
	for _, file := range in.files {
		if len(file) > 1 && file[0] == '+' && len(sources) > 0 {
			sources = append(sources, input.Source{File: file[1:], Linked: true})
		} else {
			sources = append(sources, input.Source{File: file})
		}
	}
	valueMark, fileMark := cmp.Or(in.argSep, ":::"), cmp.Or(in.argFileSep, "::::")
	isMark := func(arg string) bool {
		return arg == valueMark || arg == valueMark+"+" || arg == fileMark || arg == fileMark+"+"
	}
	untilMark := func() (taken []string) {
		end := slices.IndexFunc(args, isMark)
		if end < 0 {
			end = len(args)
		}
		taken, args = args[:end], args[end:]
		return taken
	}
	emptyName := slices.Contains(in.files, "")
	for words = untilMark(); len(args) > 0; {
		mark := args[0]
		args = args[1:]
		items, linked := untilMark(), mark != valueMark && mark != fileMark
		if mark == valueMark || mark == valueMark+"+" {
			sources = append(sources, input.Source{Values: items, Linked: linked})
			continue
		}
		emptyName = emptyName || len(items) == 0 || slices.Contains(items, "")
		for _, file := range items {
			sources = append(sources, input.Source{File: file, Linked: linked})
		}
	}
	if emptyName {
		return nil, nil, fmt.Errorf("-a and %s need the name of a file, or - for standard input", fileMark)
	}
	return words, sources, nil
}

// settle checks the options against each other and completes the command and the job.
func (o *options) settle(words []string) error {
	if err := o.conflict(); err != nil {
		return err
	}
	c := &o.command
	c.Words = words
	c.Repeat = o.input.maxReplace.set
	if o.transfer || len(o.trc) > 0 {
		c.TransferFiles = append(c.TransferFiles, cmp.Or(c.Replace, "{}"))
		c.Returns = append(c.Returns, o.trc...)
	}
	// In GNU parallel these two only say where sent files go, which here is always a scratch folder.
	if sends := len(c.BaseFiles)+len(c.TransferFiles)+len(c.Returns) > 0; c.Workdir == "." || sends && c.Workdir == "..." {
		c.Workdir = ""
	} else if c.Workdir == "..." {
		return errors.New("muster has no --workdir ... (a form of GNU parallel); tasks get a scratch folder with --basefile, --transferfile or --return")
	}
	if o.require != "" {
		c.Prefer, o.job.RequireHosts = o.require, true
	}
	return nil
}

func (o *options) conflict() error {
	in, live, pipe := &o.input, o.output.grouping != byTask, o.command.Pipe
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{(o.resume || o.resumeFailed) && !o.resumable(), "--resume and --resume-failed need --joblog FILE, which says what has run"},
		{(o.resume || o.resumeFailed) && o.command.Rerun, "--rerun runs every task, but --resume and --resume-failed skip those in the job log; leave one out"},
		{live && o.job.Speculate, "--line-buffer and -u would print both copies of a task, so they rule out --speculate; leave one out"},
		{live && o.output.json, "--json prints each task whole, so it rules out --line-buffer and -u; leave one out"},
		{o.job.Gang && o.job.Varying != client.VaryingNeeds{}, "the tasks of a --gang all need the same, so a list or a placeholder in their needs cannot apply"},
		{o.require != "" && o.command.Prefer != "", "--require is a hard --prefer; give only one of them"},
		{pipe && (in.csv || in.colsep != ""), "--pipe hands tasks their input uncut, so --csv and --colsep cannot apply; leave them out"},
		{pipe && in.shuffle, "--pipe reads blocks in order, so --shuf cannot apply; run the input through shuf first"},
		{pipe && in.perTask().set && in.perTask().n == 0, "with --pipe, -N is the number of records in a block; give 1 or more"},
		{!pipe && !o.once && o.wasTyped("block", "recstart", "recend"), "--block, --recstart and --recend cut up standard input; add --pipe"},
	} {
		if rule.broken {
			return errors.New(rule.message)
		}
	}
	return nil
}

// perTask is the number of values, or with --pipe of records, that a task gets.
func (in *inputOptions) perTask() count { return cmp.Or(in.maxReplace, in.maxArgs) }

// succeedsWith lists the exit codes that mean success.
func succeedsWith(c *client.Command) []int {
	if len(c.OKExits) == 0 {
		return []int{0}
	}
	return c.OKExits
}
