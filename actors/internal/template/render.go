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

// Words returns the task's arguments if nothing in them needs a shell, and otherwise nil.
// The first word may yet be a builtin or a function. The values must have passed Check.
func (c *Command) Words(v Values) []string {
	if c.argv == nil {
		return nil
	}
	words := make([]string, 0, len(c.argv)+len(v.Args))
	for _, s := range c.argv {
		for round := range s.rounds(v) {
			var ok bool
			if words, ok = s.appendWords(words, v, round); !ok {
				return nil
			}
		}
	}
	if len(words) == 0 {
		return nil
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
	words := append(make([]string, 0, 8+len(p.values)), name)
	if name == "bash" {
		words = append(words, "--norc") // else bash reads ~/.bashrc when it thinks that sshd started it
	}
	if c.syntax.Pipefail {
		words = append(words, "-o", "pipefail")
	}
	return append(append(words, "-c", "--", script, name), p.values...)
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
