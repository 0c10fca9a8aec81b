// Package cell keeps users' text from acting as a formula when a spreadsheet opens a CSV file.
//
// It escapes control characters and invalid bytes, and puts an apostrophe before what a spreadsheet
// would take for a formula: at the start, and after a semicolon, which is the separator in many locales.
package cell

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// OneLine makes a text inert and escapes its line ends. It adds no quotes.
func OneLine(text string) string {
	safe, _ := appendInert(nil, []byte(text), true)
	return string(safe)
}

// appendInert adds text to safe. atStart says whether a cell could begin here, and next the same for what follows.
func appendInert(safe, text []byte, atStart bool) (_ []byte, next bool) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if atStart && strings.ContainsRune("=+-@＝＋－＠", r) {
			safe = append(safe, '\'')
		}
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			safe = append(safe, text[:size]...)
		} else {
			quoted := strconv.Quote(string(text[:size]))
			safe = append(safe, quoted[1:len(quoted)-1]...)
		}
		atStart = r == ';' || atStart && (r == '"' || unicode.Is(unicode.Zs, r))
		text = text[size:]
	}
	return safe, atStart
}
