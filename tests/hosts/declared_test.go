package hosts

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestTasksWithDeclaredFilesAvoidAHostThatCannotReachThem(t *testing.T) {
	for name, lack := range map[string]struct {
		args   []string
		reason string
	}{
		"folder": {[]string{"--workdir", "shared/work", "--input", "{}", "echo $MUSTER_HOST $MUSTER_ATTEMPT; : {}"}, "cannot run in the folder"},
		"input":  {[]string{"--input", "shared/work/{}", "echo $MUSTER_HOST $MUSTER_ATTEMPT; : {}"}, "does not exist"},
		"output": {[]string{"--output", "shared/out/{}", "touch shared/out/{} && echo $MUSTER_HOST $MUSTER_ATTEMPT"}, "cannot write in the folder"},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t)
			mkdir(t, c.Path("shared/work"))
			for i := 1; i <= 10; i++ {
				c.Write("shared/work/"+strconv.Itoa(i), "")
			}
			c.StartExecutor("good", "--cpus", "1")
			hidden := startWithout(c, "bad", c.Path("shared"))
			if err := os.WriteFile(filepath.Join(hidden, "out"), nil, 0o666); err != nil { // no folder can be made there
				t.Fatal(err)
			}
			release := occupy(c, "good")
			job := c.Submit(numbered(10, lack.args...)...)
			expectWords(t, c.AwaitWhy(job, "on host bad"), lack.reason)
			release()
			c.Must("wait", job)
			if got := c.Must("logs", job); got != strings.Repeat("good 1\n", 10) {
				t.Errorf("the tasks printed %q", got)
			}
		})
	}
}

func TestACommandThatFindsItsOutputsDiskFullRunsElsewhere(t *testing.T) {
	c := startCluster(t)
	c.StartExecutor("good", "--cpus", "1")
	mkdir(t, c.Path("shared"))
	hidden := startWithout(c, "bad", c.Path("shared"))
	if err := os.WriteFile(filepath.Join(hidden, "filler"), make([]byte, 1<<20), 0o666); err != nil {
		t.Fatal(err)
	}
	release := occupy(c, "good")
	job := c.Submit(numbered(5, "--output", "shared/out/{}", "echo {} > shared/out/{}")...)
	expectWords(t, c.AwaitWhy(job, "on host bad"), "no space left")
	release()
	c.Must("wait", job)
}

func TestAnInputThatNoHostHasFailsWithoutWaitingForABusyOne(t *testing.T) {
	c := startCluster(t)
	c.StartExecutor("idle", "--cpus", "2")
	c.StartExecutor("busy", "--cpus", "1")
	occupy(c, "busy")
	for i := 21; i <= 30; i++ {
		c.Write(strconv.Itoa(i), "")
	}
	got := c.Run(numbered(30, "run", "--input", "{}", "echo")...)
	if expectWords(t, got.Stderr, "does not exist"); got.Exit != 20 || strings.Count(got.Stdout, "\n") != 10 {
		t.Errorf("with a third of the inputs: %+v", got)
	}
	got = c.Run("run", "--workdir", "nowhere", "--input", "{}", "echo", ":::", "21")
	expectWords(t, got.Stderr, "cannot run in the folder", "nowhere")
}
