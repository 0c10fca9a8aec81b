package release

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// brokenNames lists the incompatible changes from one source tree to another, a line for each.
func brokenNames(t *testing.T, before, after string) string {
	t.Helper()
	apidiff := build(t, "apidiff", filepath.Join(harness.Root(), "tests", "release", "apidiff"), ".")
	changes, err := output(after, apidiff, before, after)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		check(t, err)
	}
	return changes
}

func TestExportedNamesAreCompatible(t *testing.T) {
	t.Parallel()
	if changes := brokenNames(t, released.source(t), current.source(t)); changes != "" {
		t.Errorf("these changes break programs that import the release:\n%s", changes)
	}
}

func TestABrokenNameIsFound(t *testing.T) {
	t.Parallel()
	module := func(packages map[string]string) string {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/m\ngo 1.26\n"), 0o666))
		for path, code := range packages {
			check(t, os.MkdirAll(filepath.Join(dir, path), 0o777))
			check(t, os.WriteFile(filepath.Join(dir, path, "code.go"), []byte("package p\n"+code), 0o666))
		}
		return dir
	}
	before := module(map[string]string{
		"kept":            "func Removed() {}; func Changed(int) {}; type Grown struct{ A int }; type Widened interface{ A() }",
		"dropped":         "func F() {}",
		"kept/internal/x": "func Private() {}",
		"tests/harness":   "func ForTests() {}",
	})
	after := module(map[string]string{
		"kept": "func Added() {}; func Changed(string) {}; type Grown struct{ A, B int }; type Widened interface{ A(); B() }",
	})
	changes, want := brokenNames(t, before, after), []string{"Removed: removed", "Changed: changed", "Widened.B: added", "dropped: removed"}
	for _, change := range want {
		if !strings.Contains(changes, change) {
			t.Errorf("%q is missing from:\n%s", change, changes)
		}
	}
	same(t, "the number of changes in\n"+changes, strings.Count(changes, "\n"), len(want))
}
