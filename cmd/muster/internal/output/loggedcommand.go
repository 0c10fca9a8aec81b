package output

import (
	"math"
	"strconv"
	"strings"
)

// OtherCommand is a task of a job log that ran another command than it would now.
type OtherCommand struct {
	Logged, Now string
}

// anySlot stands for {%} in a command line, since a job log does not say which slot a task had.
const anySlot = math.MaxInt32

// otherCommand returns nil if the entry's task would run the same line now.
func (e *joblogEntry) otherCommand(command TaskText) *OtherCommand {
	args := parseArgsKey(e.key)
	rest, same := e.command, true
	for i, part := range strings.Split(oneLine.Replace(command(args, e.number, anySlot)), strconv.Itoa(anySlot)) {
		if i > 0 { // the digits of the slot run into any that follow it
			rest, part = strings.TrimLeft(rest, digits), strings.TrimLeft(part, digits)
		}
		if rest, same = strings.CutPrefix(rest, part); !same {
			break
		}
	}
	if same && rest == "" {
		return nil
	}
	return &OtherCommand{Logged: e.command, Now: oneLine.Replace(command(args, e.number, 1))}
}

const digits = "0123456789"

// parseArgsKey undoes ArgsKey. The key of a block gives no arguments.
func parseArgsKey(key string) (args []string) {
	for {
		quoted, err := strconv.QuotedPrefix(key)
		if err != nil {
			return args
		}
		arg, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it
		args, key = append(args, arg), strings.TrimPrefix(key[len(quoted):], " ")
	}
}
