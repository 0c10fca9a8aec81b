package rerun

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const plainBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.+/:,@%"

// quote makes text one literal word of bash, in any locale. What could steer a terminal is spelled
// as $'\xNN', since the script may be printed to one.
func quote(text string) string {
	if text != "" && strings.Trim(text, plainBytes) == "" {
		return text
	}
	var word strings.Builder
	word.WriteByte('\'')
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\'':
			word.WriteString(`'\''`)
		case r == '\n' || strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1):
			word.WriteString(text[:size])
		default:
			word.WriteString(`'$'`)
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&word, `\x%02x`, b)
			}
			word.WriteString(`''`)
		}
		text = text[size:]
	}
	word.WriteByte('\'')
	return word.String()
}

func quoteAll(texts []string) string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = quote(text)
	}
	return strings.Join(words, " ")
}
