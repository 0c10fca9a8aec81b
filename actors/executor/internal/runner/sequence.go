package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner/guardian"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/internal/template"
)

const (
	// sequenceDescriptors are held by a sequence besides a handle for each program: its folder and its three streams.
	sequenceDescriptors = 4
	// startPatience is how long a task that has begun waits for a shortage to pass. bash tries for about as long.
	startPatience = 15 * time.Second
)

// sequence runs pipelines one after the other, as bash runs `a | b && c > f`, and saves the start of bash itself.
//
// A task becomes a sequence only if all its commands look startable. If one turns out not to be, as when an earlier
// one has removed its folder for output, bash is started for that command alone. So bash explains every such error.
type sequence struct {
	setting
	pipelines []template.Pipeline // those that remain, from the one that runs
	// begun has a child for each command of the running pipeline that has been started. An echo has a stand-in.
	begun    []*child
	pipe     int // what the next command of the pipeline reads, or -1
	folder   int
	fed      *os.File // the task's end of the pipe to stdin, if it has one
	isLater  bool     // a pipeline has ended, and may have changed any file
	hasMoved bool     // dir no longer names the folder
	holders  []fork   // may hold files that the pipeline writes
	borrowed int64    // from the runner's spare descriptors
}

// startSequence reports false if the task needs the shell. Then it has started nothing.
func (p *Process) startSequence(with setting, pipelines []template.Pipeline) bool {
	commands := slices.Concat(pipelines...)
	s := &sequence{setting: with, pipelines: pipelines, pipe: -1, folder: -1, borrowed: int64(len(commands) + sequenceDescriptors)}
	p.sequence = s
	if p.runner.spare.Add(-s.borrowed) >= 0 && p.suitsSequence(commands) && p.startCommand((*Process).startDirectly) == nil {
		_ = p.advance() // Wait meets the error again
		return true
	}
	p.closeSequence()
	p.sequence = nil
	return false
}

// suitsSequence opens the task's folder, and looks for anything that a sequence would do differently from bash.
func (p *Process) suitsSequence(commands []template.Simple) bool {
	s := p.sequence
	shell, _ := s.program.shell()
	// With keepSession each program costs a shell anyway.
	if filepath.Base(shell) != "bash" || p.runner.keepSession || len(commands) > guardian.MaxGroups {
		return false
	}
	if mayBlock(p.task.Stdout) || mayBlock(p.task.Stderr) {
		return false
	}
	var err error
	if s.folder, err = openFolder(s.dir); err != nil {
		return false
	}
	return !slices.ContainsFunc(commands, func(c template.Simple) bool { return !s.canStart(c) })
}

func (s *sequence) canStart(c template.Simple) bool {
	// A process that leads its group cannot start a session, so setsid would fork and return at once.
	if slices.ContainsFunc(c.Words, func(word string) bool { return filepath.Base(word) == "setsid" }) {
		return false
	}
	if slices.ContainsFunc(c.Redirects, func(r template.Redirect) bool { return !s.canRedirect(r) }) {
		return false
	}
	if s.program.isEcho(c.Words[0]) {
		_, ok := echo(c.Words[1:])
		return ok
	}
	return s.program.directPath(c.Words[0]) != ""
}

// advance starts whatever the task can start now, and finishes the task if nothing is left to run.
// After an error it may be called again.
func (p *Process) advance() error {
	s := p.sequence
	if s == nil {
		if only := p.children[0]; only.reaped && !p.over {
			p.finish(only.status)
		}
		return nil
	}
	for !p.over {
		switch {
		case len(s.begun) < len(s.pipelines[0]) && p.interruption() == 0:
			if err := p.startCommand((*Process).startDirectlyOrInShell); err != nil {
				return err
			}
		case slices.ContainsFunc(s.begun, func(c *child) bool { return !c.reaped }):
			closeDescriptor(&s.pipe) // it is open only if the task was interrupted
			return nil
		default:
			p.endPipeline()
		}
	}
	return nil
}

// advancePatiently waits for a shortage to pass, and kills the task if it cannot go on.
func (p *Process) advancePatiently() {
	err := p.advance()
	if err == nil {
		return
	}
	began := time.Now()
	passing := func(err error) bool { return shortage.Is(err) && time.Since(began) < startPatience }
	again := func() error {
		p.reapEnded()
		return p.advance()
	}
	if err = shortagePauses.While(context.Background(), passing, again); err == nil {
		return
	}
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOMEM) {
		err = errors.New(err.Error()) // as a shortage it would repeat the earlier steps at no cost, perhaps for ever
	}
	p.kill(StartFailed, shortage.Mark(err))
	_ = p.advance() // it starts nothing now
}

