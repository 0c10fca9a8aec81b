package runner

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func TestOutputOfAnySizeIsCapturedWhole(t *testing.T) {
	spool := t.TempDir()
	eachWayOfWaiting(t, Config{SpoolDir: spool}, func(t *testing.T, r *Runner) {
		for _, size := range []int{0, 1, memoryOutput, memoryOutput + 1, 70_000, 3 << 20} {
			want, path := make([]byte, size), filepath.Join(t.TempDir(), "data")
			_, _ = rand.NewChaCha8([32]byte{}).Read(want)
			must(t, os.WriteFile(path, want, 0o600))
			p := start(t, prepare(t, r, "cat {} & cat {} >&2; wait"), with(path))
			if got := finish(p); got.Code != 0 || got.stdout != string(want) || got.stderr != string(want) {
				t.Fatalf("%d bytes became %d and %d: %+v", size, len(got.stdout), len(got.stderr), got.Exit)
			}
			got, small := p.Stdout().Bytes()
			if file := p.Stdout().TakeFile(); file != nil {
				p.Stdout().Close()
				got, _ = io.ReadAll(file)
				must(t, file.Close())
			}
			if small != (size <= memoryOutput) || !bytes.Equal(got, want) {
				t.Errorf("%d bytes: %d were handed over, in memory: %v", size, len(got), small)
			}
		}
	})
	t.Cleanup(func() {
		if left, _ := os.ReadDir(spool); len(left) > 0 {
			t.Errorf("spool files were left: %v", left)
		}
	})
}

func TestOutputCanBeFollowedAcrossTheMoveToAFile(t *testing.T) {
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		input, feed := io.Pipe()
		grown := make(chan struct{}, 1)
		p := start(t, prepare(t, r, "cat"), Task{Stdin: input, OnOutput: func() {
			select {
			case grown <- struct{}{}:
			default:
			}
		}})
		done := make(chan Exit)
		go func() { done <- p.Wait() }()
		want := ""
		for _, chunk := range []string{"first", strings.Repeat("x", memoryOutput), "last"} {
			_, err := io.WriteString(feed, chunk)
			must(t, err)
			for want += chunk; text(p.Stdout()) != want; {
				<-grown
			}
		}
		must(t, feed.Close())
		if exit := <-done; exit.Code != 0 {
			t.Errorf("got %+v", exit)
		}
	})
}

func TestTruncatedOutputIsNeverASuccess(t *testing.T) {
	eachWayOfWaiting(t, Config{SpoolDir: "/nonexistent"}, func(t *testing.T, r *Runner) {
		for _, c := range []struct {
			command string
			limit   int64
			cause   Cause
			size    int
		}{
			{"printf 12345", 5, Exited, 5},
			{"printf 123456", 5, OutputOverLimit, 5},
			{"printf 123; printf 456 >&2", 5, OutputOverLimit, 5},
			{"yes", 1000, OutputOverLimit, 1000},
			{"head -c 40000 /dev/zero", 0, SpoolFailed, 0},
			{"yes", 0, SpoolFailed, 0},
		} {
			got := run(t, prepare(t, r, c.command), Task{OutputLimit: c.limit})
			if got.Cause != c.cause || (got.Code == 0) != (c.cause == Exited) ||
				c.limit > 0 && len(got.stdout+got.stderr) != c.size || errors.Is(got.Err, os.ErrNotExist) != (c.cause == SpoolFailed) {
				t.Errorf("%+v: got %+v", c, got.Exit)
			}
		}
	})
}

func TestGivenFilesAreNotCaptured(t *testing.T) {
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		file, err := os.Create(filepath.Join(t.TempDir(), "out"))
		must(t, err)
		defer file.Close()
		got := run(t, prepare(t, r, "echo out; echo err >&2"), Task{Stdout: file})
		written, err := os.ReadFile(file.Name())
		if string(written) != "out\n" || got.stdout != "" || got.stderr != "err\n" {
			t.Errorf("got %q (%v) and %+v", written, err, got)
		}
	})
}

func TestInput(t *testing.T) {
	long := strings.Repeat("line\n", 200_000)
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		for command, want := range map[string]string{
			"cat": long, "head -n 1": "line\n", "true": "",
			"sleep 1000 <&0 & :": "", // the pipe stays open and full
		} {
			if got := run(t, prepare(t, r, command), Task{Stdin: strings.NewReader(long)}); got.Code != 0 || got.stdout != want {
				t.Errorf("%s: %d bytes, %+v", command, len(got.stdout), got.Exit)
			}
		}
		broken := io.MultiReader(strings.NewReader("part"), iotest.ErrReader(io.ErrUnexpectedEOF))
		got := run(t, prepare(t, r, "wc -c"), Task{Stdin: broken})
		if got.Cause != InputFailed || got.Code == 0 || got.stdout != "" || !errors.Is(got.Err, io.ErrUnexpectedEOF) {
			t.Errorf("broken input: %+v", got)
		}
	})
}
