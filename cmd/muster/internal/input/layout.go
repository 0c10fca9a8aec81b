package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// sampleLines is how many lines with text in them may be read to find a table's layout.
const sampleLines = 50

// maxLeadingBlanks is how many blank rows above a table are kept while its layout is found. More are dropped.
const maxLeadingBlanks = 1000

// layout is a way to read a table: its separator and the row with which it begins.
type layout struct {
	sep   separator
	first row
}

// reading is the top of a table as one separator splits it, without the blank rows.
type reading struct {
	sep  separator
	rows []row
}

// findLayout looks at the top of a table and leaves it unread. An empty table has no first row.
func findLayout(l *lines, o Options) (layout, error) {
	sample, err := readSample(l, o)
	if err != nil {
		return layout{}, err
	}
	l.unread(sample)
	offset := l.number
	if len(sample) > 0 && o.CSV {
		// Excel's way to declare the separator.
		if declared, ok := strings.CutPrefix(sample[0], "sep="); ok && len(declared) == 1 {
			o.Colsep = cmp.Or(o.Colsep, declared)
			sample, offset = sample[1:], offset+1
		}
	}

	seps := []separator{{literal: "\t"}, {literal: ","}, {literal: ";"}, {literal: "|"}}
	likely := 1 // the others count only if they reveal the columns that the job names
	switch {
	case o.Colsep != "":
		sep, err := parseSeparator(o.Colsep, o.CSV)
		if err != nil {
			return layout{}, err
		}
		seps = slices.Insert(seps, 0, sep)
	case o.CSV:
		seps[0], seps[1], likely = seps[1], seps[0], 3
	}
	readings := make([]reading, len(seps))
	for i, sep := range seps {
		sep.quoted = o.CSV || i > 0
		readings[i] = split(sample, offset, sep)
	}
	choose := func(readings []reading, o Options) (layout, error) {
		if found, ok := layoutByNames(readings, o.Wanted); ok && o.Header {
			return found, nil
		}
		return layoutByShape(readings[:likely], l, o)
	}
	// Without --csv, quotes are text, unless the header itself is quoted, as R writes it.
	if own := seps[0]; !o.CSV && own.allowsQuotes() && slices.ContainsFunc(sample, own.opensQuote) {
		own.quoted = true
		quoted, silent := slices.Concat([]reading{split(sample, offset, own)}, readings[1:]), o
		silent.Notify = nil
		if found, err := choose(quoted, silent); err == nil && found.sep == own && found.first.cells != nil {
			if header := sample[found.first.line-offset-1]; own.opensQuote(header) && found.first.cells[0] != header {
				readings = quoted
			}
		}
	}
	return choose(readings, o)
}

// readSample waits only for the lines that the first task needs, and takes more if they are at hand.
func readSample(l *lines, o Options) ([]string, error) {
	var sample []string
	needed, filled, blankBytes, inQuotes := 1, 0, 0, false
	if o.Header {
		needed++
	}
	named := !o.Header || len(o.Wanted) == 0
	for size := 0; filled < sampleLines && size < MaxLine && (needed > 0 || !named || inQuotes || l.ready()); {
		line, err := l.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		sample = append(sample, line)
		if strings.Trim(line, whiteSpace+`,;"`) == "" && size == 0 {
			if blankBytes += len(line); len(sample) > maxLeadingBlanks || blankBytes > MaxLine {
				sample, blankBytes = nil, 0
			}
			continue
		}
		size += len(line) + 1
		needed, filled = needed-1, filled+1
		if o.CSV && strings.Count(line, `"`)%2 == 1 {
			inQuotes = !inQuotes && hasQuotedCell(line)
		}
		if !named {
			lower := strings.ToLower(line)
			named = slices.ContainsFunc(o.Wanted, func(name string) bool { return strings.Contains(lower, strings.ToLower(name)) })
		}
	}
	return sample, nil
}

func hasQuotedCell(line string) bool {
	before, _, _ := strings.Cut(line, `"`)
	before = strings.TrimRight(before, " ")
	return before == "" || strings.ContainsAny(before[len(before)-1:], ",;|\t")
}

