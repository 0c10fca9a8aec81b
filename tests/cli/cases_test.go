// Package cli tests `muster run` and `muster submit` as users type them, here and on a cluster.
package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// places runs a test for a local run and for a cluster. fresh gives a shell with an empty folder.
func places(t *testing.T, test func(t *testing.T, fresh func(*testing.T) *harness.Shell)) {
	t.Run("local", func(t *testing.T) {
		test(t, func(t *testing.T) *harness.Shell { return harness.NewShell(t) })
	})
	t.Run("cluster", func(t *testing.T) {
		cluster := harness.StartCluster(t)
		cluster.StartExecutor("h1", "--cpus", "4")
		cluster.StartExecutor("h2", "--cpus", "4")
		test(t, func(t *testing.T) *harness.Shell { return &harness.Shell{T: t, Dir: t.TempDir(), Env: cluster.Env} })
	})
}

// everywhere runs a test once locally and once on a cluster.
func everywhere(t *testing.T, test func(t *testing.T, s *harness.Shell)) {
	t.Parallel()
	places(t, func(t *testing.T, fresh func(*testing.T) *harness.Shell) { test(t, fresh(t)) })
}

func expect(t *testing.T, got harness.Result, exit int, stdout string, stderrHas ...string) {
	t.Helper()
	if got.Exit != exit || got.Stdout != stdout {
		t.Fatalf("exit %d with %.2000q, want exit %d with %.2000q; stderr: %s", got.Exit, got.Stdout, exit, stdout, got.Stderr)
	}
	for _, part := range stderrHas {
		if !strings.Contains(got.Stderr, part) {
			t.Fatalf("stderr lacks %q: %s", part, got.Stderr)
		}
	}
}

// recordedCase is a command line and its result. From says whether GNU parallel gave that result.
type recordedCase struct {
	Name, From, Stdin, Stdout string
	Args                      []string
	Files                     map[string]string
	Exit                      json.RawMessage    // a number, or "nonzero"
	StderrHas                 string             `json:"stderr_has"`
	FilesAfter                map[string]*string `json:"files_after"` // null for a file that must be absent
}

func readCases(t *testing.T) (cases []recordedCase) {
	paths, _ := filepath.Glob("testdata/*.jsonl")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(text) {
			var c recordedCase
			if err := json.Unmarshal(line, &c); err != nil {
				t.Fatalf("%s: %v", path, err)
			}
			cases = append(cases, c)
		}
	}
	if len(cases) == 0 {
		t.Fatal("testdata has no cases")
	}
	return cases
}

func TestRecordedCases(t *testing.T) {
	t.Parallel()
	places(t, func(t *testing.T, fresh func(*testing.T) *harness.Shell) {
		onCluster := strings.HasSuffix(t.Name(), "cluster")
		for _, c := range readCases(t) {
			if onCluster && c.Name == "impossible-request" {
				continue // a cluster may yet grow, so there the job waits
			}
			t.Run(c.Name, func(t *testing.T) { c.check(t, fresh(t)) })
		}
	})
}

func (c *recordedCase) check(t *testing.T, s *harness.Shell) {
	for name, content := range c.Files {
		s.Write(name, content)
	}
	got := s.Pipe(c.Stdin, append([]string{"run"}, c.Args...)...)
	exit, err := strconv.Atoi(string(c.Exit))
	if err != nil {
		exit = max(1, got.Exit)
	}
	expect(t, got, exit, c.Stdout, c.StderrHas)
	for name, want := range c.FilesAfter {
		content, err := os.ReadFile(s.Path(name))
		if (err == nil) != (want != nil) || want != nil && string(content) != *want {
			t.Errorf("%s holds %q (%v)", name, content, err)
		}
	}
}
