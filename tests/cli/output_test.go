package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster/muster/tests/harness"
)

func TestATaskStartsAsSoonAsItsLineArrives(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		for want, args := range map[string][]string{"a\n": {"echo"}, "echo a\n": {"--dry-run", "echo"}, "A\n": {"--pipe", "-N1", "tr a A"}} {
			command := s.Command(append([]string{"run"}, args...)...)
			stdin, _ := command.StdinPipe()
			run := s.Spawn(command)
			_, _ = io.WriteString(stdin, "a\n")
			harness.Eventually(t, "the first result is printed", func() bool { return run.Stdout() == want })
			_ = stdin.Close()
			expect(t, run.Wait(), 0, want)
		}
	})
}

func TestLineBufferPrintsWholeLinesWhileTasksRun(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		run := s.Start("run", "-j2", "-k", "--lb", "--tag", "printf 'one\\ntw'; "+gate("{}")+"; echo o", ":::", "a", "b")
		harness.Eventually(t, "the first task's line is printed", func() bool { return run.Stdout() == "a\tone\n" })
		s.Write("a", "")
		harness.Eventually(t, "the second task has its turn", func() bool { return run.Stdout() == "a\tone\na\ttwo\nb\tone\n" })
		s.Write("b", "")
		expect(t, run.Wait(), 0, "a\tone\na\ttwo\nb\tone\nb\ttwo\n")
	})
}

func TestLongLinesAreNeverSpliced(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		for _, mode := range []string{"--group", "--line-buffer"} {
			got := s.Must("run", "-j3", mode, "echo {}; for i in 1 2; do head -c 1500000 /dev/zero | tr '\\0' {}; sleep 0.1; echo; done", ":::", "a", "b", "c")
			for line := range strings.Lines(got) {
				if strings.Trim(line, line[:1]) != "\n" {
					t.Fatalf("%s: a line of %c has other text in it", mode, line[0])
				}
			}
			if len(got) != 3*(2+2*1500001) {
				t.Errorf("%s: %d bytes", mode, len(got))
			}
		}
	})
}

func TestOrderIsKeptBehindASlowTask(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		task := "if [ {} = 1 ]; then " + gate("60") + "; fi; yes {} | head -20000; touch {}"
		expect(t, s.Script("seq 200 | muster run -k -j3 '"+task+"' | uniq -c | awk '$1 == 20000 && $2 == NR' | wc -l | tr -d ' '"), 0, "200\n")
	})
}

func TestOutputThatCannotBeWrittenIsNoSuccess(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("this system has no /dev/full")
	}
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		expect(t, s.Script("muster run --joblog log echo ::: a > /dev/full"), 255, "", "no space left")
		expect(t, s.Script("muster run --joblog log --resume echo ::: a"), 0, "a\n")
		expect(t, s.Script("muster run --joblog /dev/full true ::: a"), 255, "", "job log")
	})
}

func TestJSONRecords(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		got := s.Run("run", "-k", "--json", "--retries", "2", "printf %s {1}; seq {2} >&2; exit $(({#}-1))", ":::", "é\"", "\xff", ":::+", "1", "50000")
		var records [2]struct {
			Task, Exit, Attempt         int
			Args                        []string
			Host, Stdout, Stderr, Error string
			Started, Ended              time.Time
			PeakMemory                  uint64   `json:"peak_memory"`
			ArgsBase64                  [][]byte `json:"args_base64"`
			StdoutBase64                []byte   `json:"stdout_base64"`
		}
		lines := strings.Split(strings.TrimSuffix(got.Stdout, "\n"), "\n")
		if err := json.Unmarshal([]byte("["+strings.Join(lines, ",")+"]"), &records); err != nil || len(lines) != 2 || got.Exit != 1 {
			t.Fatalf("%v in %.500v", err, got)
		}
		if r := records[0]; fmt.Sprint(r.Task, r.Exit, r.Attempt, r.Args, r.Stdout, r.Stderr) != "1 0 1 [é\" 1]é\"1\n" || r.Host == "" || r.PeakMemory == 0 || !r.Ended.After(r.Started) {
			t.Errorf("first: %s", lines[0])
		}
		if r := records[1]; r.Attempt != 2 || r.Error != "exit 1" || string(r.StdoutBase64) != "\xff" || string(r.ArgsBase64[0]) != "\xff" || !strings.HasSuffix(r.Stderr, "\n50000\n") {
			t.Errorf("second: %.500s", lines[1])
		}
	})
}

func TestProgressInAPipeOnlyWhenAsked(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		if got := s.Run("run", "sleep", ":::", "0.6"); got != (harness.Result{}) {
			t.Errorf("unasked: %+v", got)
		}
		got := s.Run("run", "--bar", "echo", ":::", "a")
		if expect(t, got, 0, "a\n", "1/1 done, 0 running, 0 failed"); strings.ContainsAny(got.Stderr, "\r\x1b") {
			t.Errorf("terminal codes in a pipe: %q", got.Stderr)
		}
	})
}

func TestAnyBytesArriveUnchanged(t *testing.T) {
	part := rapid.OneOf(rapid.ByteMin(1), rapid.SampledFrom([]byte("'\"`$(){}\\ \n\r*;!#-")))
	values := rapid.SliceOfN(rapid.SliceOf(part), 150, 150).Example(1)
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		var stdin, want strings.Builder
		for _, value := range values {
			fmt.Fprintf(&stdin, "%s\x00", value)
			fmt.Fprintf(&want, "%[1]s\x00x%[1]s\x00<%[1]s>\x00<%[1]s>\x00%[1]s.\x00", value)
		}
		expect(t, s.Pipe(stdin.String(), "run", "-k0", `printf '%s\0' {} x{1} "<{}>" '<{-1}>' "$(printf %s. {})"`), 0, want.String())
	})
}
