package api

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func TestAProgramInItsOwnModuleIsClientAndExecutor(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	for name, source := range map[string]string{"main.go": "testdata/main.go", "go.mod": "../../go.mod", "go.sum": "../../go.sum"} {
		content, err := os.ReadFile(source)
		check(t, err)
		s.Write(filepath.Join("source", name), string(content))
	}
	const muster = "github.com/muster/muster"
	for _, args := range [][]string{
		{"mod", "edit", "-module", "example.com/squares", "-require", muster + "@v0.0.0", "-replace", muster + "=" + harness.Root()},
		{"build", "-o", s.Path("squares")},
	} {
		command := exec.Command("go", args...)
		command.Dir = s.Path("source")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, output)
		}
	}
	if got := s.Spawn(s.Program(s.Path("squares"))).Wait(); got != (harness.Result{Stdout: "[1 4 9] in this process: true\n"}) {
		t.Fatalf("locally: %+v", got)
	}

	c := s.StartCluster(t.TempDir())
	caller := c.Spawn(c.Program(c.Path("squares")))
	harness.Eventually(t, "a program with no logger says that it waits", func() bool { return strings.Contains(caller.Stderr(), "job 1 waits") })
	executor := c.Spawn(c.Program(c.Path("squares"), "executor", "--cpus", "2"))
	if got := caller.Wait(); got.Stdout != "[1 4 9] in this process: false\n" || strings.Contains(got.Stderr, "other code") {
		t.Fatalf("on a cluster: %+v", got)
	}
	other, logged := loggingClient(t, c)
	for range 2 {
		_, err := client.Map(t.Context(), other, client.Define("square", func(context.Context, int) (any, error) { return 0, nil }), []int{1})
		check(t, err)
	}
	if strings.Count(logged(), "built from other code") != 1 {
		t.Errorf("a caller of another build logged %q", logged())
	}
	echoed := c.Must("run", "echo", ":::", "commands too")
	executor.Signal(syscall.SIGTERM)
	if got := executor.Wait(); got.Exit != 0 || echoed != "commands too\n" {
		t.Fatalf("the executor printed %q and ended with %+v", echoed, got)
	}
}
