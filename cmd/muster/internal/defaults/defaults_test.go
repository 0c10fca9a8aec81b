package defaults

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// outcome applies a file to a command line of a small program, and lists the flags that differ from their presets.
func outcome(t testing.TB, file, line string) (string, error) {
	root := &cobra.Command{Use: "muster"}
	for _, name := range []string{"run", "submit", "retry", "status", "driver"} {
		cmd := &cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}}
		root.AddCommand(cmd)
		flags := cmd.Flags()
		flags.String("driver", "", "")
		flags.Int("jobs", 0, "")
		flags.Bool("keep-order", false, "")
		flags.Bool("ungroup", false, "")
		flags.StringArray("env", nil, "")
		flags.String("ok-exit", "", "`CODES`")
		cmd.MarkFlagsMutuallyExclusive("keep-order", "ungroup")
		switch name {
		case "status":
			flags.String("user", "", "")
		case "submit":
			Exclude(cmd, "keep-order")
		}
	}
	cmd, args, err := root.Find(strings.Fields(line))
	if err = errors.Join(err, cmd.ParseFlags(args)); err != nil {
		t.Fatal(err)
	}
	d := Defaults{General: map[string]string{"driver": "TEST_DRIVER"}, Shared: []string{"run", "submit"}, Explicit: []string{"retry"}}
	err = d.applyText(cmd, []byte(file))
	var set []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.String() != flag.DefValue {
			set = append(set, fmt.Sprint(flag.Name, "=", flag.Value))
		}
	})
	return strings.Join(set, " "), err
}

var goodFiles = []struct{ file, line, want string }{
	{"jobs = 4\ndriver = 'h'", "run", "driver=h jobs=4"},
	{"jobs = 4\ndriver = 'h'", "retry", "driver=h"},
	{"jobs = 4\ndriver = 'h'", "status", "driver=h"},
	{"jobs = 4", "run --jobs 2", "jobs=2"},
	{"jobs = 4\n[run]\njobs = 0x10", "run", "jobs=16"},
	{"jobs = 1_000\n[run]\njobs = 5", "submit", "jobs=1000"},
	{"run = { jobs = 5 }\nstatus.user = 'me'", "status", "user=me"},
	{"driver = 'h'\n[driver]\njobs = 1", "driver", "driver=h jobs=1"},
	{"\ufeff# note\r\n\r\n[RUN]\r\nKeep_Order = true\r\n--jobs = 3", "run", "jobs=3 keep-order=true"},
	{"\xff\xfej\x00o\x00b\x00s\x00=\x003\x00", "run", "jobs=3"},
	{"keep-order = true", "run --keep-order=false", ""},
	{"keep-order = true", "run --ungroup", "ungroup=true"},
	{"keep-order = true", "submit", ""},
	{"keep-order = true\n[run]\nungroup = true", "run", "ungroup=true"},
	{"env = ['A', 'B']", "run", "env=[A,B]"},
	{"env = ['A', 'B']", "run --env C", "env=[C]"},
	{"env = 'A'\n[run]\nenv = []", "run", ""},
	{"env = 'A'\n[run.env]\nb_C = 1\nD = 'x'", "run", "env=[b_C=1,D=x]"},
	{"ok-exit = [0, 1]", "run", "ok-exit=0,1"},
	{"env = ['~/a', 'b~/']", "run", "env=[/home/a,b~/]"},
}

func TestWhatAFileSets(t *testing.T) {
	t.Setenv("HOME", "/home")
	for _, c := range goodFiles {
		if got, err := outcome(t, c.file, c.line); got != c.want || err != nil {
			t.Errorf("%q with %q sets %q (%v), want %q", c.line, c.file, got, err, c.want)
		}
	}
	t.Setenv("TEST_DRIVER", "other")
	if got, err := outcome(t, "[run]\ndriver = 'h'", "run"); got != "" || err != nil {
		t.Errorf("in spite of the variable it sets %q (%v)", got, err)
	}
}

var badFiles = map[string]string{
	"\njobs = 4G":                       "line 2: this is not TOML",
	"\r\n\r\njobs":                      "line 3: this is not TOML",
	"env = ['a',\n'b":                   "line 2: this is not TOML",
	"[[run]]":                           "line 1: write the table with single brackets",
	"\njbos = 4":                        `line 2: there is no option "jbos"; did you mean jobs?`,
	"[status]\nusr = 'a'":               `line 2: there is no option "usr" for [status]; did you mean user?`,
	"[sumbit]":                          `line 1: there is no command "sumbit"; did you mean submit?`,
	"user = 'a'":                        "line 1: user has no meaning here; put it under [status]",
	"[retry]\njobs = 1":                 "line 2: `muster retry` takes no default for --jobs",
	"keep-order = 'yes'":                "line 1: keep-order takes true or false",
	"jobs = true":                       "line 1: jobs takes a value",
	"jobs = [1, 2]":                     "line 1: jobs takes one value, not a list",
	"jobs = 2020-01-01":                 "line 1: jobs takes text in quotes or a number",
	"[jobs]":                            "line 1: jobs takes a value, not a table",
	"\n\njobs = 'many'":                 `line 3: "many" is no value for jobs`,
	"jobs = 1\nJobs = 2":                "line 2: jobs is set already, in line 1",
	"keep-order = true\nungroup = true": "line 2: ungroup cannot go with keep-order of line 1",
}

func TestABadLineIsNamed(t *testing.T) {
	for file, want := range badFiles {
		if _, err := outcome(t, file, "run"); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", file, err, want)
		}
	}
}

func FuzzEveryFaultHasALine(f *testing.F) {
	for _, c := range goodFiles {
		f.Add(c.file)
	}
	for file := range badFiles {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		_, err := outcome(t, file, "run")
		if fault, ok := errors.AsType[*lineError](err); err != nil && (!ok || fault.line < 1 || fault.line > strings.Count(file, "\n")+1) {
			t.Errorf("%q gives %v", file, err)
		}
	})
}
