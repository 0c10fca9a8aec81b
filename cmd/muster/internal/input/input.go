// Package input turns values, lists, tables and byte streams into the tasks of a job.
package input

import (
	"errors"
	"io"
	"math/rand/v2"
)

// Input past these limits is refused.
const (
	MaxLine      = 1 << 20     // bytes in a line or a table's row
	MaxProduct   = 100_000_000 // combinations of several sources
	MaxHeld      = 10_000_000  // rows in memory, for --shuf or a source that is read repeatedly
	MaxHeldBytes = 1 << 30     // bytes in all such rows together
	MaxBatch     = 8 << 20     // bytes in the rows of one task
	MaxBlock     = 1 << 30     // bytes in a block of --pipe
	unknownSize  = -1
)

// Source is one list of values.
type Source struct {
	File   string   // where the values are, "-" for standard input
	Values []string // the values themselves, when File is empty
	Linked bool     // paired with the source before it, not combined
}

// Trim says which ends of a value lose their white space.
type Trim struct{ Left, Right bool }

// Options say how sources are read and joined. The zero value makes a task of each line.
type Options struct {
	Delimiter string // ends each value, and leaves its bytes alone; empty means lines of text
	EndMark   string // a value that ends its source
	SkipFirst bool
	SkipBlank bool
	Continued bool // a line that ends with white space goes on in the next, as for xargs -L
	Trim      Trim

	Colsep string // one character, or a regular expression
	CSV    bool
	Header bool
	Wanted []string // names that the job may use as columns; they show which row is the header

	Link    bool // pair all sources, repeating the shorter ones
	Shuffle bool
	PerTask int // rows in each task; 0 means 1

	Notify func(message string) // told of a guess that the user should check
}

// Header is the row that names a source's columns.
type Header struct {
	Place string // such as "runs.csv, line 3"
	Names []string
}

// rows yields a row at each call, then io.EOF.
type rows func() ([]string, error)

// list is an open source, or several joined.
type list struct {
	name   string
	next   rows
	size   int        // unknownSize until it has been read
	stream bool       // reading it may wait for a writer
	held   [][]string // all its rows, if they are in memory
}

// Reader yields the arguments of each task.
type Reader struct {
	next    rows
	size    int
	headers []Header
	files   []io.Closer
	budget  budget
}

// Open opens the sources and reads their headers. No source means standard input.
func Open(sources []Source, stdin io.Reader, o Options) (*Reader, error) {
	r := &Reader{}
	if err := r.open(sources, stdin, o); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) open(sources []Source, stdin io.Reader, o Options) error {
	if len(sources) == 0 {
		sources = []Source{{File: "-"}}
	}
	var groups [][]list
	stdinTaken := false
	for _, s := range sources {
		if s.File == "-" {
			if stdinTaken {
				return errors.New("standard input (-) is named as a source twice; save it to a file and name that")
			}
			stdinTaken = true
		}
		l, err := r.openSource(s, stdin, o)
		if err != nil {
			return err
		}
		if len(sources) > 1 && !l.stream {
			// Sizes let an oversized product be refused before it starts.
			held, err := r.budget.hold(l)
			if err != nil {
				return err
			}
			l = listOf(l.name, held)
		}
		if len(groups) > 0 && (s.Linked || o.Link) {
			groups[len(groups)-1] = append(groups[len(groups)-1], l)
		} else {
			groups = append(groups, []list{l})
		}
	}

	factors := make([]list, len(groups))
	for i, group := range groups {
		factors[i] = pair(group, o.Link, &r.budget)
	}
	all, err := product(factors, &r.budget)
	if err != nil {
		return err
	}
	if o.Shuffle {
		held, err := r.budget.hold(all)
		if err != nil {
			return err
		}
		rand.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
		all = listOf(all.name, held)
	}
	all = batch(all, o.PerTask)
	r.next, r.size = all.next, all.size
	return nil
}

// Next returns the arguments of the next task, or io.EOF. The caller may keep them, but not change them.
func (r *Reader) Next() ([]string, error) { return r.next() }

// Size is the number of tasks, if that is known before they are read.
func (r *Reader) Size() (tasks int, known bool) { return r.size, r.size != unknownSize }

// Headers lists the header of each source, with Options.Header.
func (r *Reader) Headers() []Header { return r.headers }

// Columns names a task's arguments, with Options.Header.
func (r *Reader) Columns() []string {
	var names []string
	for _, h := range r.headers {
		names = append(names, h.Names...)
	}
	return names
}

// Close closes the files that Open opened.
func (r *Reader) Close() {
	for _, f := range r.files {
		_ = f.Close() // only read from
	}
}

func listOf(name string, held [][]string) list {
	return list{name: name, size: len(held), next: prepend(held, noRows), held: held}
}

func noRows() ([]string, error) { return nil, io.EOF }

func prepend(held [][]string, rest rows) rows {
	return func() ([]string, error) {
		if len(held) == 0 {
			held = nil
			return rest()
		}
		row := held[0]
		held = held[1:]
		return row, nil
	}
}
