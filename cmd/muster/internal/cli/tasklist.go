package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster/muster/actors/client"
)

// taskList is task numbers and ranges of them, such as 5,20-90. White space
// parts them too, so that the output of another command can be passed as it is.
type taskList []client.TaskRange

func (l *taskList) Set(text string) error {
	// Word processors make a dash of a hyphen, and people put spaces around either.
	sides := strings.Split(strings.ReplaceAll(text, "\u2013", "-"), "-")
	for i := range sides {
		sides[i] = strings.TrimSpace(sides[i])
	}
	items := strings.FieldsFunc(strings.Join(sides, "-"), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(items) == 0 {
		return errors.New("it names no task; use numbers and ranges, as in 5,20-90")
	}
	for _, item := range items {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 63)
		last, lastErr := strconv.ParseUint(to, 10, 63)
		switch {
		case firstErr != nil || lastErr != nil:
			return fmt.Errorf("%q is no task number or range; use a form such as 5,20-90", item)
		case first == 0:
			return errors.New("tasks are numbered from 1")
		case last < first:
			return fmt.Errorf("the range %s runs backwards; write %d-%d", item, last, first)
		}
		*l = append(*l, client.TaskRange{First: first, Last: last})
	}
	return nil
}

func (l *taskList) String() string {
	items := make([]string, len(*l))
	for i, r := range *l {
		if items[i] = number(r.First); r.Last != r.First {
			items[i] += "-" + number(r.Last)
		}
	}
	return strings.Join(items, ",")
}
