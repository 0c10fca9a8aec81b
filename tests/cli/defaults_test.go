package cli

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// withDefaults returns a shell that has only a file to go by, in the usual place under its home.
func withDefaults(t *testing.T, file string) *harness.Shell {
	s := harness.NewShell(t)
	s.Env = append(s.Env, "HOME="+s.Dir)
	folder := ".config"
	if runtime.GOOS == "darwin" {
		folder = "Library/Application Support"
	}
	s.Write(folder+"/muster/config.toml", file)
	return s
}

func TestFlagsWinOverTheFileOfDefaults(t *testing.T) {
	t.Parallel()
	s := withDefaults(t, "jobs = 1\ntag = true\nenv = ['A=1', 'B=2']\nblock = '1M'\n[run]\nline-buffer = true\nnull = true\n")
	expect(t, s.Pipe("x\x00y", "run", "echo $A$B{%}"), 0, "x\t121\ny\t121\n")
	expect(t, s.Run("run", "--tag=false", "--env", "B=3", "echo $A$B", ":::", "x"), 0, "3 x\n")
	expect(t, s.Run("run", "--tag=false", "-P2", "--dry-run", "{%}", ":::", "x", "y"), 0, "1\n2\n")
	expect(t, s.Run("run", "--tag=false", "--once", "--speculate", "echo $A"), 0, "1\n")
	expect(t, s.Run("run", "--config", "off", "echo $A", ":::", "x"), 0, "x\n")
	s.Write("other", "resume = true")
	expect(t, s.Script("MUSTER_CONFIG=other muster run echo ::: x"), 255, "", "need --joblog", "resume is set in other, line 1")
	expect(t, s.Run("run", "--config", "absent", "echo", ":::", "x"), 255, "", "absent")
}

func TestABadLineOfDefaultsIsNamed(t *testing.T) {
	t.Parallel()
	s := withDefaults(t, "jobs = 2\nmem = 'lots'\n")
	expect(t, s.Run("run", "echo", ":::", "x"), 255, "", "config.toml, line 2", "512M")
	s = withDefaults(t, "[run]\ntime = 5\n")
	expect(t, s.Run("status"), 255, "", "config.toml, line 2", "did you mean timeout")
	s.Must("version")
}

func TestDefaultsNameADriverAndLeaveExistingJobsAlone(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	s := withDefaults(t, fmt.Sprintf("driver = %q\nsecret_file = %q\n", c.Address, c.SecretFile())+
		"mem = '100M'\njoblog = 'log'\nbar = true\ngpu-ids = [0]\n[executor]\nhost = 'filed'\n[driver]\nretention = '1d'\n[status]\nlimit = 5")
	s.Start("executor")
	const where = "echo $MUSTER_HOST | grep -c ^filed; true"
	expect(t, s.Run("run", "--once", where), 0, "1\n")
	expect(t, s.Run("run", "--driver", "off", "--once", where), 0, "0\n")
	expect(t, s.Script("MUSTER_DRIVER=off muster run --once '"+where+"'"), 0, "0\n")
	for _, args := range [][]string{{"submit", "--once", "true"}, {"status"}, {"executor"}, {"launch", "ssh", ":"}} {
		expect(t, s.Script("MUSTER_DRIVER=off muster "+strings.Join(args, " ")), 255, "", "needs a driver")
	}

	if got := s.Run("submit", "--once", "true"); got != (harness.Result{Stdout: "2\n"}) || c.Status("2").Needs.Memory != 100<<20 {
		t.Errorf("%+v gives %+v", got, c.Status("2"))
	}
	job := c.Submit("--mem", "200M", "--once", "false")
	s.Run("wait", job)
	if s.Must("retry", job); c.Status(job).Needs.Memory != 200<<20 {
		t.Errorf("a retry changed the job to %+v", c.Status(job).Needs)
	}
	if offered := strings.Fields(s.Must("__complete", "status", "")); !slices.Contains(offered, job) {
		t.Errorf("completion offers %q", offered)
	}
}
