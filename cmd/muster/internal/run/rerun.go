package run

import (
	"encoding/csv"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/muster/muster/cmd/muster/internal/input"
)

// maxRerunBytes is the longest command that someone is asked to paste.
const maxRerunBytes = 800

// resumeLine is the command as it was typed, with a flag that resumes it.
func (p *plan) resumeLine(resume string) string {
	words := p.flagWords(func(f typedFlag) bool { return !strings.HasPrefix(f.name, "resume") })
	line := shellLine(slices.Concat(words, []string{resume}, p.args))
	switch {
	case len(line) > maxRerunBytes:
		return "run the same command with " + resume
	case len(p.sources) == 0 && !p.once || slices.ContainsFunc(p.sources, func(s input.Source) bool { return s.File == "-" }):
		return "give the same input to: " + line
	default:
		return "run: " + line
	}
}

// rerunAdvice says how to run the failed tasks again. job is 0 for a local run. Only for someone
// who is watching may it leave a list in a temporary folder.
func (p *plan) rerunAdvice(failed [][]string, job uint64, watched bool) string {
	const lead = "To repeat what failed, "
	if p.resumable() {
		return lead + p.resumeLine("--resume-failed")
	}
	if p.once {
		if line := shellLine(slices.Concat(p.flagWords(func(typedFlag) bool { return true }), p.args)); len(line) <= maxRerunBytes {
			return lead + "run: " + line
		}
	}
	flags, sources := p.rerunOf(failed)
	if line := p.lineWithValues(flags, sources); line != "" {
		return lead + "run: " + line
	}
	if job != 0 {
		return lead + "run: " + p.retryLine(job)
	}
	if sources != nil && watched {
		if line, err := p.lineWithFiles(flags, sources); err == nil {
			return lead + "run: " + line
		}
	}
	return "With --joblog FILE --resume-failed, a second run repeats only what failed."
}

// rerunOf gives the flags and the paired sources that make just these tasks. It gives no sources
// if the tasks cannot be made from their arguments alone.
func (p *plan) rerunOf(tasks [][]string) (flags []string, sources [][]string) {
	flags = p.flagWords(func(f typedFlag) bool {
		return f.section != inputSection && !slices.Contains([]string{"max-lines", "xargs-lines", "xargs-eof", "arg-sep", "arg-file-sep"}, f.name)
	})
	numbered := strings.Contains(strings.Join(slices.Concat(flags, p.command.Words), " "), "{#}")
	if len(tasks) == 0 || len(tasks[0]) == 0 || numbered || p.job.Gang {
		return nil, nil
	}
	width, columns := len(tasks[0]), p.command.Columns
	differs := func(args []string) bool { return len(args) != width }
	if last := len(tasks) - 1; p.input.perTask().set && len(columns) == 0 && len(tasks[last]) <= width && !slices.ContainsFunc(tasks[:last], differs) {
		batch := "-n"
		if p.command.Repeat {
			batch = "-N"
		}
		return append(flags, batch, strconv.Itoa(width)), [][]string{slices.Concat(tasks...)}
	}
	if len(columns) > 0 {
		flags = append(flags, "--header", ":")
		tasks = slices.Concat([][]string{columns}, tasks)
	}
	if slices.ContainsFunc(tasks, differs) || p.command.Repeat {
		return nil, nil
	}
	sources = make([][]string, width)
	for _, args := range tasks {
		for i, arg := range args {
			sources[i] = append(sources[i], arg)
		}
	}
	return flags, sources
}

// lineWithValues is empty if the values do not suit a command line.
func (p *plan) lineWithValues(flags []string, sources [][]string) string {
	words, mark := slices.Concat(flags, p.command.Words), ":::"
	for _, values := range sources {
		if len(values) > maxRerunBytes || slices.ContainsFunc(values, func(value string) bool { return strings.HasPrefix(value, ":::") }) {
			return ""
		}
		words, mark = append(append(words, mark), values...), ":::+"
	}
	if line := shellLine(words); len(sources) > 0 && len(line) <= maxRerunBytes {
		return line
	}
	return ""
}

func (p *plan) lineWithFiles(flags []string, sources [][]string) (string, error) {
	if len(p.command.Columns) > 0 {
		return p.lineWithTable(flags, sources)
	}
	words, mark := slices.Concat(flags, []string{"-0"}, p.command.Words), "::::"
	for _, values := range sources {
		path, err := saveList(strings.Join(values, "\x00") + "\x00")
		if err != nil {
			return "", err
		}
		words, mark = append(words, mark, path), "::::+"
	}
	return shellLine(words), nil
}

func (p *plan) lineWithTable(flags []string, columns [][]string) (string, error) {
	var text strings.Builder
	table := csv.NewWriter(&text)
	row := make([]string, len(columns))
	for i := range columns[0] {
		for j, column := range columns {
			row[j] = column[i]
		}
		_ = table.Write(row) // to memory
	}
	table.Flush()
	path, err := saveList(text.String())
	return shellLine(slices.Concat(flags, []string{"--csv", "-C", ",", "--trim", "n"}, p.command.Words, []string{"::::", path})), err
}

func saveList(content string) (path string, err error) {
	file, err := os.CreateTemp("", "muster-failed-")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(content)
	return file.Name(), errors.Join(err, file.Close())
}

func (p *plan) flagWords(keep func(typedFlag) bool) []string {
	words := slices.Concat([]string{"muster", "run"}, p.driverWords())
	for _, f := range p.typed {
		if keep(f) {
			words = append(words, f.words...)
		}
	}
	return words
}

// driverWords writes out the flags that named the driver.
func (p *plan) driverWords() (words []string) {
	if p.env.Driver != "" {
		words = append(words, "--driver", p.env.Driver)
	}
	if p.env.SecretFile != "" {
		words = append(words, "--secret-file", p.env.SecretFile)
	}
	return words
}

func shellLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i], _ = syntax.Quote(word, syntax.LangBash) // only NUL cannot be quoted, and no argument has one
	}
	return strings.Join(quoted, " ")
}
