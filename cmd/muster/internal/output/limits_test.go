package output

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/docker/go-units"
	"pgregory.net/rapid"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

type fleetWithMemory uint64

func (f fleetWithMemory) Executors(context.Context) ([]client.ExecutorStatus, error) {
	return []client.ExecutorStatus{{Memory: units.GiB}, {Memory: uint64(f)}}, nil
}

func TestALimitThatWasMetIsExplained(t *testing.T) {
	const gib = units.GiB
	for want, c := range map[string]struct {
		kind   client.FailureKind
		limits Limits
		fleet  fleetWithMemory
	}{
		"the limit is 4GiB, and the peak was 4.5GiB; try --mem 9G":          {client.OutOfMemory, Limits{Memory: 4 * gib}, 64 * gib},
		"the limit is 4GiB, and the peak was 4.5GiB; try --mem 6G":          {client.OutOfMemory, Limits{Memory: 4 * gib}, 6 * gib},
		"the limit is 4GiB, and the peak was 4.5GiB; no executor has more":  {client.OutOfMemory, Limits{Memory: 4 * gib}, 4 * gib},
		"the peak was 4.5GiB, and the limit is now 8GiB":                    {client.OutOfMemory, Limits{Memory: 8 * gib}, 64 * gib},
		"the limit is 30m, and the longest ran for 30m2s; try --timeout 1h": {client.TimedOut, Limits{Timeout: 30 * time.Minute}, 0},
		"the longest ran for 30m2s, and the limit is now 1h30m":             {client.TimedOut, Limits{Timeout: 90 * time.Minute}, 0},
		"the longest ran for 30m2s; try --timeout 1h0m4s":                   {client.TimedOut, Limits{}, 0},
		"": {client.Exited, Limits{Memory: 4 * gib, Timeout: time.Minute}, 64 * gib},
	} {
		var f Failures
		failure := &client.TaskError{Kind: c.kind, Reason: "cause"}
		f.AddResult(&client.Result{Number: 1, Failure: failure, PeakMemory: 4.5 * gib, Duration: 30 * time.Minute})
		f.AddResult(&client.Result{Number: 2, Failure: failure, PeakMemory: 4.25 * gib, Duration: 30*time.Minute + 2*time.Second})
		options := strings.Join(f.ExplainLimits(t.Context(), c.fleet, c.limits), " ")
		_, wantOptions, _ := strings.Cut(want, "; try ")
		if got := strings.Join(f.Details(0), "\n"); got != want || options != wantOptions {
			t.Errorf("got %q with options %q, want %q", got, options, want)
		}
	}
}

func TestTheAdvisedMemoryIsAboveThePeakAndFitsAnExecutor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		peak := rapid.Uint64Range(1, 1<<44).Draw(t, "peak")
		most := peak + rapid.Uint64Range(units.MiB, 1<<45).Draw(t, "spare")
		_, option := explainMemory(peak, peak, most)
		var size shell.Size
		if err := size.Set(option[1]); err != nil || uint64(size) < min(2*peak, most-units.MiB+1) || uint64(size) > most {
			t.Fatalf("it advises %q: %v", option, err)
		}
	})
}

func TestJobsTakeTurnsInOneBar(t *testing.T) {
	jobs := make([]*fixedJob, 2*maxAsked)
	for i := range jobs {
		jobs[i] = &fixedJob{client.JobStatus{Tasks: 3, Failed: 1, Sealed: true}}
	}
	all := Together(jobs)
	if first, _ := all.Status(t.Context()); first.Tasks != 3*maxAsked || first.Sealed {
		t.Errorf("the first look gave %+v", first)
	}
	if second, _ := all.Status(t.Context()); second.Tasks != 6*maxAsked || second.Failed != 2*maxAsked || !second.Sealed {
		t.Errorf("the second look gave %+v", second)
	}
}
