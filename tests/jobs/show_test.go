package jobs

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func (c *cluster) show(job, task string) (detail client.TaskDetail) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Must("show", job, task, "--json")), &detail); err != nil {
		c.T.Fatal(err)
	}
	return detail
}

func (c *cluster) history(job, task string) (history string) {
	for _, a := range c.show(job, task).Attempts {
		history += fmt.Sprintf("%d %s %s; ", a.Attempt, a.Host, a.Outcome)
	}
	return history
}

// byHand runs a task's script from another folder, with input that it must not read.
func (c *cluster) byHand(job string, task any) harness.Result {
	c.T.Helper()
	c.Write("task.sh", c.Must("show", job, fmt.Sprint(task), "--script"))
	return c.Script(`script=$PWD/task.sh; cd /; echo stray | bash "$script"`)
}

func (c *cluster) mustScript(line string) string {
	c.T.Helper()
	result := c.Script(line)
	if result.Exit != 0 {
		c.T.Fatalf("%s gave %+v", line, result)
	}
	return strings.TrimSpace(result.Stdout)
}

func TestShowFollowsATaskThroughItsAttempts(t *testing.T) {
	c := idle(t)
	job := c.Submit("--retries", "3", "--mem", "200M", "--timeout", "1h", "--env", "COLOUR=red\x1b[2J",
		`[ $MUSTER_ATTEMPT = 1 ] && exit 3; echo >>ran; sleep 600 # {}`, ":::", "a")
	mentions(t, c.Must("show", job, "1"), "state waiting", "sleep 600 # a", "folder "+c.Dir, `variables COLOUR=red\x1b[2J`,
		"limits 1 core, 200MiB of memory, timeout 1h0m0s, 3 attempts", "attempts none")

	c.staffed().awaitStarts(1)
	same(t, "the attempts", c.history(job, "1"), "1 alpha failed; 2 alpha running; ")
	c.Must("cancel", "--kill", job)
	harness.Eventually(t, "the attempt has stopped", func() bool { return c.history(job, "1") == "1 alpha failed; 2 alpha stopped; " })
	mentions(t, c.Must("show", job, "1"), "state cancelled", "failed: exit 3")

	c.refused("job 1 has no task 2: it has 1", "show", job, "2")
	c.refused("numbered from 1", "show", job, "0")
	c.refused("a task's number", "show", job)
	c.refused("leave one out", "show", job, "1", "--json", "--script")
}

func TestAScriptPrintsWhatItsTaskDid(t *testing.T) {
	c := working(t)
	c.Write("hostile", "a b\x00'$(touch hacked)\"`touch hacked`\n\\;* ~\t\x1b\xff é\u202e\x00")
	c.Write("table.csv", "lr,the name\n-1.5,\"x 'y'.txt\"\n")
	c.mustScript(`mkdir "in a b" bin; ln -s "$(type -P sh)" bin/own`)
	for _, submit := range []string{
		`-0 -a hostile printf '%s-'`,
		`-0 -a hostile 'printf "%s-" {} "<{}>" {.} {/} {#} {%}; cat; echo {} >&2; exit 3'`,
		`-0 -a hostile "bash -c 'echo {}'"`,
		`-0 -a hostile -q printf '%s;$HOME' {}`,
		`-0 -a hostile --shell sh 'echo $0 $#; printf %s {}'`,
		`-0 -a hostile $'cat <<END\n{}\nEND'`,
		`-N 2 'printf "%s-" x{}y {2}' ::: 'a b' c d`,
		`--csv --header : -a table.csv 'echo {lr} {the name.} {2}'`,
		`-I @ --plus 'echo @ {..}' ::: a.tar.gz`,
		`::: 'echo one; echo two'`,
		`--workdir 'in {}' 'pwd; echo $PWD {}' ::: 'a b'`,
		`--shell bin/own --workdir bin 'echo $0 {}' ::: a`,
		`--pipefail 'false | echo {}' ::: a`,
		`--env f --env V --env 'a.b=c' --env 'OPTIND=x[$(touch hacked)]' --env UID=7 'f {}; printenv V a.b' ::: a`,
		`--env PATH=/nowhere 'echo $PATH {}' ::: a`,
		`'env | grep -E "^(MUSTER_(JOB|TASK|ATTEMPT|HOST|EXECUTOR)|PARALLEL_[A-Z]*)=" | sort # {}' ::: a b`,
		`--pipe -a hostile 'od -c; echo {#}'`,
		`'printf %s {} {} {} | cksum' ::: "$(printf '%050000d')"`,
	} {
		job := c.mustScript(`f() { echo "f: $1"; }; export -f f; export V=$'it\'s\n$x'; muster submit ` + submit)
		c.Run("wait", job)
		var records []struct{ Task, Exit int }
		if err := json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(c.Must("logs", job, "--json")), "\n", ",")+"]"), &records); err != nil || len(records) == 0 {
			t.Fatalf("%s has no results: %v", submit, err)
		}
		for _, record := range records {
			want := c.Run("logs", job, "--task", fmt.Sprint(record.Task))
			if want.Exit = record.Exit; want.Stdout == "" {
				t.Fatalf("%s printed nothing: %+v", submit, want)
			}
			same(t, submit, c.byHand(job, record.Task), want)
		}
	}
	same(t, "a value has run", c.exists("hacked"), false)
}

