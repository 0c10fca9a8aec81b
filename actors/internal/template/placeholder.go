package template

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// origin is where a placeholder's value comes from.
type origin uint8

const (
	allValues origin = iota
	oneValue
	taskNumber
	slotNumber
)

// placeholder is one {...} of a template.
type placeholder struct {
	text     string // as typed
	origin   origin
	position int      // of oneValue: from 1, or from the end if negative
	modify   modifier // nil for none
	joined   bool     // it is only part of a word
}

// piece is literal text, or a hole for values.
type piece struct {
	text string
	hole *hole
}

func (p *placeholder) missing(v Values) bool {
	return p.origin == oneValue && (p.position > len(v.Args) || -p.position > len(v.Args))
}

// values is what the placeholder stands for. all is what {} means here: v.Args, or one of them.
func (p *placeholder) values(v Values, all []string) []string {
	switch p.origin {
	case taskNumber:
		return []string{strconv.FormatUint(v.Number, 10)}
	case slotNumber:
		return []string{strconv.Itoa(v.Slot)}
	case oneValue:
		if p.missing(v) {
			return nil
		}
		i := p.position - 1
		if p.position < 0 {
			i = len(v.Args) + p.position
		}
		all = v.Args[i : i+1]
	case allValues:
	}
	if p.modify == nil {
		return all
	}
	modified := make([]string, len(all))
	for i, value := range all {
		modified[i] = p.modify(value)
	}
	return modified
}

// scanner finds the placeholders of a Syntax.
type scanner struct {
	Syntax
	// byName has the positions of the columns by their names in lower case.
	byName map[string][]int
	// longestName bounds the text that can name a column, with room for spaces and for the other case of a letter.
	longestName int
	// signs are those of " .()" that occur in some column's name.
	signs string
	// perlEnd is where the last "=}" of the text stands, or -1.
	perlEnd int
}

func newScanner(s Syntax) *scanner {
	if s.Replace == "{}" {
		s.Replace = ""
	}
	sc := &scanner{Syntax: s, byName: make(map[string][]int, len(s.Columns))}
	for i, column := range s.Columns {
		key := foldCase(strings.TrimSpace(column))
		sc.byName[key] = append(sc.byName[key], i+1)
		sc.longestName = max(sc.longestName, 3*len(column)+256)
	}
	header := strings.Join(s.Columns, "")
	for _, sign := range " .()" {
		if strings.ContainsRune(header, sign) {
			sc.signs += string(sign)
		}
	}
	return sc
}

func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// scan splits text at its placeholders.
func (s *scanner) scan(text string) ([]piece, error) {
	s.perlEnd = strings.LastIndex(text, "=}")
	var pieces []piece
	start := 0
	for i := 0; i < len(text); i++ {
		p, err := placeholderAt(text, i, s)
		if err != nil {
			return nil, err
		}
		if p == nil {
			continue
		}
		if start < i {
			pieces = append(pieces, piece{text: text[start:i]})
		}
		start = i + len(p.text)
		p.joined = !separates(text, i-1) || !separates(text, start)
		pieces = append(pieces, piece{hole: &hole{placeholder: *p}})
		i = start - 1
	}
	if start < len(text) {
		pieces = append(pieces, piece{text: text[start:]})
	}
	return pieces, nil
}

func separates(text string, i int) bool {
	return i < 0 || i >= len(text) || strings.IndexByte(" \t\n'\"`;|&()<>", text[i]) >= 0
}

