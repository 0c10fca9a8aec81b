package runner

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/actors/internal/umask"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first generated template")
	seeds     = flag.Uint64("templates", 250, "how many templates to generate")
)

// generator makes templates whose results do not depend on timing. So a command that prints is piped only into
// one that reads it all, unless it prints for ever, and the commands of a pipeline share no file.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) rarely() bool { return g.IntN(10) == 0 }

func (g generator) template() string {
	steps := make([]string, 1+g.IntN(3))
	for i := range steps {
		steps[i] = g.pipeline()
	}
	return strings.Join(steps, g.pick(" && ", "&&", " &&\n"))
}

// appetite is how much of its input a command is sure to read.
type appetite int

const (
	readsLittle appetite = iota
	readsAll
	mayReadAll // it depends on whether a redirection works
)

func (g generator) pipeline() string {
	var text string
	length, next := 1+g.IntN(2)*g.IntN(3), readsAll
	for n := length - 1; n >= 0; n-- {
		if text != "" {
			text = g.pick(" | ", " | ", "|", " |& ") + text
		}
		var command string
		command, next = g.command(fmt.Sprint("out", n), next, length == 1)
		text = command + text
	}
	return text
}

func (g generator) command(file string, next appetite, alone bool) (text string, own appetite) {
	switch {
	case next == readsLittle && g.IntN(2) == 0:
		return g.pick("yes -- {}", "yes"), readsLittle
	case next != readsAll:
		return g.pick("./quit 0", "./quit 4", "./die TERM"), readsLittle
	case g.rarely():
		text = g.pick("./quit 3", "./die TERM", "./die KILL", "./die INT", "./die PIPE", "./die USR1", "missing {}", "./missing", "./in", "./sub")
	case g.IntN(3) == 0:
		text, own = g.pick("cat", "wc -c", "tr a-z A-Z", "./noisy {#}", "./bare"), readsAll
	case alone && g.rarely():
		text = g.pick("mkdir -p made", "rm -rf sub", "ln -sf /dev/stderr out0", "chmod +x in", "cp quit missing")
	default:
		text = g.pick("echo", "echo", "echo -n", "echo -e", "echo -nE", "/bin/echo", "./show", "basename -a x") + g.arguments()
	}
	for range g.IntN(2) * (1 + g.IntN(3)) {
		redirect, keepsReading := g.redirect(file, alone)
		if own == readsAll && !keepsReading {
			own = mayReadAll
		}
		if g.rarely() {
			text = redirect + " " + text
		} else {
			text += " " + redirect
		}
	}
	return text, own
}

func (g generator) arguments() (text string) {
	for range g.IntN(4) {
		text += " " + g.pick("{}", "{}", `"{}"`, "'x {}'", "a{.}b", "{#}", "{2}", "''", "-n", "2", "a#b", "'>'", `"&&"`, "--")
	}
	return text
}

// redirect returns a redirection, and whether the command is sure to run with its input unchanged.
func (g generator) redirect(file string, alone bool) (text string, keepsReading bool) {
	write := g.pick(">", "> ", "1>", ">>", "2>", "2>> ", "&>", "&>>")
	switch n := g.IntN(20); {
	case n < 3:
		return g.pick("2>&1", ">&2", "1>&2", "2>&2"), true
	case n < 5:
		return g.pick("<", "0< ") + g.pick("in", "in", "/dev/null", "absent", "sub", "to-in"), false
	case n < 7:
		return write + g.pick("absent/f", "sub", "in/f", `""`, "/dev/full", "/dev/stderr", "/dev/fd/2", "to-stderr"), false
	case n < 10:
		return write + g.pick("sub/", "made/", "to-sub/", "") + file + g.pick("", "{}", `"{/}"`), false
	case n < 12 && alone:
		return write + g.pick("old", "to-new"), true
	}
	return write + g.pick(file, file, "/dev/null"), true
}

func (g generator) values() template.Values {
	v := template.Values{Number: 7, Slot: 1}
	for range 1 + g.IntN(2) {
		v.Args = append(v.Args, g.pick("a", "a.txt", "two words", "", "-n", "-e", `a\tb`, "*", "$HOME", "it's", "a;b|c", "1", "x/y", "\n", "\xff"))
	}
	return v
}