func TestAScriptReplacesOutputFilesOnlyOnSuccess(t *testing.T) {
	c := working(t)
	c.Write("code", "4")
	job := c.finish(0, "--ok-exit", "4", "--stdout", "out/{}.log", "--stderr", "out/{}.log", "echo {}; cat code >&2; exit $(cat code)", ":::", "a b")
	c.mustScript("rm -r out")
	same(t, "a success", c.byHand(job, 1), harness.Result{Exit: 4})
	same(t, "its file", c.Read("out/a b.log"), "a b\n4")

	c.Write("code", "5")
	failure := c.byHand(job, 1)
	same(t, "the exit code of a failure", failure.Exit, 5)
	mentions(t, failure.Stderr, "its output stays in", ".log.partial-")
	same(t, "the file after a failure", c.Read("out/a b.log"), "a b\n4")

	job = c.finish(0, "--stdout", os.DevNull, "--stderr", "{}.err", "echo out; echo {} >&2", ":::", "e")
	c.mustScript("rm e.err")
	same(t, "with two files", c.byHand(job, 1), harness.Result{})
	same(t, "its stderr", c.Read("e.err"), "e\n")
}

func TestAScriptIsRefusedWhereItWouldMislead(t *testing.T) {
	c := working(t)
	c.Write("big", numbers(1, 30_000))
	job := c.finish(1, "--pipe", "-a", "big", "wc -l; test -e mended")
	same(t, "the block of a failed task", strings.TrimSpace(c.byHand(job, 1).Stdout), "30000")
	c.Write("mended", "")
	c.Must("retry", job)
	c.Must("wait", job)
	harness.Eventually(t, "the block is gone", func() bool { return c.Run("show", job, "1", "--script").Exit != 0 })
	c.refused("that task 1 read is gone", "show", job, "1", "--script")

	job = c.finish(1, "echo $(({}))", ":::", "x")
	mentions(t, c.Must("show", job, "1"), "cannot run", "only an integer")
	c.refused("task 1 cannot run", "show", job, "1", "--script")
}

func TestAnothersVariablesAreHiddenWithoutForce(t *testing.T) {
	c := idle(t)
	other := "--map-user=65534" // in a user namespace the same person has another name
	if os.Getuid() != 0 {
		other = "--map-root-user"
	}
	submit := c.Program(harness.Need(t, "unshare"), "-U", other, harness.Binary(t), "submit", "--env", "TOKEN=hunter2", "echo", ":::", "a")
	if result := c.Spawn(submit).Wait(); result.Exit != 0 {
		harness.Unable(t, "cannot submit in a user namespace: "+result.Stderr)
	}
	for _, shown := range []string{c.Must("show", "1", "1"), c.Must("show", "1", "1", "--json")} {
		if !strings.Contains(shown, "TOKEN") || strings.Contains(shown, "hunter2") {
			t.Errorf("want the name without the value:\n%s", shown)
		}
	}
	c.refused("use --force", "show", "1", "1", "--script")
	mentions(t, c.Must("show", "1", "1", "--force"), "TOKEN=hunter2")
	mentions(t, c.Must("show", "1", "1", "--force", "--script"), "export TOKEN=hunter2")
}
