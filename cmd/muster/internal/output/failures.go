package output

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

const (
	shownCauses   = 5
	shownExamples = 3
	shortCause    = 40 // leaves room for the examples on its line
	// keptCauses bounds the memory of a job whose every failure has words of its own.
	keptCauses = 100
)

// Failures groups failed tasks by cause. The zero value has none.
type Failures struct {
	// HeldBack counts the tasks that did not run because they depend on one that did not succeed.
	HeldBack uint64

	count  uint64
	groups []failureGroup
}

// example is a task that has failed.
type example struct {
	number    uint64
	args      []string
	id, stage string
}

type failureGroup struct {
	cause    string
	count    uint64
	examples []example // those with the lowest numbers
	message  string
	// kind, peak and longest sum up the results that were seen. limit is what ExplainLimits makes of them.
	kind    client.FailureKind
	peak    uint64
	longest time.Duration
	limit   string
	// met is the highest limit that stopped one of them, where the executor has said so.
	met Limits
}

func (g *failureGroup) measure(r *client.Result) {
	g.kind, g.peak, g.longest = r.Failure.Kind, max(g.peak, r.PeakMemory), max(g.longest, r.Duration)
	g.met.Memory, g.met.Timeout = max(g.met.Memory, r.Failure.MemoryLimit), max(g.met.Timeout, r.Failure.TimeLimit)
}

func (g *failureGroup) describeExamples() string {
	var examples []string
	for _, task := range g.examples {
		examples = append(examples, task.describe())
	}
	if g.count > uint64(len(g.examples)) {
		examples = append(examples, "...")
	}
	return strings.Join(examples, ", ")
}

// Add counts a task that failed for a cause.
func (f *Failures) Add(cause string, number uint64, args []string) {
	f.add(cause, example{number: number, args: args})
}

// AddResult counts a task that failed, and notes how far it got.
func (f *Failures) AddResult(r *client.Result) {
	if g := f.add(r.Failure.Reason, example{r.Number, r.Args, r.ID, r.Stage}); g != nil {
		g.measure(r)
	}
}

// add returns the task's group, or nil if there are too many.
func (f *Failures) add(cause string, task example) *failureGroup {
	f.count++
	i := slices.IndexFunc(f.groups, func(g failureGroup) bool { return g.cause == cause })
	if i < 0 {
		if i = len(f.groups); i == keptCauses {
			return nil
		}
		f.groups = append(f.groups, failureGroup{cause: cause})
	}
	g := &f.groups[i]
	g.count++
	g.examples = append(g.examples, task)
	slices.SortFunc(g.examples, func(a, b example) int { return cmp.Compare(a.number, b.number) })
	g.examples = g.examples[:min(len(g.examples), shownExamples)]
	return g
}

// Merge adds failures whose causes differ from all of f's.
func (f *Failures) Merge(other *Failures) {
	f.count += other.count
	f.groups = append(f.groups, other.groups...)
}

// Count is the number of failed tasks.
func (f *Failures) Count() uint64 { return f.count }

// Print summarises the failures among so many tasks, if there are any, and ends with a line of advice.
func (f *Failures) Print(screen *Screen, tasks uint64, advice string) {
	if f.count == 0 {
		return
	}
	var text strings.Builder
	fmt.Fprintln(&text, red.paint(fmt.Sprintf("muster: %d of %s failed", f.count, Count(tasks, "task")), screen.Colored()))
	groups := slices.Clone(f.groups)
	slices.SortStableFunc(groups, func(a, b failureGroup) int { return cmp.Compare(b.count, a.count) })
	rest, digits := f.count, len(strconv.FormatUint(f.count, 10))
	for _, g := range groups[:min(len(groups), shownCauses)] {
		rest -= min(rest, g.count)
		gap := ": "
		if len(g.cause) > shortCause {
			gap = "\n" + strings.Repeat(" ", digits+4)
		}
		fmt.Fprintf(&text, "  %*d  %s%s%s\n", digits, g.count, shell.Printable(g.cause), gap, g.describeExamples())
		if g.limit != "" {
			fmt.Fprintf(&text, "  %*s  %s\n", digits, "", g.limit)
		}
		if g.message != "" {
			fmt.Fprintf(&text, "  %*s  %s\n", digits, "", runewidth.Truncate(shell.Printable(g.message), 160, "..."))
		}
	}
	if rest > 0 {
		fmt.Fprintf(&text, "  %*d  for other causes\n", digits, rest)
	}
	if f.HeldBack > 0 {
		fmt.Fprintf(&text, "%s held back, and did not run\n", CountWere(f.HeldBack, "task"))
	}
	if advice != "" {
		fmt.Fprintln(&text, advice)
	}
	screen.EndLine()
	_, _ = io.WriteString(screen.Stderr(), text.String()) // there is nowhere to report it
}

func (e example) describe() string {
	if e.id != "" || len(e.args) == 0 {
		return TaskName(e.number, e.id, e.stage)
	}
	return TaskName(e.number, runewidth.Truncate(shell.Printable(strings.Join(e.args, " ")), 40, "..."), e.stage)
}

// TaskName is such as "task 3", or in a graph "task 3 (trim/S1, stage trim)".
func TaskName(number uint64, id, stage string) string {
	var names []string
	if id != "" {
		names = append(names, id)
	}
	if stage != "" {
		names = append(names, "stage "+stage)
	}
	if names == nil {
		return fmt.Sprintf("task %d", number)
	}
	return fmt.Sprintf("task %d (%s)", number, shell.Printable(strings.Join(names, ", ")))
}

// KnownBy is the values by which users know a task: its id if it has one, and otherwise its arguments.
func KnownBy(id string, args []string) []string {
	if id != "" {
		return []string{id}
	}
	return args
}

// CountWere is such as "1 task was" or "2 tasks were".
func CountWere(n uint64, noun string) string {
	if n == 1 {
		return Count(n, noun) + " was"
	}
	return Count(n, noun) + " were"
}

// Count is a number with its noun, such as "1 task" or "2 tasks".
func Count(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