// makePlayground fills a new folder with what generated templates name. Its scripts are links to those in scripts.
func makePlayground(t *testing.T, dir, scripts string) {
	t.Helper()
	must(t, os.RemoveAll(dir))
	must(t, os.MkdirAll(dir+"/sub", 0o777))
	must(t, os.WriteFile(dir+"/in", []byte("echo text\n"), 0o644))
	must(t, os.WriteFile(dir+"/old", []byte("old content\n"), 0o600))
	links := map[string]string{"to-in": "in", "to-sub": "sub", "to-new": "new", "to-stderr": "/dev/stderr"}
	for name := range playgroundScripts {
		links[name] = filepath.Join(scripts, name)
	}
	for name, target := range links {
		must(t, os.Symlink(target, filepath.Join(dir, name)))
	}
}

var playgroundScripts = map[string]string{
	"quit":  "#!/bin/sh\nexit $1",
	"die":   "#!/bin/sh\nkill -$1 $$",
	"noisy": "#!/bin/sh\ncat; echo noise $1 >&2",
	"show":  "#!/bin/sh\nprintf '<%s>' \"$@\" \"$PWD\" \"$(umask)\"; echo",
	"bare":  "cat; echo no first line",
}

// signalReport matches what bash and the runner say, each in its own words, of programs that were killed.
var signalReport = regexp.MustCompile(`(bash: line \d+: +\d+ .*\n( +\d+ .*\n)*|(\./die: )?(Terminated|Killed|User defined signal 1)\n)`)

var lineNumber = regexp.MustCompile(`line \d+`)

// outcome is all that a user can see of a task, in a form that compares.
func outcome(t *testing.T, got result, dir string) string {
	t.Helper()
	// The commands of a pipeline write to stderr at once, so only the bytes compare, not their order.
	stderr := []byte(lineNumber.ReplaceAllString(signalReport.ReplaceAllString(got.stderr, ""), ""))
	slices.Sort(stderr)
	var b strings.Builder
	fmt.Fprintf(&b, "%v %d %q\nstdout %q\nstderr %q\n", got.Cause, got.Code, got.Signal, got.stdout, stderr)
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, _ := entry.Info()
		content, err := os.ReadFile(path)
		fmt.Fprintf(&b, "%q %v %q\n", path, info.Mode(), content)
		return err
	}))
	return lineNumber.ReplaceAllString(b.String(), "")
}

func TestGeneratedTemplatesRunAsInBash(t *testing.T) {
	t.Parallel()
	need(t, "bash", "-c", "((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 502))")
	scripts, dir := t.TempDir(), t.TempDir()+"/playground"
	for name, content := range playgroundScripts {
		writeScript(t, filepath.Join(scripts, name), content, 0o755)
	}
	runners := [...]*Runner{newRunner(t, Config{}), newRunner(t, Config{})}
	runners[1].pidfds = false
	var sequences uint64
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		text, task := g.template(), Task{Values: g.values(), Timeout: 20 * time.Second}
		syntax := template.Syntax{Pipefail: g.IntN(2) == 0, Repeat: g.rarely(), NoAppend: true}
		cmd, err := template.Parse([]string{text}, syntax)
		must(t, err)
		// Some run as the line of a graph file. bash quotes that in its report of a signal, which a newline would break up.
		if g.IntN(4) == 0 && !slices.Contains(task.Values.Args, "\n") {
			text, task.Values.Args = "{}", []string{cmd.Line(task.Values)}
		}
		if g.rarely() {
			task.Umask = umask.Of(0o027)
		}
		r, hasInput := runners[g.IntN(2)], g.rarely()
		runWith := func(shell string) (result, string) {
			makePlayground(t, dir, scripts)
			syntax.Shell = shell
			cmd, err := template.Parse([]string{text}, syntax)
			must(t, err)
			program, err := r.Prepare(cmd, []string{"PATH=" + systemPath}, dir)
			must(t, err)
			if hasInput {
				task.Stdin = strings.NewReader("input\n")
			}
			p := start(t, program, task)
			if p.sequence != nil {
				sequences++
			}
			got := finish(p)
			return got, outcome(t, got, dir)
		}
		direct, got := runWith("")
		if inBash, want := runWith("bash"); got != want {
			t.Fatalf("-seed %d: %s with %q and %+v\ngot %s%s\nbash gives %s%s", seed, text, task.Values.Args, syntax, got, direct.stderr, want, inBash.stderr)
		}
	}
	if sequences < *seeds/2 {
		t.Errorf("only %d of %d templates ran without a shell", sequences, *seeds)
	}
}
