package template

import (
	"errors"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// markers are plain words that stand in for placeholders while the shell's grammar is parsed.
// Left in, placeholders would misparse in {name}>f, $(({%}-1)) and ${x:-{}}.
type markers struct {
	prefix  string
	pattern *regexp.Regexp
	holes   []*hole
	dialect syntax.LangVariant
}

// noMarkers parses text that has no placeholders.
var noMarkers = &markers{dialect: syntax.LangBash}

func newMarkers(text, shell string) *markers {
	// Quotes and backslashes are gone from the script of a nested shell, so they must not hide a clash.
	text = strings.NewReplacer(`\`+"\n", "", `\`, "", `'`, "", `"`, "", "$", "").Replace(text)
	m := &markers{prefix: "Hole0x", dialect: syntax.LangBash}
	for n := 1; strings.Contains(text, m.prefix); n++ {
		m.prefix = "Hole" + strconv.Itoa(n) + "x"
	}
	m.pattern = regexp.MustCompile(m.prefix + `(\d+)_`)
	if filepath.Base(shell) == "zsh" {
		m.dialect = syntax.LangZsh
	}
	return m
}

// add returns the marker of a new hole.
func (m *markers) add(p placeholder) string {
	m.holes = append(m.holes, &hole{placeholder: p})
	return m.prefix + strconv.Itoa(len(m.holes)-1) + "_"
}

// span is a range of bytes in marked text.
type span struct{ start, end int }

// in yields the holes whose markers are in text.
func (m *markers) in(text string) iter.Seq2[*hole, span] {
	return func(yield func(*hole, span) bool) {
		if len(m.holes) == 0 {
			return
		}
		for _, match := range m.pattern.FindAllStringSubmatchIndex(text, -1) {
			i, _ := strconv.Atoi(text[match[2]:match[3]]) // add wrote the number
			if !yield(m.holes[i], span{match[0], match[1]}) {
				return
			}
		}
	}
}

// split cuts text at its markers.
func (m *markers) split(text string) []piece {
	var pieces []piece
	done := 0
	for h, at := range m.in(text) {
		if done < at.start {
			pieces = append(pieces, piece{text: text[done:at.start]})
		}
		pieces = append(pieces, piece{hole: h})
		done = at.end
	}
	if done < len(text) || text == "" {
		pieces = append(pieces, piece{text: text[done:]})
	}
	return pieces
}

// script is marked shell text with its syntax tree.
type script struct {
	*markers
	source string
	tree   *syntax.File
	masked bool // the tree's text differs from the source's, though not in length
}

func (m *markers) parse(source string) (*script, error) {
	// To a shell these bytes are ordinary, but the parser refuses or drops them.
	text := []byte(source)
	for i, r := range source {
		if r == '\r' || r == utf8.RuneError && !strings.HasPrefix(source[i:], string(utf8.RuneError)) {
			text[i] = '%'
		}
	}
	parser := syntax.NewParser(syntax.KeepComments(true), syntax.Variant(m.dialect))
	tree, err := parser.Parse(strings.NewReader(string(text)), "")
	if err != nil {
		return nil, err
	}
	return &script{markers: m, source: source, tree: tree, masked: string(text) != source}, nil
}

func spanOf(n syntax.Node) span { return span{int(n.Pos().Offset()), int(n.End().Offset())} }

// delimiter returns the word that ends a here-document, and whether quotes turn expansion off.
func delimiter(r *syntax.Redirect) (word string, quoted bool) {
	word = staticText(r.Word)
	return word, word != r.Word.Lit()
}

// unquoteHeredocs turns each <<'END' document that has a placeholder into an equal <<END one,
// where a variable can be expanded.
func (sc *script) unquoteHeredocs() (*script, error) {
	type edit struct {
		span
		text string
	}
	var edits []edit
	for n := range syntax.Preorder(sc.tree) {
		r, ok := n.(*syntax.Redirect)
		if !ok || r.Hdoc == nil {
			continue
		}
		end, quoted := delimiter(r)
		text := r.Hdoc.Lit()
		if !quoted || !sc.pattern.MatchString(text) {
			continue
		}
		word, body := spanOf(r.Word), spanOf(r.Hdoc)
		body.end = body.start + len(text)
		if !isPlain(end) || word.end > body.start || body.end > len(sc.source) {
			return nil, errHeredocEnd
		}
		edits = append(edits, edit{word, " " + end + " "}, edit{body, heredocEscaper.Replace(sc.source[body.start:body.end])})
	}
	if edits == nil {
		return sc, nil
	}
	slices.SortFunc(edits, func(a, b edit) int { return a.start - b.start })
	var edited strings.Builder
	done := 0
	for _, e := range edits {
		if e.start < done {
			return nil, errHeredocEnd
		}
		edited.WriteString(sc.source[done:e.start] + e.text)
		done = e.end
	}
	next, err := sc.parse(edited.String() + sc.source[done:])
	if err != nil {
		return nil, err
	}
	return next.unquoteHeredocs()
}

var errHeredocEnd = errors.New("a here-document with a placeholder must end with a plain word, such as EOF")

// segment is a stretch of a template.
type segment struct {
	pieces []piece
	repeat bool // it is a word that is written once for each value
}

// segments cuts the script so that, with repeat, each word to repeat is a segment of its own.
func (sc *script) segments(repeat bool) []segment {
	var segments []segment
	done := 0
	for n := range syntax.Preorder(sc.tree) {
		word, ok := n.(*syntax.Word)
		if !ok || !repeat || !sc.repeats(word) {
			continue
		}
		if at := spanOf(word); at.start >= done && at.end <= len(sc.source) {
			segments = append(segments,
				segment{pieces: sc.split(sc.source[done:at.start])},
				segment{pieces: sc.split(sc.source[at.start:at.end]), repeat: true})
			done = at.end
		}
	}
	return append(segments, segment{pieces: sc.split(sc.source[done:])})
}

// repeats reports whether the word is an argument that joins other text to a list of values.
func (sc *script) repeats(word *syntax.Word) bool {
	pieces := sc.split(staticText(word))
	if len(pieces) == 1 && word.Lit() != "" {
		return false
	}
	for _, p := range pieces {
		if h := p.hole; h != nil && h.origin == allValues && len(h.contexts) == 1 {
			if at := h.contexts[0]; at.argument && at.backquotes == 0 {
				return true
			}
		}
	}
	return false
}

var (
	doubleUnescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`")
	ansiUnescaper   = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\n`, "\n", `\t`, "\t")
)

// staticText is a word with its quotes removed, and a plain character in place of each expansion.
func staticText(word *syntax.Word) string {
	var b strings.Builder
	writeStatic(&b, word.Parts, unescapeBare)
	return b.String()
}

func writeStatic(b *strings.Builder, parts []syntax.WordPart, unescape func(string) string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			b.WriteString(unescape(part.Value))
		case *syntax.SglQuoted:
			if part.Dollar {
				b.WriteString(ansiUnescaper.Replace(part.Value))
			} else {
				b.WriteString(part.Value)
			}
		case *syntax.DblQuoted:
			writeStatic(b, part.Parts, doubleUnescaper.Replace)
		case *syntax.ParamExp:
			b.WriteByte('_')
			if part.Short && part.Param != nil {
				b.WriteString(part.Param.Value) // in $dir{}, the name has swallowed a marker
			}
		default:
			b.WriteByte('_')
		}
	}
}

func unescapeBare(s string) string {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		b.WriteByte(s[i])
	}
	return b.String()
}
