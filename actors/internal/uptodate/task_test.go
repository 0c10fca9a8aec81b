package uptodate

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/actors/internal/umask"
	"github.com/muster/muster/messages"
)

// situation is all that a check depends on, beside the files.
type situation struct {
	messages.Command
	environ []string
	values  template.Values
	stdin   []byte
	known   messages.Staleness
}

func (s *situation) check(t *testing.T) (*Task, string) {
	t.Helper()
	parsed, err := template.Parse(s.Words, template.SyntaxOf(&s.Command))
	must(t, err)
	job, err := new(Records).NewJob(&s.Command, parsed, s.environ)
	must(t, err)
	task, err := job.Task(s.values, nil, s.stdin)
	must(t, err)
	reason, err := task.Check(s.known)
	if err != nil {
		return task, err.Error()
	}
	return task, reason
}

func (s *situation) shell(t *testing.T, script string) {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = s.Dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
}

// run launches the task and lets a script do its work.
func (s *situation) run(t *testing.T, script string) (warning string) {
	t.Helper()
	task, _ := s.check(t)
	must(t, task.Launch(t.Context(), umask.Mask{}))
	s.shell(t, script)
	must(t, task.Verify())
	return task.Record()
}

const work = "echo made > out/a; mkdir -p out/tree; echo leaf > out/tree/leaf"

func newSituation(t *testing.T) *situation {
	s := &situation{
		Command: messages.Command{
			Words: []string{`step {} {%} "$NAMED" $((SUM + 1)) $MUSTER_JOB`}, Dir: t.TempDir(), Env: []string{"SENT=1"},
			Inputs: []string{"in/{}", "link", "ref"}, Outputs: []string{"out/{}", "out/tree/"},
		},
		environ: []string{"BASH_FUNC_step%%=() { echo ${INNER:-x}; }"},
		values:  template.Values{Args: []string{"a"}, Number: 1, Slot: 1},
	}
	s.shell(t, "mkdir -p in ref/deep; echo one > in/a; echo t > target; ln -s target link; echo r > ref/deep/r; ln -s .. ref/deep/loop")
	return s
}

func TestWhatMakesATaskRunAgain(t *testing.T) {
	set := func(entry string) func(*situation) {
		return func(s *situation) { s.environ = append(s.environ, entry) }
	}
	for name, c := range map[string]struct {
		script string
		change func(*situation)
		want   string
	}{
		"nothing":                   {},
		"another slot and number":   {change: func(s *situation) { s.values.Slot, s.values.Number = 2, 9 }},
		"a variable not named":      {change: set("OTHER=1")},
		"another job":               {change: set("MUSTER_JOB=8")},
		"permissions":               {script: "chmod 600 in/a out/a"},
		"a passing file":            {script: "touch ref/tmp; rm ref/tmp"},
		"other spellings":           {change: func(s *situation) { s.Inputs = []string{"ref/", "./link", "in//{}", "link"} }},
		"an earlier job has run":    {change: func(s *situation) { s.known = messages.StaleWithoutInputs }},
		"the folder is moved":       {script: `mv "$PWD" "$PWD.moved"`, change: func(s *situation) { s.Dir += ".moved" }},
		"the command":               {change: func(s *situation) { s.Words[0] += " -v" }, want: "its command has changed"},
		"the shell":                 {change: func(s *situation) { s.Shell = "sh" }, want: "its command has changed"},
		"its standard input":        {change: func(s *situation) { s.stdin = []byte("x") }, want: "its command has changed"},
		"a named variable":          {change: set("NAMED="), want: "variables"},
		"a variable in a sum":       {change: set("SUM=2"), want: "variables"},
		"a function":                {change: set("BASH_FUNC_step%%=() { :; }"), want: "variables"},
		"a function's variable":     {change: set("INNER=2"), want: "variables"},
		"a sent variable":           {change: func(s *situation) { s.Env = []string{"SENT=2"} }, want: "variables"},
		"an older input":            {script: "touch -t 200101010000 in/a", want: `input "in/a" has changed`},
		"only an input's size":      {script: "cp -p in/a old; echo >> in/a; touch -r old in/a", want: `input "in/a" has changed`},
		"a link's target":           {script: "echo more >> target", want: `input "link" has changed`},
		"a file deep in a folder":   {script: "echo more >> ref/deep/r", want: `input "ref" has changed`},
		"a name in a folder":        {script: "mv ref/deep/r ref/deep/s", want: `input "ref" has changed`},
		"an input is a pipe":        {script: "rm in/a; mkfifo in/a", want: "neither a file nor a folder"},
		"an input is gone":          {script: "rm target", want: `its input "link" does not exist`},
		"one input fewer":           {change: func(s *situation) { s.Inputs = s.Inputs[1:] }, want: "other files"},
		"an output is cut":          {script: ": > out/a", want: `output "out/a" has changed`},
		"an output is gone":         {script: "rm out/a", want: `output "out/a" does not exist`},
		"a part of an output":       {script: "rm out/tree/leaf", want: `output "out/tree" has changed`},
		"no output":                 {change: func(s *situation) { s.Outputs, s.StdoutFile = nil, os.DevNull }, want: "declares no output"},
		"--rerun":                   {change: func(s *situation) { s.Rerun = true }, want: "--rerun"},
		"a retry":                   {change: func(s *situation) { s.known = messages.Stale }, want: "retried"},
		"the record is overwritten": {script: "for log in .muster-*/*.log; do seq 100 > $log; done", want: "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSituation(t)
			if warning := s.run(t, work); warning != "" {
				t.Fatal(warning)
			}
			if s.shell(t, c.script); c.change != nil {
				c.change(s)
			}
			if _, got := s.check(t); !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("the reason is %q, want %q", got, c.want)
			}
		})
	}
}