// placeholderAt returns the placeholder that starts at text[i], or nil.
func placeholderAt(text string, i int, s *scanner) (*placeholder, error) {
	before, rest := text[:i], text[i:]
	if s.Replace != "" && strings.HasPrefix(rest, s.Replace) {
		return &placeholder{text: s.Replace}, nil
	}
	if rest[0] != '{' || strings.HasSuffix(before, "$") && !strings.HasPrefix(rest, "{}") {
		return nil, nil // ${1} and ${#} belong to the shell
	}
	if _, after := cutPosition(rest[1:]); strings.HasPrefix(after, "=") && s.perlEnd > len(text)-len(after) {
		return nil, fmt.Errorf("{= =} Perl expressions are not supported: use --plus with {/old/new}, {%%suffix} or {#prefix}, or the shell's $(...)")
	}
	end := 1 + strings.IndexAny(rest[1:], "{}")
	if rest[end] != '}' {
		return nil, nil
	}
	p, body := &placeholder{text: rest[:end+1]}, rest[1:end]
	switch body {
	case "#":
		p.origin = taskNumber
		return p, nil
	case "%":
		p.origin = slotNumber
		return p, nil
	}
	if found, err := p.readColumn(body, s); found || err != nil {
		return p, err
	}
	position, form := cutPosition(body)
	if form == "" && s.Replace != "" {
		return nil, nil // -I frees {} and {3} for awk, find and regular expressions
	}
	modify, known, err := parseModifier(form, s.Plus)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%q %w", p.text, err)
	case known:
		if p.modify = modify; position != 0 {
			p.origin, p.position = oneValue, position
		}
		return p, nil
	case !strings.HasSuffix(before, "%") && looksLikeColumn(body, s): // %{name} is curl's and rpm's
		return nil, fmt.Errorf("%q is not a column: the columns are %s", p.text, quoteAll(s.Columns))
	}
	return nil, nil
}

// cutPosition splits off a leading number. With none, the position is 0, which means every value.
func cutPosition(body string) (position int, rest string) {
	rest = strings.TrimLeft(strings.TrimPrefix(body, "-"), "0123456789")
	n, err := strconv.ParseInt(body[:len(body)-len(rest)], 10, 32)
	if err != nil {
		return 0, body
	}
	return int(n), rest
}

// readColumn reads a column's name and a modifier, preferring the longest name, as names may hold dots.
func (p *placeholder) readColumn(body string, s *scanner) (found bool, err error) {
	if len(s.Columns) == 0 {
		return false, nil
	}
	for end := min(len(body), s.longestName); end > 0; end-- {
		if end < len(body) && !strings.ContainsRune("./+:#%^,", rune(body[end])) {
			continue
		}
		matches := s.columnsNamed(strings.TrimSpace(body[:end]))
		if len(matches) == 0 {
			continue
		}
		modify, known, err := parseModifier(body[end:], s.Plus)
		switch {
		case err != nil:
			return false, fmt.Errorf("%q %w", p.text, err)
		case !known:
			continue
		case len(matches) > 1:
			return false, fmt.Errorf("%q names more than one column: use {%d} or {%d}", p.text, matches[0], matches[1])
		}
		p.origin, p.position, p.modify = oneValue, matches[0], modify
		return true, nil
	}
	return false, nil
}

// columnsNamed returns the positions of the columns with this name. Case counts only to break a tie.
func (s *scanner) columnsNamed(name string) []int {
	if n, err := strconv.Atoi(name); name == "" || err == nil && n <= len(s.Columns) {
		return nil // {2} is a position even if a column is headed 2
	}
	loose := s.byName[foldCase(name)]
	var exact []int
	for _, position := range loose {
		if strings.TrimSpace(s.Columns[position-1]) == name {
			exact = append(exact, position)
		}
	}
	if exact != nil {
		return exact
	}
	return loose
}

var awkStatements = []string{"print", "printf", "next", "nextfile", "exit", "getline", "delete"}

// looksLikeColumn tells a mistyped column from the braces of the shell, awk or JSON.
func looksLikeColumn(body string, s *scanner) bool {
	name := strings.TrimRight(body, "./")
	words := strings.Fields(name)
	if len(s.Columns) == 0 || len(words) == 0 || slices.Contains(awkStatements, words[0]) || strings.Contains(name, "..") {
		return false
	}
	for i, r := range name {
		ordinary := unicode.IsLetter(r) || r == '_'
		inside := unicode.IsDigit(r) || r == '-' || strings.ContainsRune(s.signs, r)
		if !ordinary && (i == 0 || !inside) {
			return false
		}
	}
	return true
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(strings.TrimSpace(name))
	}
	return strings.Join(quoted, ", ")
}
