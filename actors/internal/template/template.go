// Package template turns a command template and a task's values into something to run.
//
// A template is shell text with GNU parallel's placeholders. It is parsed once, to learn how the shell
// would read the spot where each placeholder stands. Values then travel beside the script, as its
// parameters, so they stay literal text. That holds in the script of a nested `bash -c` too.
//
// A value is code only where the template asks for that: when its placeholder is the whole first
// word of a script, as in `{} > log`, or when it is handed to a command such as eval or ssh.
package template

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Syntax says how a template is read. The zero value is GNU parallel's default.
type Syntax struct {
	Replace  string   // stands for {} (-I)
	Plus     bool     // allow {..}, {%suffix}, {#prefix}, {/old/new} and the like (--plus)
	Quote    bool     // each word is one literal argument (-q)
	Columns  []string // names of the values (--header), matched ignoring case and outer spaces
	NoAppend bool     // do not append the values to a template with no placeholder (--pipe)
	Repeat   bool     // a word that holds {} is repeated for each value, and a task may be short of values (-N)
	Shell    string   // the shell's name or path; empty means bash, or sh where there is none
	Pipefail bool     // a pipeline fails when any part of it does
}

// Values is what one task puts in a template's placeholders.
type Values struct {
	Args   []string
	Number uint64 // {#}, from 1
	Slot   int    // {%}, from 1
}

// Command is a parsed command template. It is safe for concurrent use.
type Command struct {
	syntax    Syntax
	holes     []*hole
	script    []segment // the template as shell text
	shape     shape
	variables []string
}

// foreignShells cannot read a template, whose grammar is the Bourne shell's.
var foreignShells = []string{"csh", "tcsh", "fish", "nu", "pwsh", "rc", "elvish", "xonsh"}

// Parse reads a command from its words, which are joined with spaces. With no words, each task's
// values are its command line; with no placeholder, they are appended.
func Parse(words []string, s Syntax) (*Command, error) {
	if slices.Contains(foreignShells, filepath.Base(s.Shell)) {
		return nil, fmt.Errorf("the shell %s cannot run templates: use bash, sh, ksh or zsh, and call %[1]s from there", s.Shell)
	}
	source, m, appended, err := markWords(words, s)
	if err != nil {
		return nil, err
	}
	c := &Command{syntax: s, holes: m.holes}
	sc, err := m.parse(source)
	if err == nil {
		sc, err = sc.unquoteHeredocs()
	}
	if err != nil {
		if len(m.holes) == 0 { // nothing to protect, so the shell may judge
			c.script = []segment{{pieces: []piece{{text: source}}}}
			return c, nil
		}
		return nil, m.explain(err, appended)
	}
	found := sc.analyze(!s.Quote || len(words) == 0)
	for _, h := range m.holes {
		if len(h.contexts) == 0 {
			return nil, fmt.Errorf("%s cannot stand at that place in the command: put it in a variable first, as in v=%[1]s", h.text)
		}
	}
	c.variables = found.variables
	c.script = sc.segments(s.Repeat)
	c.shape = sc.shape(s.Repeat)
	return c, nil
}

// markWords joins the words into shell text that has a marker in place of each placeholder.
func markWords(words []string, s Syntax) (source string, m *markers, appended bool, err error) {
	joined := strings.Join(words, " ")
	if strings.ContainsRune(joined, 0) {
		return "", nil, false, errors.New("the command contains a NUL byte, which no program can receive")
	}
	m = newMarkers(joined, s.Shell)
	all := placeholder{text: "{}"}
	if strings.TrimSpace(joined) == "" {
		if s.NoAppend {
			return "", nil, false, errors.New("a command is needed to read the input")
		}
		return m.add(all), m, false, nil
	}
	if !s.Quote {
		words = []string{joined}
	}
	var b strings.Builder
	placeholders := newScanner(s)
	for i, word := range words {
		pieces, err := placeholders.scan(word)
		if err != nil {
			return "", nil, false, err
		}
		if i > 0 {
			b.WriteByte(' ')
		}
		if word == "" {
			b.WriteString("''")
		}
		for _, p := range pieces {
			switch {
			case p.hole != nil:
				b.WriteString(m.add(p.hole.placeholder))
			case s.Quote:
				b.WriteString(quote(p.text))
			default:
				b.WriteString(p.text)
			}
		}
	}
	if appended = len(m.holes) == 0 && !s.NoAppend; appended {
		b.WriteString(" " + m.add(all))
	}
	return b.String(), m, appended, nil
}

// explain words a syntax error in the user's terms.
func (m *markers) explain(err error, appended bool) error {
	cause := err.Error()
	if parse, ok := errors.AsType[syntax.ParseError](err); ok {
		cause = parse.Text // its position counts markers, not what the user typed
	}
	cause = m.pattern.ReplaceAllStringFunc(cause, func(marker string) string { return m.split(marker)[0].hole.text })
	if appended {
		cause += " (it has no placeholder, so {} was added at its end)"
	}
	return fmt.Errorf("the command is not valid shell: %s; mend it, or use -q to pass each word as it is", cause)
}

// Check reports why the command cannot run with these values.
func (c *Command) Check(v Values) error {
	for _, arg := range v.Args {
		if strings.IndexByte(arg, 0) >= 0 {
			return fmt.Errorf("the value %.60q contains a NUL byte, which no program can receive: use -0 if NUL separates the values", arg)
		}
	}
	for _, h := range c.holes {
		// Alone, a missing value just vanishes. Within a word it would turn {2}/ into / and x{3} into x.
		if h.joined && !c.syntax.Repeat && h.missing(v) {
			return fmt.Errorf("%s has no value, since the task has only %d: supply one, or use -I if the braces are not a placeholder", h.text, len(v.Args))
		}
		if err := h.check(v); err != nil {
			return err
		}
	}
	return nil
}

// Line is the command as one would type it into a shell. The values must have passed Check.
func (c *Command) Line(v Values) string {
	return render(c.script, v, shellContext.inline)
}

// Variables lists, sorted, the environment variables that the template reads but does not set.
func (c *Command) Variables() []string { return slices.Clone(c.variables) }

// Shell is the shell that the user chose, or empty.
func (c *Command) Shell() string { return c.syntax.Shell }
