// Package exact prepares users' text for the page, so that a reader can tell exactly what it was.
// JSON would turn each byte that is not UTF-8 into the same replacement character.
package exact

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// labelBytes bounds a label.
const labelBytes = 240

// Text writes the bytes that are not UTF-8 as escapes such as \xff. The page does the same for control characters.
func Text(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var shown strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&shown, `\x%02x`, text[0])
		} else {
			shown.WriteString(text[:size])
		}
		text = text[size:]
	}
	return shown.String()
}

// Quote writes text as one word of bash, which shows its spaces and spells out what cannot be printed.
func Quote(text string) string {
	quoted, err := syntax.Quote(text, syntax.LangBash)
	if err != nil { // it has a NUL
		return fmt.Sprintf("%q", text)
	}
	return quoted
}

// Label names a task by its id, or else by its arguments. In a graph the only argument is the command.
func Label(id string, args []string, graph bool) string {
	if id != "" || graph {
		return Text(Shorten(cmp.Or(id, strings.Join(args, " "))))
	}
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = Quote(Shorten(arg))
	}
	return Shorten(strings.Join(words, " "))
}

// Shorten cuts the middle out of a long text, since paths tend to differ at their ends. The result shares no memory with it.
func Shorten(text string) string {
	if len(text) <= labelBytes {
		return strings.Clone(text)
	}
	const head, tail = labelBytes/3 - utf8.UTFMax, 2*labelBytes/3 - utf8.UTFMax
	return text[:len(text)-len(FromCharacter(text[head:]))] + "…" + FromCharacter(text[len(text)-tail:])
}

// FromCharacter drops the rest of a character that a cut has left at the start of a text.
func FromCharacter(text string) string {
	for range utf8.UTFMax - 1 {
		if text != "" && !utf8.RuneStart(text[0]) {
			text = text[1:]
		}
	}
	return text
}
