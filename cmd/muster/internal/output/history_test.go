package output

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster/muster/actors/client"
)

func echo(args []string, _ uint64, _ int) string { return "echo " + strings.Join(args, " ") }

func ended(number uint64, exit int, args ...string) *client.Result {
	r := &client.Result{Number: number, ExitCode: exit, Args: args}
	if exit != 0 {
		r.Failure = &client.TaskError{Kind: client.Exited}
	}
	return r
}

func extendLog(t rapid.TB, path string, results ...*client.Result) *History {
	log, err := OpenJoblog(path, true, echo, true)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	for _, r := range results {
		log.Add(r)
	}
	if err := log.Flush(); err != nil {
		t.Fatal(err)
	}
	history, err := ReadHistory(path, []int{0}, echo)
	if err != nil {
		t.Fatal(err)
	}
	return history
}

func take(h *History, values ...string) (pasts []Past) {
	for _, value := range values {
		pasts = append(pasts, h.Take(ArgsKey([]string{value})))
	}
	return pasts
}

func TestHistoryCountsDuplicatesAndForgetsMendedFailures(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	late := ended(5, 0, "late")
	late.Failure = &client.TaskError{Kind: client.TimedOut}
	extendLog(t, path, ended(1, 0, "a"), ended(2, 1, "a"), ended(3, 1, "b"), ended(4, 1, "c"), late)
	history := extendLog(t, path, ended(3, 0, "b"), ended(4, 2, "c"))
	got := take(history, "a", "a", "a", "b", "b", "c", "c", "late")
	if want := []Past{Succeeded, Failed, NotRun, Succeeded, NotRun, Failed, NotRun, Failed}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestALogCutAnywhereIsResumed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	extendLog(t, path, ended(1, 0, "a"))
	whole, _ := os.ReadFile(path)
	for size := range len(whole) {
		if err := os.WriteFile(path, whole[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		if got := take(extendLog(t, path, ended(2, 0, "b")), "a", "b"); !slices.Equal(got, []Past{NotRun, Succeeded}) {
			t.Fatalf("cut at %d: %v", size, got)
		}
	}
}

func TestAnyArgumentsAreFoundAgainAndNoOthers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	args := rapid.SliceOfN(rapid.Map(rapid.SliceOf(rapid.SampledFrom([]byte("a \t\n\r\"\\\xff"))), func(b []byte) string { return string(b) }), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		defer os.Remove(path)
		logged, other := args.Draw(t, "logged"), args.Draw(t, "other")
		history := extendLog(t, path, ended(1, 0, logged...))
		if !slices.Equal(logged, other) && history.Take(ArgsKey(other)) != NotRun || history.Take(ArgsKey(logged)) != Succeeded {
			t.Fatal("the arguments are confused")
		}
	})
}

func TestALogHasOneWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	first, err := OpenJoblog(path, false, echo, true)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	if _, err := OpenJoblog(path, false, echo, true); err == nil || !strings.Contains(err.Error(), "another run") {
		t.Errorf("got %v", err)
	}
}

func TestADamagedLineIsNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(path, []byte(joblogHeader+"\x00\x00\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadHistory(path, []int{0}, echo); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("got %v", err)
	}
}
