package cli

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/tests/harness"
)

// terminal is a pseudo-terminal of 80 columns with a script running in it.
type terminal struct {
	process *harness.Process
	drained chan struct{}

	mu      sync.Mutex
	written []byte
}

func startInTerminal(t *testing.T, s *harness.Shell, script string) *terminal {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		harness.Unable(t, err.Error())
	}
	t.Cleanup(func() { _ = master.Close() })
	fd := int(master.Fd())
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) != nil || unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}) != nil {
		t.Fatal("cannot set up a pseudo-terminal")
	}
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer slave.Close()
	command := s.Program(harness.Need(t, "bash"), "-c", script)
	command.Stdin, command.Stdout, command.Stderr = slave, slave, slave
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	term := &terminal{process: s.Spawn(command), drained: make(chan struct{})}
	go func() {
		defer close(term.drained)
		for buffer := make([]byte, 4096); ; {
			n, err := master.Read(buffer)
			if err != nil {
				return
			}
			term.mu.Lock()
			term.written = append(term.written, buffer[:n]...)
			term.mu.Unlock()
		}
	}()
	return term
}

func (term *terminal) raw() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return string(term.written)
}

// overwritten matches colours, and whatever a carriage return lets the rest of its line replace.
var overwritten = regexp.MustCompile(`(?m)^.*\r|\x1b\[[0-9]*[mK]`)

// shown is the text that is on the screen.
func (term *terminal) shown() string {
	return overwritten.ReplaceAllString(strings.ReplaceAll(term.raw(), "\r\n", "\n"), "")
}

func (term *terminal) finish() string {
	term.process.Wait()
	<-term.drained
	return term.shown()
}

func TestTheBarStepsAsideForOutput(t *testing.T) {
	t.Parallel()
	for _, colour := range []string{"", "NO_COLOR=1"} {
		s := harness.NewShell(t)
		term := startInTerminal(t, s, colour+" muster run -j1 '"+gate("{}")+"; echo {}; [ {} = b ]' ::: a b")
		harness.Eventually(t, "the bar is drawn", func() bool { return strings.Contains(term.shown(), "0/2 done, 1 running") })
		s.Write("a", "")
		harness.Eventually(t, "the bar has moved down", func() bool {
			return strings.HasPrefix(term.shown(), "a\n[==========          ] 1/2 done, 1 running, 1 failed")
		})
		s.Write("b", "")
		if got := term.finish(); !strings.HasPrefix(got, "a\nb\nmuster: 1 of 2 tasks failed\n") {
			t.Errorf("the screen shows:\n%s", got)
		}
		if coloured := strings.Contains(term.raw(), "\x1b[31m"); coloured != (colour == "") {
			t.Errorf("with %q, coloured is %t", colour, coloured)
		}
	}
}

func TestNoBarCoversAnUnfinishedLineOrAnotherProgramsOutput(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		"muster run -j1 'sleep {}; printf {}' ::: 0 0.8":  "00.8",
		"muster run 'sleep {}; echo {}' ::: 0.8 | tr . ,": "0,8\r\n",
	} {
		term := startInTerminal(t, harness.NewShell(t), script)
		if term.finish(); !strings.HasSuffix(term.raw(), want) || strings.Contains(script, "|") && term.raw() != want {
			t.Errorf("%s wrote %q", script, term.raw())
		}
	}
}

func TestManyFailuresAreKeptForARerun(t *testing.T) {
	t.Parallel()
	const fails = "'[ -e mended -o {1} -le 200 ] && echo {}'"
	for _, c := range []struct{ run, want string }{
		{"seq 500 | muster run -k " + fails, "seq 201 500"},
		{"seq 500 | muster run -k -n2 " + fails + " :::: - ", "seq 201 500 | paste -d' ' - -"},
		{"(echo n,m; seq -f '%g,\"a,b\"' 500) | muster run -k --csv --header : " + fails, "seq -f '%g a,b' 201 500"},
	} {
		s := harness.NewShell(t)
		advice := startInTerminal(t, s, c.run).finish()
		expect(t, s.Script("touch mended; "+pasted(t, advice)), 0, s.Script(c.want).Stdout)
	}
}
