package client

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// A columnOrder puts the values of new tasks in the order of a job's columns.
type columnOrder struct {
	columns []string
	// from has, for each column, the place of its value in a new task. It is nil if values come in order.
	from []int
}

func sameName(a, b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }

func matchColumns(columns, given []string) (columnOrder, error) {
	order := columnOrder{columns: columns}
	if len(columns) == 0 || len(given) == 0 || slices.Equal(columns, given) {
		return order, nil
	}
	for _, name := range columns {
		at := slices.Index(given, name)
		if at < 0 {
			at = slices.IndexFunc(given, func(other string) bool { return sameName(name, other) })
		}
		if at < 0 {
			return order, fmt.Errorf("the new input lacks the job's column %q; the job has %s, and the input %s", name, strings.Join(columns, ", "), strings.Join(given, ", "))
		}
		order.from = append(order.from, at)
	}
	return order, nil
}

// arrange also copies each task's values, which its source may use again.
func (o columnOrder) arrange(tasks iter.Seq2[Task, error]) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		row := 0
		for task, err := range tasks {
			if row++; err == nil {
				task.Args, err = o.values(task.Args, row)
			}
			task.Prefer, task.Number = slices.Clone(task.Prefer), 0
			if !yield(task, err) || err != nil {
				return
			}
		}
	}
}

func (o columnOrder) values(args []string, row int) (values []string, err error) {
	names := strings.Join(o.columns, ", ")
	switch {
	case len(o.columns) == 0:
	case o.from != nil && len(args) > slices.Max(o.from):
		for _, at := range o.from {
			values = append(values, args[at])
		}
		return values, nil
	case o.from != nil || len(args) == 0 || len(args)%len(o.columns) != 0:
		return nil, fmt.Errorf("the job has the columns %s, but new task %d has %d values; give the options that its input had, such as `--csv --header :`", names, row, len(args))
	case row == 1 && !slices.ContainsFunc(o.columns, func(name string) bool {
		return !slices.ContainsFunc(args, func(arg string) bool { return sameName(name, arg) })
	}):
		return nil, errors.New("the first new row names the job's columns; add `--header :`")
	}
	return slices.Clone(args), nil
}