func split(sample []string, offset int, sep separator) reading {
	r := reading{sep: sep}
	source := &lines{queued: sample, number: offset, ended: true}
	cells := cellReader{lines: source, sep: sep}
	for {
		got, err := cells.next()
		if errors.Is(err, io.EOF) {
			return r
		}
		if err != nil {
			// It may be a title. If it is a row of the table, reading the table reports it.
			source.unread(sample[cells.start-offset : source.number-offset])
			got = []string{sample[cells.start-offset-1]}
		}
		if next := (row{cells: got, line: cells.start}); next.width() > 0 {
			r.rows = append(r.rows, next)
		}
	}
}

// layoutByNames takes for the header the first row that has the most of the wanted names.
func layoutByNames(readings []reading, wanted []string) (best layout, ok bool) {
	most, times := 0, map[string]int{}
	for _, name := range wanted {
		times[foldCase(name)]++
	}
	for _, r := range readings {
		for _, candidate := range r.rows {
			found, counted := 0, map[string]bool{}
			for _, cell := range candidate.cells {
				if name := foldCase(strings.TrimSpace(cell)); times[name] > 0 && !counted[name] {
					found, counted[name] = found+times[name], true
				}
			}
			if found > most || found == most && candidate.line < best.first.line {
				most, best = found, layout{r.sep, candidate}
			}
		}
	}
	return best, most > 0
}

func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// layoutByShape takes the separator under which the rows have the same several columns.
func layoutByShape(readings []reading, l *lines, o Options) (layout, error) {
	var even, ragged []layout
	for _, r := range readings {
		body := r.rows
		if o.Header {
			body = skipTitle(body)
		}
		if len(body) == 0 || len(body[0].cells) < 2 {
			continue
		}
		if isEven(body) {
			even = append(even, layout{r.sep, body[0]})
		} else {
			ragged = append(ragged, layout{r.sep, body[0]})
		}
	}
	// A separator that finds its header higher up, and splits the other's header too, has the better claim.
	even = slices.DeleteFunc(even, func(e layout) bool {
		return slices.ContainsFunc(ragged, func(r layout) bool {
			return r.first.line < e.first.line && strings.Contains(strings.Join(e.first.cells, ""), r.sep.literal)
		})
	})
	earliest := func(a, b layout) int { return a.first.line - b.first.line }
	slices.SortStableFunc(even, earliest)
	slices.SortStableFunc(ragged, earliest)
	var found layout
	switch {
	case len(even) > 1 && earliest(even[0], even[1]) == 0:
		return layout{}, fmt.Errorf("%s is ambiguous: it has %s if %q separates them, and %s if %q does; choose with --colsep",
			l.place(even[0].first.line), describeCells(even[0].first.cells), even[0].sep.literal, describeCells(even[1].first.cells), even[1].sep.literal)
	case len(even) > 0:
		found = even[0]
	case len(ragged) > 0:
		found = ragged[0]
	case len(readings[0].rows) > 0:
		return layout{readings[0].sep, readings[0].rows[0]}, nil
	default:
		return layout{}, nil
	}
	own := readings[slices.IndexFunc(readings, func(r reading) bool { return r.sep == found.sep })]
	if own.rows[0].line < found.first.line && o.Notify != nil {
		o.Notify(fmt.Sprintf("%s is taken as the header, with %s, and what is above it as a title", l.place(found.first.line), describeCells(found.first.cells)))
	}
	return found, nil
}

func isEven(body []row) bool {
	return !slices.ContainsFunc(body, func(r row) bool { return !r.fits(body[0]) })
}

// skipTitle drops what stands above the header: rows of one cell, or rows of other widths that a blank
// line sets apart. It drops nothing unless a header and a row remain.
func skipTitle(all []row) []row {
	body := all
	for len(body) > 0 && body[0].width() < 2 {
		body = body[1:]
	}
	if len(body) < 2 {
		return all
	}
	for i := 1; i < len(body)-1 && !isEven(body); i++ {
		if body[i].line > body[i-1].line+1 {
			if !body[i].fits(body[0]) && isEven(body[i:]) {
				return body[i:]
			}
			break
		}
	}
	return body
}
