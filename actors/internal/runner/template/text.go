package template

import "strings"

// Text is a template that no shell reads. It is safe for concurrent use.
type Text struct{ pieces []piece }

// ParseText reads a tag, a file name or the like. Nothing is quoted and nothing is appended.
func ParseText(text string, s Syntax) (*Text, error) {
	pieces, err := scan(text, s)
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