func (s *situation) expect(t *testing.T, want string) {
	t.Helper()
	if _, got := s.check(t); got != want {
		t.Fatalf("the reason is %q, want %q", got, want)
	}
}

func TestAnInputThatIsEditedDuringTheRunCounts(t *testing.T) {
	s := newSituation(t)
	s.run(t, work+"; echo two >> in/a")
	s.expect(t, `its input "in/a" has changed`)
}

func TestALaunchErasesTheSuccess(t *testing.T) {
	s := newSituation(t)
	s.run(t, work)
	task, _ := s.check(t)
	must(t, task.Launch(t.Context(), umask.Mask{}))
	s.expect(t, "its last run did not succeed")
}

func TestALaunchCountsAlsoIfTheRecordIsOutOfReach(t *testing.T) {
	s := newSituation(t)
	s.run(t, work)
	s.shell(t, "mv "+recordFolder+" saved; touch "+recordFolder)
	task, _ := s.check(t)
	must(t, task.Launch(t.Context(), umask.Mask{}))
	if warning := task.Record(); !strings.Contains(warning, "cannot be recorded") {
		t.Errorf("the warning is %q", warning)
	}
	s.shell(t, "rm "+recordFolder+"; mv saved "+recordFolder)
	s.expect(t, `its output "out/a" has changed`)
}

func TestOnlyAnUntouchedOutputDrawsAWarning(t *testing.T) {
	s := newSituation(t)
	s.Outputs = s.Outputs[:1]
	s.run(t, "cp -p in/a out/a")
	if warning := s.run(t, "sleep 0.02; cp -p in/a out/a"); warning != "" { // the kernel's clock moves in steps of up to 10 ms
		t.Errorf("a fresh copy: %s", warning)
	}
	if warning := s.run(t, ":"); warning != `it left its output "out/a" untouched` {
		t.Errorf("the warning is %q", warning)
	}
	s.expect(t, "")
}

func TestAFolderThatIsAnInputMayHoldTheOutputsAndTheRecord(t *testing.T) {
	s := newSituation(t)
	s.Inputs = []string{"."}
	s.run(t, work)
	s.expect(t, "")
}

func TestEachTasksFolderSharesOneRecord(t *testing.T) {
	s := newSituation(t)
	s.Inputs, s.Outputs, s.Workdir = nil, []string{"result"}, "{}"
	for _, folder := range []string{"in", "ref"} {
		s.values.Args = []string{folder}
		s.run(t, "touch "+folder+"/result")
	}
	s.values.Args = []string{"in"}
	s.expect(t, "")
	s.shell(t, "test -d "+recordFolder+"; test ! -e in/"+recordFolder)
}

func TestATaskStartsOnlyOnceAnEditWouldChangeACoarseTime(t *testing.T) {
	t.Parallel()
	s := newSituation(t)
	second := time.Now().Truncate(time.Second)
	must(t, os.Chtimes(filepath.Join(s.Dir, "in/a"), second, second))
	task, _ := s.check(t)
	if must(t, task.Launch(t.Context(), umask.Mask{})); time.Since(second) < time.Second {
		t.Error("it may start within the second in which its input was written")
	}
}
