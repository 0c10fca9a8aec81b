// Package task tells apart the ways in which a task is numbered.
package task

import (
	"strings"

	"github.com/muster/muster/messages"
)

// Index is a task's place among the inputs of its job, from 0. The store and the messages use it.
type Index uint64

// Number is what users call a task, from 1. Listings and options such as --task use it.
type Number uint64

// Number is the number of the task with this index, unless its input gives it another; see NumberOf.
func (i Index) Number() Number { return Number(i + 1) }

// Index is the index of the task with this number, which must not be 0.
func (n Number) Index() Index { return Index(n - 1) }

// NumberOf is the number that a task shows to its command and in its result. It differs from
// index.Number() where a run has skipped inputs, as with --resume.
func NumberOf(index Index, input *messages.TaskInput) Number {
	if input.Number != 0 {
		return Number(input.Number)
	}
	return index.Number()
}

// Hosts appends the hosts that a text names, with commas between them.
func Hosts(hosts []string, text string) []string {
	for host := range strings.SplitSeq(text, ",") {
		if host = strings.TrimSpace(host); host != "" {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
