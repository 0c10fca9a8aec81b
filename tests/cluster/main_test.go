// Package cluster runs the built binary as a driver, executors and clients in separate processes.
package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// await is a piece of shell that waits for a file.
func await(file string) string { return "until test -e " + file + "; do sleep 0.02; done" }

func sortedLines(text string) []string {
	return slices.Sorted(slices.Values(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })))
}

func expectLines(t *testing.T, text string, want ...string) {
	t.Helper()
	if got := sortedLines(text); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("got the lines %q, want %q", got, want)
	}
}

// expectRefusal checks for muster's own error: one line, which has all of these words.
func expectRefusal(t *testing.T, got harness.Result, words ...string) {
	t.Helper()
	if got.Exit != 255 || strings.Count(got.Stderr, "\n") != 1 || got.Stdout != "" {
		t.Fatalf("want exit 255 and one line on stderr, got %+v", got)
	}
	for _, word := range words {
		if !strings.Contains(got.Stderr, word) {
			t.Fatalf("the message %q lacks %q", got.Stderr, word)
		}
	}
}

func numbers(count int) (values []string) {
	for i := range count {
		values = append(values, strconv.Itoa(i+1))
	}
	return values
}

// over appends the values 1 to count to a command line.
func over(count int, args ...string) []string {
	return slices.Concat(args, []string{":::"}, numbers(count))
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

// awaitLines waits until a file has so many lines, and returns them.
func awaitLines(s *harness.Shell, file string, count int) (lines []string) {
	s.T.Helper()
	harness.Eventually(s.T, fmt.Sprintf("%s has %d lines", file, count), func() bool {
		lines = strings.Fields(s.Read(file))
		return len(lines) >= count
	})
	return lines
}

func awaitDeath(t *testing.T, pids []string) {
	t.Helper()
	harness.Eventually(t, "the tasks' processes are gone", func() bool {
		return !slices.ContainsFunc(pids, func(text string) bool {
			pid, _ := strconv.Atoi(text)
			stat, _ := os.ReadFile("/proc/" + text + "/stat")
			return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
		})
	})
}
