package template

import (
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// hole is a placeholder in a command.
type hole struct {
	placeholder
	contexts []shellContext // in the template, then in each nested `sh -c` script
}

// quoting is what surrounds a placeholder.
type quoting uint8

const (
	bare       quoting = iota
	double             // "..."
	single             // '...'
	ansi               // $'...'
	operand            // "${x:-...}"
	heredoc            // <<END
	rawHeredoc         // <<'END', in a nested script
	comment
)

// demand is what a context asks of its value.
type demand uint8

const (
	anyText   demand = iota
	inert            // the shell may evaluate it as a subscript or an array, so it must hide no command
	plainText        // the shell expands it a second time
	name             // it is part of the grammar, such as a variable's name
	integer
	code // it is the command
)

// shellContext is how the shell reads the spot where a placeholder stands.
type shellContext struct {
	quoting    quoting
	demand     demand
	argument   bool   // in a list of words, where several bare values become several words
	fragile    bool   // even plain text could merge with its neighbours, as in {#}>f or $dir{}
	backquotes int    // how many `...` enclose it
	heredocEnd string // the delimiter of the here-document that encloses it
	lead       string // written first, to use up a backslash that stands before the placeholder
}

// written reports whether the value is written into the script as it is, once it has passed its check.
func (s shellContext) written() bool { return s.demand >= name }

// check applies the demands of each context, from the innermost shell outwards.
func (h *hole) check(v Values) error {
	if s := h.contexts[0]; len(h.contexts) == 1 && s.demand == anyText && s.quoting != rawHeredoc {
		return nil
	}
	values := h.values(v, v.Args)
	for i := len(h.contexts) - 1; i >= 0; i-- {
		value := strings.Join(values, " ")
		if why := h.contexts[i].refusal(value); why != "" {
			return fmt.Errorf("%s cannot be %.60q: %s", h.text, value, why)
		}
		values = []string{h.contexts[i].inline(values)}
	}
	return nil
}

func (s shellContext) refusal(value string) string {
	switch {
	case s.demand == integer && !isInteger(value):
		return "it is used in the shell's arithmetic, which takes only an integer (awk and bc take fractions)"
	case s.demand == name && !isName(value):
		return "it is used as a name, which takes only letters, digits and _"
	case s.demand == plainText && !isPlain(value):
		return "the shell would read it twice there, so it takes only letters, digits and -_.+/ (in place of >&FILE, write &>FILE)"
	case s.demand == inert && strings.ContainsAny(value, "[(") && strings.ContainsAny(value, "$`<>"):
		return "the shell may evaluate it as an integer or a variable's name, and would then run what it holds"
	case s.quoting == rawHeredoc && (strings.ContainsAny(value, "\n\t") || value == s.heredocEnd):
		return "it could end the nested shell's here-document; remove the quotes around the delimiter"
	}
	return ""
}

func isInteger(s string) bool {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		s = s[1:]
	}
	return s != "" && strings.TrimLeft(s, "0123456789") == ""
}

func isName(s string) bool { return s != "" && syntax.ValidName("_"+s) }

// isPlain reports whether s needs no quotes, by GNU parallel's rule.
func isPlain(s string) bool { return s != "" && consistsOf(s, "-_.+/") }

// consistsOf reports whether s has only ASCII letters, digits and these signs.
func consistsOf(s, signs string) bool {
	for i := range len(s) {
		c := s[i]
		if (c|0x20 < 'a' || c|0x20 > 'z') && (c < '0' || c > '9') && strings.IndexByte(signs, c) < 0 {
			return false
		}
	}
	return true
}

var (
	doubleEscaper    = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`", `"`, `\"`)
	heredocEscaper   = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`")
	backquoteEscaper = strings.NewReplacer(`\`, `\\`, "`", "\\`")
	// Within nested quotes, bash still pairs single quotes and expands braces.
	operandEscaper = strings.NewReplacer(`'`, `$(printf \\47)`, `{`, `$(printf \\173)`)
)

