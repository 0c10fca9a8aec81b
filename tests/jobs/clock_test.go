package jobs

import (
	"encoding/json"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// lurchingClock reads a wall clock that steps back an hour every 10 ms, for a day, and then starts
// over; each process is also a number of days off. The monotonic reading stays true.
const lurchingClock = `
import ("os"; "time"; "unsafe")

func lurchingNow() time.Time {
	now := time.Now()
	behind := uint64(now.UnixMilli()/10%24*3600) + uint64(1+os.Getpid()%5)*86400
	*(*uint64)(unsafe.Pointer(&now)) -= behind << 30 // the seconds lie above 30 bits of nanoseconds
	return now
}

func lurchingSince(t time.Time) time.Duration { return lurchingNow().Sub(t) }
func lurchingUntil(t time.Time) time.Duration { return t.Sub(lurchingNow()) }
`

// quickCompile does without optimisation in the packages that the overlay makes Go compile again.
const quickCompile = "-gcflags=./actors/...=-N -l -dwarf=false"

var toLurching = strings.NewReplacer("time.Now(", "lurchingNow(", "time.Since(", "lurchingSince(", "time.Until(", "lurchingUntil(")

// buildWithLurchingClock builds muster with an overlay that gives each of its packages that clock,
// since a test may not set the machine's.
func buildWithLurchingClock(t *testing.T) (binary string) {
	shell, replace := harness.NewShell(t), map[string]string{}
	overlay := func(path, content string) {
		shell.Write(path, content)
		replace[path] = shell.Path(path)
	}
	for _, top := range []string{"actors", "cmd"} {
		err := filepath.WalkDir(filepath.Join(harness.Root(), top), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			changed := toLurching.Replace(string(source))
			if err != nil || changed == string(source) {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.PackageClauseOnly)
			if err == nil {
				overlay(path, changed+"\nvar _ time.Time\n")
				overlay(filepath.Join(filepath.Dir(path), "lurching.go"), "package "+file.Name.Name+lurchingClock)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	description, _ := json.Marshal(struct{ Replace map[string]string }{replace})
	shell.Write("overlay.json", string(description))
	build := exec.Command("go", "build", quickCompile, "-ldflags=-w", "-overlay", shell.Path("overlay.json"), "-o", shell.Path("muster"), "./cmd/muster")
	build.Dir = harness.Root()
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return shell.Path("muster")
}

func TestAWallClockThatStepsAffectsNoTimeoutWaitOrDuration(t *testing.T) {
	c := idle(t, "--executor-timeout", "5s")
	lurching := buildWithLurchingClock(t)
	start := func(args ...string) *harness.Process { return c.Spawn(c.Program(lurching, args...)) }
	c.Driver.Kill()
	c.Driver = start(c.DriverArgs()...)
	awaitOutput(t, c.Driver.Stderr, "driver listening")
	c.executor = start("executor", "--cpus", "2", "--idle-timeout", "30m", "--lifetime", "50m")
	harness.Eventually(t, "the executor joins", func() bool { return len(c.Executors()) == 1 })

	c.Write("task", "echo $1 >>ran; sleep 0.2; [ $MUSTER_ATTEMPT = 2 ]")
	run := start("run", "--timeout", "10m", "--retries", "2", "--retry-delay", "100ms", "--delay", "50ms", "./task", ":::", "a", "b", "c").Wait()
	same(t, "exit", run.Exit, 0)
	sameWords(t, "starts", c.Read("ran"), "a a b b c c")
	for _, task := range list[client.TaskInfo](c, "1", "--tasks") {
		if task.Seconds < 0.2 || task.Seconds > harness.Patience.Seconds() {
			t.Errorf("task %d took %v seconds", task.Task, task.Seconds)
		}
	}
	if behind := time.Since(c.Status("1").Submitted); behind < time.Hour {
		t.Errorf("the driver's clock is only %v behind, so the overlay did not work", behind)
	}
	mentions(t, start("run", "--timeout", "100ms", "sleep", ":::", "1000").Wait().Stderr, "timed out")
	same(t, "the executor has left", c.executor.Ended() || strings.Contains(c.Driver.Stderr(), "executor left"), false)
}
