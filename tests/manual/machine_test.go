package manual

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

// A machine is one bash that runs a page's blocks in turn, as a reader would. It has a network, a host name and
// processes of its own, so its driver can take the usual ports, and whatever it starts ends with the test.
type machine struct {
	*harness.Shell
	// notes holds each block's code, output and exit statuses, away from the reader's folder.
	notes *harness.Shell
	bash  *harness.Process
	input io.Writer
	runs  int
}

// boot makes the machine the host "head" of the manual, and records each command that fails. Its go keeps
// to the tests' own choice of cgo, since another would compile most of the dependencies again.
const boot = `PATH=$PATH:/usr/sbin:/sbin
echo '127.0.0.1 localhost head' > "$NOTES/hosts"
ip link set lo up && hostname head && mount --bind "$NOTES/hosts" /etc/hosts || exit
cgo=$CGO_ENABLED
go() { CGO_ENABLED=$cgo command go "$@"; }
set -o pipefail
trap 'echo $? >> "$NOTES/$run.exits"' ERR
`

func startMachine(t *testing.T, blocks []block) *machine {
	t.Helper()
	m := &machine{Shell: harness.NewShell(t), notes: &harness.Shell{T: t, Dir: t.TempDir()}}
	unshare := []string{"--map-root-user", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if output, err := m.Program(harness.Need(t, "unshare"), append(unshare, "sh", "-c", "PATH=$PATH:/usr/sbin:/sbin ip link set lo up")...).CombinedOutput(); err != nil {
		harness.Unable(t, "cannot make namespaces with a network: "+string(output))
	}
	m.Env = append(m.Env, "NOTES="+m.notes.Dir, "CLONE="+harness.Root())
	if slices.ContainsFunc(blocks, func(b block) bool { return b.inClone }) {
		m.shareGoCaches()
	}
	if slices.ContainsFunc(blocks, func(b block) bool { return b.language == "python" }) {
		m.Env = append(m.Env, "PYTHON="+filepath.Join(harness.Fixture(t, "python"), "bin", "python"),
			"PYTHONPATH="+filepath.Join(harness.Root(), "actors", "client", "python"), "MUSTER_BINARY="+harness.Binary(t))
	}
	if slices.ContainsFunc(blocks, func(b block) bool { return strings.Contains(b.code, "\nman ") }) {
		harness.Need(t, "man")
	}
	command := m.Program("unshare", append(unshare, harness.Need(t, "bash"))...)
	input, err := command.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	m.bash, m.input = m.Spawn(command), input
	t.Cleanup(func() {
		// When bash exits, the kernel first ends all that it started, so nothing writes to the folders as they are removed.
		if input.Close() == nil && !t.Failed() {
			m.bash.Wait()
		}
	})
	m.send(boot)
	return m
}

// shareGoCaches lets go build with no network, and without compiling everything again.
func (m *machine) shareGoCaches() {
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS", "CGO_ENABLED"} {
		ask := m.Program(harness.Need(m.T, "go"), "env", name)
		ask.Env = os.Environ()
		value, err := ask.Output()
		if err != nil {
			m.T.Fatal(err)
		}
		m.Env = append(m.Env, name+"="+strings.TrimSpace(string(value)))
	}
}

func (m *machine) send(script string) {
	if _, err := io.WriteString(m.input, script); err != nil {
		m.T.Fatal(err)
	}
}

// run runs a block to its end, and returns the name of its notes.
func (m *machine) run(b *block) string {
	m.runs++
	name, code := fmt.Sprint(m.runs), b.code
	if b.language == "python" {
		m.notes.Write(name+".py", code)
		code = `"$PYTHON" "$NOTES/$run.py"` + "\n"
	}
	if b.inClone {
		code = "cd \"$CLONE\"\n" + code + "cd \"$OLDPWD\"\n"
	}
	m.send(fmt.Sprintf("run=%s\n{\n%s} </dev/null >>\"$NOTES/$run.out\" 2>&1\necho done >\"$NOTES/$run.done\"\n", name, code))
	patience := harness.Patience
	if b.inClone {
		patience *= 4 // it may have to compile muster
	}
	for deadline := time.Now().Add(patience); m.notes.Read(name+".done") == ""; time.Sleep(10 * time.Millisecond) {
		if m.bash.Ended() || time.Now().After(deadline) {
			m.T.Fatalf("the block of line %d did not come to its end:\n%s\nIt printed:\n%s", b.line, b.code, m.printed(name))
		}
	}
	return name
}

// printed is a block's output so far, with the home folder that the manual shows.
func (m *machine) printed(name string) string {
	home := m.Env[slices.IndexFunc(m.Env, func(v string) bool { return strings.HasPrefix(v, "HOME=") })]
	return strings.ReplaceAll(m.notes.Read(name+".out"), strings.TrimPrefix(home, "HOME="), "/home/you")
}

// try runs a block, and says how it departs from the page.
func (m *machine) try(b *block) error {
	name := m.run(b)
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(50 * time.Millisecond) {
		printed, exits := m.printed(name), strings.Join(strings.Fields(m.notes.Read(name+".exits")), " ")
		if exits == b.exits && (b.shown == "" || matches(b.shown, printed)) {
			return nil
		}
		stillPrints := exits == b.exits && strings.Contains(b.code, " &\n")
		if !b.repeat && !stillPrints || time.Now().After(deadline) {
			return fmt.Errorf("line %d:\n%s\nIts failures were [%s], and should be [%s]. It printed:\n%s\nThe page shows:\n%s",
				b.line, b.code, exits, b.exits, printed[max(0, len(printed)-4000):], b.shown)
		}
		if b.repeat {
			name = m.run(b)
		}
	}
}
