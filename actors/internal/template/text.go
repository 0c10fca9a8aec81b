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
	return t.expand(v, func(values []string) string { return strings.Join(values, " ") })
}

func (t *Text) expand(v Values, choose func([]string) string) string {
	var b strings.Builder
	for _, p := range t.pieces {
		if p.hole == nil {
			b.WriteString(p.text)
		} else {
			b.WriteString(choose(p.hole.values(v, v.Args)))
		}
	}
	return b.String()
}

// Paths expands texts that name files. With several values, a text whose placeholder stands for
// all of them names one file for each.
func Paths(texts []*Text, v Values) (paths []string) {
	for _, t := range texts {
		count := 1
		for _, p := range t.pieces {
			if p.hole != nil {
				count = max(count, len(p.hole.values(v, v.Args)))
			}
		}
		for i := range count {
			paths = append(paths, t.expand(v, func(values []string) string {
				if len(values) > 1 {
					return values[min(i, len(values)-1)]
				}
				return strings.Join(values, "")
			}))
		}
	}
	return paths
}
