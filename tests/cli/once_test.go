package cli

import (
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestOnceRunsACommandWithNoInput(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		expect(t, s.Script(`echo kept | { muster run --once 'for i in 1; do cat; echo {#} $#; done'; cat; }`), 0, "1 0\nkept\n")
		expect(t, s.Run("run", "--once", "--dry-run", "cat *.txt > all"), 0, "cat *.txt > all\n")
		expect(t, s.Run("run", "--once", "-I", "@@", "echo {} a{2}"), 0, "{} a{2}\n")
		expect(t, s.Run("run", "--once", "exit 3"), 1, "", "muster run --once 'exit 3'")
		for line, said := range map[string]string{
			"echo ::: a": ":::", "--pipe cat": "--pipe", "-a f echo": "--arg-file", "-n2 echo": "--max-args", "": "needs a command", "rm {}": "placeholder",
		} {
			expect(t, s.Script("muster run --once "+line), 255, "", "--once", said)
		}
		expect(t, s.Run("run", "echo"), 0, "", "no tasks", "--once")
	})
}

func TestASubmittedJobOfNoTasksWarns(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("h1")
	c.Write("a.txt", "text")
	expect(t, c.Run("submit", "cat *.txt > all"), 0, "1\n", "no tasks", "--once")
	if got := c.Run("submit", "--once", "--after", "1", "cat *.txt > all"); got != (harness.Result{Stdout: "2\n"}) {
		t.Fatalf("%+v", got)
	}
	if c.Must("wait", "2"); c.Read("all") != "text" {
		t.Errorf("all holds %q", c.Read("all"))
	}
}
