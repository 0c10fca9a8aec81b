package input

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// valueOverhead is what a value costs in a command line beside its text: a pointer and a NUL.
const valueOverhead = 9

var errProductTooLarge = fmt.Errorf("the sources make more than %d combinations; split the job, or pair sources with :::+", MaxProduct)

// pair joins the lists row by row. It ends with the shortest, or with wrap repeats them up to the longest.
func pair(lists []list, wrap bool, memory *budget) list {
	if len(lists) == 1 {
		return lists[0]
	}
	paired := list{name: lists[0].name, size: lists[0].size}
	for _, l := range lists {
		paired.stream = paired.stream || l.stream
		switch {
		case l.size == unknownSize || paired.size == unknownSize:
			paired.size = unknownSize
		case wrap:
			paired.size = max(paired.size, l.size)
		default:
			paired.size = min(paired.size, l.size)
		}
	}
	seen := make([][][]string, len(lists))
	position := 0
	next := func(l list) ([]string, error) {
		if wrap && l.held == nil { // it goes into seen
			return memory.keep(l)
		}
		return l.next()
	}
	paired.next = func() ([]string, error) {
		var joined []string
		fresh := false
		for i, l := range lists {
			row, err := next(l)
			switch {
			case errors.Is(err, io.EOF) && wrap && len(seen[i]) == 0:
				row = []string{""}
			case errors.Is(err, io.EOF) && wrap:
				row = seen[i][position%len(seen[i])]
			case err != nil:
				return nil, err
			case wrap && position == MaxHeld:
				return nil, fmt.Errorf("%s has more than %d rows, too many for --link; pair the sources with ::::+", l.name, MaxHeld)
			case wrap:
				fresh, seen[i] = true, append(seen[i], row)
			default:
				fresh = true
			}
			joined = append(joined, row...)
		}
		if !fresh {
			return nil, io.EOF
		}
		position++
		return joined, nil
	}
	return paired
}

// product yields every combination, the last list varying fastest. Only the first list is streamed.
// As in GNU parallel, an empty list counts as one empty value unless all are empty.
func product(lists []list, memory *budget) (list, error) {
	if len(lists) == 1 {
		return lists[0], nil
	}
	outer := lists[0]
	inner := make([][][]string, len(lists)-1)
	perOuter, allEmpty := 1, true
	for i, l := range lists[1:] {
		held, err := memory.hold(l)
		if err != nil {
			return list{}, err
		}
		allEmpty = allEmpty && len(held) == 0
		if len(held) == 0 {
			held = [][]string{{""}}
		}
		inner[i] = held
		if perOuter *= len(held); perOuter > MaxProduct {
			return list{}, errProductTooLarge
		}
	}
	all := list{name: "the product of the sources", size: unknownSize, stream: outer.stream}
	if outer.size > 0 {
		if all.size = outer.size * perOuter; all.size > MaxProduct {
			return list{}, errProductTooLarge
		}
	}

	var head []string
	made := 0
	all.next = func() ([]string, error) {
		if made%perOuter == 0 {
			var err error
			head, err = outer.next()
			switch {
			case errors.Is(err, io.EOF) && made == 0 && !allEmpty:
				head = []string{""}
			case err != nil:
				return nil, err
			case made+perOuter > MaxProduct:
				return nil, errProductTooLarge
			}
		}
		row := append(make([]string, 0, len(head)+len(inner)), head...)
		rest, stride := made%perOuter, perOuter
		for _, held := range inner {
			stride /= len(held)
			row = append(row, held[rest/stride]...)
			rest %= stride
		}
		made++
		return row, nil
	}
	return all, nil
}

// batch joins each n rows into one.
func batch(l list, n int) list {
	if n <= 1 {
		return l
	}
	batched := l
	batched.held = nil
	if l.size > 0 {
		batched.size = (l.size-1)/n + 1
	}
	batched.next = func() ([]string, error) {
		var parts [][]string
		for size := 0; len(parts) < n; {
			row, err := l.next()
			if errors.Is(err, io.EOF) && len(parts) > 0 {
				break
			}
			if err != nil {
				return nil, err
			}
			for _, value := range row {
				size += len(value) + valueOverhead
			}
			if size > MaxBatch {
				return nil, fmt.Errorf("%d values are far more than one command can take; lower -n or -N, or use --pipe", n)
			}
			parts = append(parts, row)
		}
		return slices.Concat(parts...), nil
	}
	return batched
}
