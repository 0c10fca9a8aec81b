package template

import (
	"strconv"
	"strings"
)

// Pipeline is commands that run at once, each reading what the one before it prints.
type Pipeline []Simple

// Simple is a command with its placeholders filled and its quotes removed.
type Simple struct {
	Words     []string   // at least one; the first may yet be a builtin or a function
	Redirects []Redirect // they apply in order, after the pipes
}

// Redirect replaces standard input, output or error.
type Redirect struct {
	Descriptor int
	Mode       Mode
	Path       string // unless Mode is Duplicate
	Source     int    // for Duplicate: the 1 of 2>&1
}

// Mode is a kind of redirection.
type Mode uint8

// The modes, for <, >, >> and >&.
const (
	Read Mode = iota
	Write
	Append
	Duplicate
)

// Pipelines returns what the task runs, each only if the one before it has succeeded. It returns nil if the
// command needs a shell. The values must have passed Check.
func (c *Command) Pipelines(v Values) []Pipeline {
	if c.syntax.Shell != "" {
		return nil
	}
	// A value that is code, such as a line of a graph file, has a shape of its own. Most are just words,
	// which are quicker to split than to parse.
	hasCode := len(c.holes) > 0 && c.holes[0].contexts[0].demand == code
	if !hasCode || c.shape.isPlain() {
		if pipelines := c.shape.fill(v); pipelines != nil || !hasCode {
			return pipelines
		}
	}
	line, err := noMarkers.parse(c.Line(v))
	if err != nil {
		return nil
	}
	return line.shape(false).fill(Values{})
}

// Words returns the task's arguments if it is one command that needs no shell and has no redirection.
// Otherwise it returns nil. The values must have passed Check.
func (c *Command) Words(v Values) []string { return PlainWords(c.Pipelines(v)) }

// PlainWords returns the words of pipelines that are one command with no redirection, and otherwise nil.
func PlainWords(pipelines []Pipeline) []string {
	if len(pipelines) != 1 || len(pipelines[0]) != 1 || len(pipelines[0][0].Redirects) > 0 {
		return nil
	}
	return pipelines[0][0].Words
}

// Pipefail reports whether a pipeline fails when any part of it does.
func (c *Command) Pipefail() bool { return c.syntax.Pipefail }

// BashWords returns the arguments, from the zeroth, with which bash runs this command alone.
func (s Simple) BashWords() []string {
	var script strings.Builder
	script.WriteString(`"$@"`)
	for _, r := range s.Redirects {
		target := quote(r.Path)
		if r.Mode == Duplicate {
			target = strconv.Itoa(r.Source)
		}
		operator := [...]string{Read: "<", Write: ">", Append: ">>", Duplicate: ">&"}[r.Mode]
		script.WriteString(" " + strconv.Itoa(r.Descriptor) + operator + target)
	}
	return shellWords("bash", false, script.String(), s.Words)
}

func (s shape) fill(v Values) []Pipeline {
	if s == nil {
		return nil
	}
	pipelines := make([]Pipeline, len(s))
	for i, commands := range s {
		pipelines[i] = make(Pipeline, len(commands))
		for j, command := range commands {
			words := fillWords(command.words, v)
			if len(words) == 0 {
				return nil
			}
			pipelines[i][j] = Simple{Words: words, Redirects: fillRedirects(command.redirects, v)}
		}
	}
	return pipelines
}

// fillRedirects joins several values into one name, as the shell's script does.
func fillRedirects(shapes []redirectShape, v Values) (redirects []Redirect) {
	for _, r := range shapes {
		r.Path = render([]segment{r.path}, v, func(_ shellContext, values []string) string { return strings.Join(values, " ") })
		redirects = append(redirects, r.Redirect)
	}
	return redirects
}

// fillWords returns nil if a value that is code has more than plain words.
func fillWords(segments []segment, v Values) []string {
	words := make([]string, 0, len(segments)+len(v.Args))
	for _, s := range segments {
		for round := range s.rounds(v) {
			var ok bool
			if words, ok = s.appendWords(words, v, round); !ok {
				return nil
			}
		}
	}
	return words
}

func (s segment) appendWords(words []string, v Values, round int) (_ []string, ok bool) {
	// parts make up the last word. Joining them one by one would copy a long word again and again.
	parts := make([]string, 0, 8)
	extend := func(text string) { parts = append(parts, text) }
	for _, p := range s.pieces {
		if p.hole == nil {
			extend(p.text)
			continue
		}
		at, values := p.hole.contexts[0], s.fill(p.hole, v, round)
		if at.demand == code {
			line := strings.Join(values, " ")
			if values = strings.Fields(line); !consistsOf(line, " -_.+/=,:@%") || len(values) > 0 && !isPlain(values[0]) {
				return nil, false
			}
		}
		if at.quoting != bare {
			extend(strings.Join(values, " "))
		} else if len(values) > 0 {
			extend(values[0])
			for _, value := range values[1:] {
				words = append(words, strings.Join(parts, ""))
				parts = append(parts[:0], value)
			}
		}
	}
	if len(parts) > 0 {
		words = append(words, strings.Join(parts, ""))
	}
	return words, true
}
