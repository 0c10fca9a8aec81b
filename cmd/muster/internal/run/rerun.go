package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/syntax"

	"github.com/muster/muster/cmd/muster/internal/input"
)

// Past these, the failed tasks' values are too much to put on a command line for someone to paste.
const (
	maxRerunTasks = 20
	maxRerunBytes = 600
)

// resumeLine is the command as it was typed, with a flag that resumes it.
func (p *plan) resumeLine(resume string) string {
	words := p.flagWords(func(f typedFlag) bool { return !strings.HasPrefix(f.name, "resume") })
	line := shellLine(slices.Concat(words, []string{resume}, p.args))
	switch {
	case len(line) > maxRerunBytes:
		return "run the same command with " + resume
	case len(p.sources) == 0 || slices.ContainsFunc(p.sources, func(s input.Source) bool { return s.File == "-" }):
		return "give the same input to: " + line
	default:
		return "run: " + line
	}
}

// rerunAdvice says how to run the failed tasks again. job is 0 for a local run.
func (p *plan) rerunAdvice(failed [][]string, job uint64) string {
	const lead = "To repeat what failed, "
	if p.resumable() {
		return lead + p.resumeLine("--resume-failed")
	}
	if line := p.lineFor(failed); line != "" {
		return lead + "run: " + line
	}
	if job != 0 {
		return lead + "run: " + shellLine(slices.Concat([]string{"muster", "retry", fmt.Sprint(job)}, p.inherited))
	}
	return "To repeat only what fails, run with --joblog FILE --resume-failed from the start."
}

// lineFor is a command that runs just these tasks, or empty if there is none to paste.
func (p *plan) lineFor(tasks [][]string) string {
	numbered := slices.ContainsFunc(p.typed, func(f typedFlag) bool { return strings.Contains(strings.Join(f.words, ""), "{#}") }) ||
		strings.Contains(strings.Join(p.command.Words, ""), "{#}")
	if len(tasks) == 0 || len(tasks) > maxRerunTasks || len(tasks[0]) == 0 || numbered || p.job.Gang {
		return ""
	}
	words := p.flagWords(func(f typedFlag) bool {
		return f.section != inputSection && !slices.Contains([]string{"max-lines", "xargs-lines", "xargs-eof", "arg-sep", "arg-file-sep"}, f.name)
	})
	columns := p.command.Columns
	if p.command.Repeat {
		words = append(words, "-N1")
	}
	if len(columns) > 0 {
		words = append(words, "--header", ":")
		tasks = slices.Concat([][]string{columns}, tasks)
	}
	words = append(words, p.command.Words...)
	for column := range tasks[0] {
		if words = append(words, ":::"); column > 0 {
			words[len(words)-1] = ":::+"
		}
		for _, args := range tasks {
			if len(args) != len(tasks[0]) || strings.HasPrefix(args[column], ":::") {
				return ""
			}
			words = append(words, args[column])
		}
	}
	if line := shellLine(words); len(line) <= maxRerunBytes {
		return line
	}
	return ""
}

func (p *plan) flagWords(keep func(typedFlag) bool) []string {
	words := slices.Concat([]string{"muster", "run"}, p.inherited)
	for _, f := range p.typed {
		if keep(f) {
			words = append(words, f.words...)
		}
	}
	return words
}

// inheritedWords writes out the flags that were set and that other commands share, such as --driver.
func inheritedWords(set *pflag.FlagSet) (words []string) {
	set.Visit(func(f *pflag.Flag) {
		if _, own := f.Value.(flagValue); !own && f.NoOptDefVal == "" {
			words = append(words, "--"+f.Name, f.Value.String())
		}
	})
	return words
}

func shellLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i], _ = syntax.Quote(word, syntax.LangBash) // only NUL cannot be quoted, and no argument has one
	}
	return strings.Join(quoted, " ")
}
