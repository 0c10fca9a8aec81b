package template

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano())
}

func numbered(format string, n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}

// Sixteen times the size must cost far less than 256 times as much.
func TestCostGrowsWithTheSizeOfATemplate(t *testing.T) {
	const small, factor = 1000, 16
	for name, c := range map[string]struct {
		head, each string
		columns    bool
	}{
		"words":          {"echo", " {} x%d", false},
		"one word":       {"echo ", "{}/%d", false},
		"printf":         {"printf", " {} %d", false},
		"declarations":   {"export", " v%d={}", false},
		"statements":     {"", "echo {} $v%d;", false},
		"arithmetic":     {"echo {}", " $((v%d=w%[1]d))", false},
		"here-documents": {"", "cat <<'E'\n{} %d\nE\n", false},
		"nested shell":   {"true; sh ", "-c 'echo {} %d'; sh ", false},
		"columns":        {"echo", " {Column%d} {a,b}", true},
	} {
		cost := func(n int) time.Duration {
			text, s, v := c.head+strings.Join(numbered(c.each, n), ""), Syntax{}, Values{Args: []string{"value"}}
			if c.columns {
				s.Columns, v.Args = numbered("column%d", n), numbered("%d", n)
			}
			began := cpuTime()
			command, err := Parse([]string{text}, s)
			if err == nil {
				err = command.Check(v)
			}
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			_, _, _ = command.Line(v), command.Words(v), command.ShellWords("bash", v)
			return cpuTime() - began
		}
		if few, many := cost(small), cost(factor*small); many > 3*factor*few+200*time.Millisecond {
			t.Errorf("%s: %d parts take %v, and %d take %v", name, small, few, factor*small, many)
		}
	}
}