func (p *Process) interruption() syscall.Signal {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.interrupted
}

// startCommand connects the next command of the pipeline to its neighbours, and has start start it.
func (p *Process) startCommand(start func(*Process, setting, template.Simple) (*child, error)) error {
	s := p.sequence
	with, n := s.setting, len(s.begun)
	if s.isLater {
		with.dir = currentName(s.folder, s.dir)
		s.hasMoved = with.dir != s.dir
	}
	if n > 0 {
		with.files[0] = s.pipe
	}
	next := -1
	if n+1 < len(s.pipelines[0]) {
		read, write, err := newPipe()
		if err != nil {
			return os.NewSyscallError("pipe", err)
		}
		defer closeDescriptor(&write)
		next, with.files[1] = read, write
	}
	c, err := start(p, with, s.pipelines[0][n])
	if err != nil {
		closeDescriptor(&next)
		return err
	}
	closeDescriptor(&s.pipe)
	s.begun, s.pipe = append(s.begun, c), next
	return nil
}

func (p *Process) startDirectly(with setting, c template.Simple) (*child, error) {
	s := p.sequence
	closeFiles, err := p.redirect(&with.files, c.Redirects)
	defer closeFiles()
	switch {
	case err != nil:
		return nil, err
	case s.program.isEcho(c.Words[0]):
		return &child{reaped: true, status: p.runEcho(c.Words[1:], with.files)}, nil
	case s.isLater:
		return p.spawnOnceFree(with, s.program.freshPath(c.Words[0]), c.Words)
	}
	return p.spawn(with, s.program.directPath(c.Words[0]), c.Words)
}

func (p *Process) startDirectlyOrInShell(with setting, command template.Simple) (*child, error) {
	c, err := p.startDirectly(with, command)
	if err == nil {
		return c, nil
	}
	shell, _ := with.program.shell() // suitsSequence has found it
	if c, err = p.spawn(with, shell, command.BashWords()); err != nil {
		return nil, fmt.Errorf("cannot go on to %s: %w", command.Words[0], explainFailure(err, shell, with.dir))
	}
	return c, nil
}

// endPipeline goes on to the next pipeline, or finishes the task with the status that bash would have.
func (p *Process) endPipeline() {
	s := p.sequence
	sig := p.interruption()
	if len(s.begun) == 1 && (sig != 0 || s.begun[0].status.Signaled()) && p.shellWouldBecome() {
		p.finish(s.begun[0].status)
		return
	}
	if sig != 0 {
		p.finish(killedBy(sig))
		return
	}
	decisive := len(s.begun) - 1
	for s.program.cmd.Pipefail() && decisive > 0 && s.begun[decisive].status == 0 {
		decisive--
	}
	status := s.begun[decisive].status
	if status.Signaled() {
		p.reportSignal(s.pipelines[0][decisive].Words[0], status)
		status = exitedWith(128 + int(status.Signal()))
	}
	if status != 0 || len(s.pipelines) == 1 {
		p.finish(status)
		return
	}
	p.drain() // what an echo prints next must come after it
	awaitForks(s.holders)
	s.pipelines, s.begun, s.holders, s.isLater = s.pipelines[1:], nil, nil, true
}

// shellWouldBecome reports whether bash would replace itself with the program that has just ended, whose signal
// would then be the task's. bash does so if it is the last, has no redirection, and only && has come before it.
func (p *Process) shellWouldBecome() bool {
	s := p.sequence
	return template.PlainWords(s.pipelines) != nil && !s.program.cmd.HasParameters(p.task.Values)
}

// reportSignal says on the task's stderr what has killed a program. Like bash, it keeps quiet about the usual two.
func (p *Process) reportSignal(name string, status syscall.WaitStatus) {
	sig := status.Signal()
	if sig == syscall.SIGINT || sig == syscall.SIGPIPE {
		return
	}
	text := strings.ToUpper(sig.String()[:1]) + sig.String()[1:]
	if status.CoreDump() {
		text += " (core dumped)"
	}
	p.drain()
	_ = p.print(p.sequence.files[2], name+": "+text+"\n") // the status says it too
}

func (p *Process) closeSequence() {
	s := p.sequence
	if s == nil {
		return
	}
	closeDescriptor(&s.pipe)
	closeDescriptor(&s.folder)
	if s.fed != nil {
		_ = s.fed.Close() // only read
	}
	p.runner.spare.Add(s.borrowed)
}
