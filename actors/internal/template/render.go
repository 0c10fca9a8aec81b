package template

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// rounds is how many times the segment is written.
func (s segment) rounds(v Values) int {
	if s.repeat {
		return max(1, len(v.Args))
	}
	return 1
}

// fill is what a hole gives the outermost shell in one round of its segment.
func (s segment) fill(h *hole, v Values, round int) []string {
	all := v.Args
	if s.repeat && len(all) > 0 {
		all = all[round : round+1]
	}
	values := h.values(v, all)
	for i := len(h.contexts) - 1; i > 0; i-- {
		values = []string{h.contexts[i].inline(values)}
	}
	return values
}

// render writes a script, with what spell returns in each hole.
func render(script []segment, v Values, spell func(shellContext, []string) string) string {
	var b strings.Builder
	for _, s := range script {
		for round := range s.rounds(v) {
			if round > 0 {
				b.WriteByte(' ')
			}
			for _, p := range s.pieces {
				if p.hole == nil {
					b.WriteString(p.text)
				} else {
					b.WriteString(spell(p.hole.contexts[0], s.fill(p.hole, v, round)))
				}
			}
		}
	}
	return b.String()
}

// ShellWords returns the arguments, from the zeroth, with which the shell at this path runs the task.
// The values must have passed Check.
func (c *Command) ShellWords(shell string, v Values) []string {
	name := filepath.Base(shell)
	p := parameters{arrays: name == "bash"}
	script := render(c.script, v, p.refer)
	if len(p.values) > 0 {
		// Variables, unlike $1, keep their values in functions and after shift. The script's first
		// line stays the first, for the sake of the shell's messages.
		script = p.setup.String() + "set --; " + script
	}
	return shellWords(name, c.syntax.Pipefail, script, p.values)
}

func shellWords(name string, pipefail bool, script string, parameters []string) []string {
	words := append(make([]string, 0, 8+len(parameters)), name)
	if name == "bash" {
		words = append(words, "--norc") // else bash reads ~/.bashrc when it thinks that sshd started it
	}
	if pipefail {
		words = append(words, "-o", "pipefail")
	}
	return append(append(words, "-c", "--", script, name), parameters...)
}

// HasParameters reports whether the script of ShellWords begins by taking values from its parameters.
func (c *Command) HasParameters(v Values) bool {
	var p parameters
	render(c.script, v, p.refer)
	return len(p.values) > 0
}

// parameters collects the values that a script refers to.
type parameters struct {
	arrays bool // the shell has them, so the script need not grow with the number of values
	values []string
	setup  strings.Builder
}

func (p *parameters) refer(s shellContext, values []string) string {
	switch {
	case s.quoting == comment:
		return s.lead
	case s.written():
		return s.inline(values)
	case s.quoting != bare || !s.argument || len(values) == 1:
		return s.expansion(p.variable(strings.Join(values, " ")))
	case p.arrays && len(values) > 0:
		array := "_muster" + strconv.Itoa(len(p.values)+1)
		fmt.Fprintf(&p.setup, `%s=("${@:%d:%d}"); `, array, len(p.values)+1, len(values))
		p.values = append(p.values, values...)
		return s.expansion(array + "[@]")
	}
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = shellContext{}.expansion(p.variable(value))
	}
	return s.lead + strings.Join(words, " ")
}

func (p *parameters) variable(value string) string {
	p.values = append(p.values, value)
	n := strconv.Itoa(len(p.values))
	p.setup.WriteString("_muster" + n + "=${" + n + "}; ")
	return "_muster" + n
}
