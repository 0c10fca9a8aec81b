package input

import (
	"errors"
	"fmt"
	"io"
)

// heldValueBytes is what a value costs in memory beside its text.
const heldValueBytes = 16

// budget counts the memory that all the held rows of one Reader take.
type budget struct {
	// read is the bytes of text that have been read from files, held or not.
	read int
	held int
}

// keep reads a row that will stay in memory. Its text counts as it was read, since a trimmed value keeps its whole
// line alive, whereas a row that is made of rows already held takes no more text.
func (b *budget) keep(l list) ([]string, error) {
	before := b.read
	row, err := l.next()
	if b.held += b.read - before + cap(row)*heldValueBytes; err == nil && b.held > MaxHeldBytes {
		return nil, fmt.Errorf("%s is too large to shuffle or combine: that would hold more than the limit of %d GiB in memory; prepare the list first and pipe it in", l.name, MaxHeldBytes>>30)
	}
	return row, err
}

// hold returns all the rows of a list that has not been read from.
func (b *budget) hold(l list) ([][]string, error) {
	if l.held != nil {
		return l.held, nil
	}
	var held [][]string
	for l.size <= MaxHeld && len(held) <= MaxHeld {
		row, err := b.keep(l)
		if errors.Is(err, io.EOF) {
			return held, nil
		}
		if err != nil {
			return nil, err
		}
		held = append(held, row)
	}
	return nil, fmt.Errorf("%s has more than %d rows, too many to shuffle or combine; prepare the list first and pipe it in", l.name, MaxHeld)
}
