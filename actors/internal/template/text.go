package template

import "strings"

// Text is a template that no shell reads. It is safe for concurrent use.
type Text struct{ pieces []piece }

// ParseText reads a tag, a file name or the like. Nothing is quoted and nothing is appended.
func ParseText(text string, s Syntax) (*Text, error) {
	pieces, err := newScanner(s).scan(text)
	if err != nil {
		return nil, err
	}
	return &Text{pieces}, nil
}

// Expand fills in the placeholders. Several values are joined with spaces, and a missing one is empty.
func (t *Text) Expand(v Values) string {
	var b strings.Builder
	for _, p := range t.pieces {
		if p.hole == nil {
			b.WriteString(p.text)
		} else {
			b.WriteString(strings.Join(p.hole.values(v, v.Args), " "))
		}
	}
	return b.String()
}

// Paths expands texts that name files. With several values, a text whose placeholder stands for
// all of them names one file for each.
func Paths(texts []*Text, v Values) (paths []string) {
	for _, t := range texts {
		count, choices := 1, make([][]string, len(t.pieces))
		for i, p := range t.pieces {
			if p.hole != nil {
				choices[i] = p.hole.values(v, v.Args)
				count = max(count, len(choices[i]))
			}
		}
		for n := range count {
			var b strings.Builder
			for i, values := range choices {
				if b.WriteString(t.pieces[i].text); len(values) > 0 {
					b.WriteString(values[min(n, len(values)-1)])
				}
			}
			paths = append(paths, b.String())
		}
	}
	return paths
}
