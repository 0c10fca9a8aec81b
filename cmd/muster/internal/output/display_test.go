package output

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
	"pgregory.net/rapid"

	"github.com/muster/muster/actors/client"
)

type fixedJob struct{ status client.JobStatus }

func (j *fixedJob) Status(context.Context) (client.JobStatus, error) { return j.status, nil }

func (*fixedJob) Why(context.Context) ([]client.WaitReason, error) {
	return []client.WaitReason{{Text: "30 tasks want 2 gpus; the largest executor has 1"}}, nil
}

func TestProgressShowsPaceAndThenWhyNothingMoves(t *testing.T) {
	start := time.Now()
	job := &fixedJob{client.JobStatus{Tasks: 40, Succeeded: 9, Failed: 1, Running: 2, Waiting: 28, Sealed: true, TasksPerSecond: 2, SecondsLeft: 15}}
	m := &meter{job: job, moved: start}
	at := func(d time.Duration) progress { return m.read(t.Context(), start.Add(d)) }

	if got, want := at(5*time.Second).render(79, false), "[=====               ] 10/40 done, 2 running, 1 failed, 2.0/s, 15s left"; got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	job.status = client.JobStatus{Tasks: 40, Succeeded: 9, Failed: 1, Waiting: 30, Sealed: true, Stalled: true}
	at(6 * time.Second)
	stalled := at(9 * time.Second)
	if got, want := stalled.render(0, false), "10/40 done, 0 running, 1 failed - 30 tasks want 2 gpus; the largest executor has 1"; got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	for width := 1; width < 130; width++ {
		if line := stalled.render(width, false); runewidth.StringWidth(line) > width {
			t.Errorf("%q is wider than %d", line, width)
		}
	}
}

func TestProgressAddsTheTasksThatTheDriverHasNotSeen(t *testing.T) {
	job := &fixedJob{client.JobStatus{Tasks: 40, Succeeded: 10, Running: 2, Waiting: 28, TasksPerSecond: 2, BacklogSeconds: 15}}
	for expected, want := range map[uint64]string{0: "10/40+ done, 2 running, 0 failed, 2.0/s", 4000: "10/4000 done, 2 running, 0 failed, 2.0/s, 33m left"} {
		if got := (&meter{job: job, expected: expected}).read(t.Context(), time.Now()).render(0, false); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestFailuresAreGroupedByCause(t *testing.T) {
	var f Failures
	f.Add("timed out", 1, []string{"\x1b[2J"})
	for number := range uint64(10) {
		f.Add("exit 1", number+2, nil)
	}
	var text strings.Builder
	f.Print(NewScreen(nil, &text), 20, "Advice.")
	want := `muster: 11 of 20 tasks failed
  10  exit 1: task 2, task 3, task 4, ...
   1  timed out: task 1 (\x1b[2J)
Advice.
`
	if text.String() != want {
		t.Errorf("got\n%s", text.String())
	}
}

func TestLiveOutputIsPrintedInWholeLines(t *testing.T) {
	var text strings.Builder
	p := NewPrinter(&text, &text, Options{Tag: func(args []string, _ uint64, _ int) string { return args[0] }})
	for _, piece := range []client.LiveOutput{
		{Number: 1, Args: []string{"a"}, First: true, Data: []byte("on")},
		{Number: 2, Args: []string{"b"}, First: true, Data: []byte("two\nlost")},
		{Number: 1, Stderr: true, Data: []byte("oops\n")},
		{Number: 1, Data: []byte("e\n")},
		{Number: 2, Args: []string{"b"}, First: true, Data: []byte("again\n")},
	} {
		p.Live(piece)
	}
	if err := p.Flush(); err != nil || text.String() != "b\ttwo\na\toops\na\tone\nb\tagain\n" {
		t.Errorf("got %q, %v", text.String(), err)
	}
}

func TestJSONTextSurvivesAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := rapid.String().Draw(t, "text") + rapid.SampledFrom([]string{"", "\xff", "\xe6\xbc"}).Draw(t, "tail")
		var encoded strings.Builder
		w := &stringWriter{to: &encoded}
		for rest := whole; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "piece")
			_, _ = w.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		_ = w.encode(w.partial)
		var got string
		err := json.Unmarshal([]byte(`"`+encoded.String()+`"`), &got)
		if err != nil || got != string([]rune(whole)) || w.invalid == utf8.ValidString(whole) {
			t.Fatalf("got %q, invalid %t, %v", got, w.invalid, err)
		}
	})
}
