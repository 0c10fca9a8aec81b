package input

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// Up to so many rows and bytes of a table, where they are already at hand, are checked before any task starts.
const (
	checkedRows  = 10_000
	checkedBytes = 32 << 20
)

// table reads rows that must all have the same columns. It skips blank rows.
type table struct {
	cells cellReader
	trim  Trim
	model row // the header, or the first row
	least int // cells that each row must have
}

// row is a table's row and the line on which it begins.
type row struct {
	cells []string
	line  int
}

// width counts the cells up to the last one that is not blank: spreadsheets pad rows with empty cells.
func (r row) width() int {
	n := len(r.cells)
	for n > 0 && isBlank(r.cells[n-1]) {
		n--
	}
	return n
}

// fits reports whether the row has the columns of the model.
func (r row) fits(model row) bool {
	return len(r.cells) >= model.width() && r.width() <= len(model.cells)
}

func (r *Reader) openTable(l *lines, o Options) (rows, error) {
	found, err := findLayout(l, o)
	if err != nil || found.first.cells == nil {
		return noRows, err
	}
	t := &table{cells: cellReader{lines: l, sep: found.sep}, trim: o.Trim, model: found.first, least: len(found.first.cells)}
	for l.number < found.first.line-1 {
		if _, err := l.next(); err != nil {
			return nil, err
		}
	}
	if o.Header {
		if _, err := t.cells.next(); err != nil {
			return nil, err
		}
		t.least = t.model.width()
		r.headers = append(r.headers, Header{Place: l.place(t.model.line), Names: Trim{true, true}.apply(t.model.cells[:t.least])})
	}

	var checked [][]string
	for size, before := 0, r.budget.read; len(checked) < checkedRows && size+r.budget.read-before < checkedBytes && l.ready(); {
		cells, err := t.nextOrBlank()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if cells != nil {
			checked, size = append(checked, cells), size+cap(cells)*heldValueBytes
		}
	}
	return prepend(checked, t.next), nil
}

func (t *table) next() ([]string, error) {
	for {
		if cells, err := t.nextOrBlank(); cells != nil || err != nil {
			return cells, err
		}
	}
}

// nextOrBlank returns nil for a blank row.
func (t *table) nextOrBlank() ([]string, error) {
	cells, err := t.cells.next()
	if err != nil {
		return nil, err
	}
	r := row{cells: cells, line: t.cells.start}
	if r.width() == 0 {
		return nil, nil
	}
	if !r.fits(t.model) {
		return nil, fmt.Errorf("%s has %s, but line %d has %s; mend the row, or check --colsep and --csv",
			t.cells.lines.place(r.line), describeCells(r.cells), t.model.line, describeCells(t.model.cells))
	}
	for len(cells) < t.least {
		cells = append(cells, "")
	}
	return t.trim.apply(cells[:max(t.least, r.width())]), nil
}

func describeCells(cells []string) string {
	const most = 12
	shown := make([]string, 0, most+1)
	for _, cell := range cells[:min(len(cells), most)] {
		shown = append(shown, fmt.Sprintf("%.40q", cell))
	}
	if len(cells) > most {
		shown = append(shown, "...")
	}
	if len(cells) == 1 {
		return fmt.Sprintf("1 column (%s)", shown[0])
	}
	return fmt.Sprintf("%d columns (%s)", len(cells), strings.Join(shown, ", "))
}