// quote makes s one literal word, spelled as GNU parallel spells it.
func quote(s string) string {
	if isPlain(s) {
		return s
	}
	if s == "" {
		return "''"
	}
	var b strings.Builder
	for s != "" {
		mark, rest := `"`, strings.TrimLeft(s, "'")
		if len(rest) == len(s) {
			mark, rest = "'", ""
			if i := strings.IndexByte(s, '\''); i >= 0 {
				rest = s[i:]
			}
		}
		b.WriteString(mark + s[:len(s)-len(rest)] + mark)
		s = rest
	}
	return b.String()
}

// inline spells the values as shell text that means the same in this context.
func (s shellContext) inline(values []string) string {
	if s.quoting == bare && s.argument && !s.written() && len(values) != 1 {
		words := make([]string, len(values))
		for i, value := range values {
			words[i] = s.spell(value)
		}
		return s.enclose(strings.Join(words, " "))
	}
	value := strings.Join(values, " ")
	if s.written() {
		return s.enclose(value)
	}
	return s.enclose(s.spell(value))
}

func (s shellContext) spell(value string) string {
	if isPlain(value) && !s.fragile && !strings.Contains(s.heredocEnd, value) {
		return value
	}
	switch s.quoting {
	case bare:
		if isPlain(value) {
			return "'" + value + "'"
		}
		return s.shield(quote(value), "''")
	case single:
		return s.shield(strings.ReplaceAll(value, "'", `'"'"'`), "''")
	case ansi:
		return "'" + s.shield(quote(value), "''") + "$'"
	case double:
		text := s.shield(doubleEscaper.Replace(value), `""`)
		if s.fragile {
			text = `""` + text
		}
		return text
	case operand:
		return `"` + s.shield(operandEscaper.Replace(doubleEscaper.Replace(value)), `""`) + `"`
	case heredoc:
		const nothing = "${0+}"
		if !s.fragile && !strings.HasPrefix(value, "\t") && !strings.Contains(s.heredocEnd, value) {
			return s.shield(heredocEscaper.Replace(value), nothing)
		}
		return nothing + s.shield(heredocEscaper.Replace(value), nothing)
	case comment:
		return strings.ReplaceAll(value, "\n", " ")
	case rawHeredoc:
	}
	return value
}

// shield keeps the lines of a value from ending, continuing or unindenting a here-document.
func (s shellContext) shield(text, nothing string) string {
	if s.heredocEnd == "" {
		return text
	}
	return strings.ReplaceAll(text, "\n", nothing+"\n"+nothing)
}

// enclose protects shell text from the backslash before the placeholder and the backquotes around it.
func (s shellContext) enclose(text string) string {
	for range s.backquotes {
		text = backquoteEscaper.Replace(text)
	}
	return s.lead + text
}

// expansion spells the value of a variable as literal text in this context.
func (s shellContext) expansion(variable string) string {
	text := "${" + variable + "}"
	switch s.quoting {
	case bare, operand:
		text = `"` + text + `"`
	case single:
		text = `'"` + text + `"'`
	case ansi:
		text = `'"` + text + `"$'`
	case double, heredoc, rawHeredoc, comment:
	}
	return s.lead + text
}

// absorbBackslashes sets lead, given the script's text before the placeholder. A backslash there stays
// what it would be before a letter: nothing when bare, and itself within quotes.
func (s *shellContext) absorbBackslashes(before string) {
	typed := len(before) - len(strings.TrimRight(before, `\`))
	if typed == 0 {
		return
	}
	each := 1 << min(s.backquotes, 8) // every level of backquotes halves them
	seen := (typed + each - 1) / each
	s.lead = strings.Repeat(`\`, seen*each-typed)
	if seen%2 == 0 {
		return
	}
	switch s.quoting {
	case bare:
		s.lead += "\n"
	case double, ansi, operand, heredoc:
		s.lead += strings.Repeat(`\`, each)
	case single, rawHeredoc, comment:
	}
}
