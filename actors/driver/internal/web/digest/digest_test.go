package digest

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/messages"
)

var submitted = time.Unix(1_800_000_000, 0)

func attempt(index int, host string, start, length time.Duration, cause messages.Cause) *messages.TaskResult {
	return &messages.TaskResult{
		Index: uint64(index), Attempt: 1, Executor: host + "-id", Host: host, Started: submitted.Add(start).UnixNano(),
		Outcome: messages.Outcome{Cause: cause, Duration: length, Slot: 1, ExitCode: 3},
	}
}

func noInput(uint64) []byte { return nil }

// steady is one host that runs tasks of 10 ms back to back; one in a thousand fails.
func steady(tasks int) *Digest {
	const length = 10 * time.Millisecond
	d := New(submitted, new(messages.JobSpec))
	for i := range tasks {
		r := attempt(i, "h", time.Duration(i)*length, length, messages.Succeeded)
		if i%1000 == 999 {
			r.Outcome.Cause = messages.Exited
		}
		d.Add(r)
	}
	return d
}

func TestLoadAccountsForAllTheTimeThatAttemptsRan(t *testing.T) {
	for _, tasks := range []int{2 * maxBars, maxKept + 1, 5 * maxKept} {
		d := steady(tasks)
		timeline := d.Timeline(View{}, nil, submitted)
		lane := timeline.Lanes[0]
		for state, share := range map[string]float64{"succeeded": 0.999, "failed": 0.001, "none": 1} {
			var mean float64
			for _, load := range lane.Load[state] {
				mean += float64(load) / columns
			}
			if math.Abs(mean-share) > share/100 {
				t.Errorf("%d tasks: the mean load of %s is %v, want %v", tasks, state, mean, share)
			}
		}
		if !timeline.Dense || len(lane.Bars) != tasks/1000 || len(d.kept) > maxKept {
			t.Errorf("%d tasks: dense %v, %d marks, %d kept", tasks, timeline.Dense, len(lane.Bars), len(d.kept))
		}
	}
}

func TestZoomingInShowsSingleAttempts(t *testing.T) {
	timeline := steady(2*maxBars).Timeline(View{From: 1005 * time.Millisecond, To: 1025 * time.Millisecond}, nil, submitted)
	var tasks []uint64
	for _, bar := range timeline.Lanes[0].Bars {
		tasks = append(tasks, bar.Task)
	}
	if timeline.Dense || !slices.Equal(tasks, []uint64{101, 102, 103}) {
		t.Errorf("dense %v, tasks %v", timeline.Dense, tasks)
	}
}

func TestADenseTimelineStillShowsItsStraggler(t *testing.T) {
	d := steady(maxKept + 1)
	d.Add(attempt(maxKept+1, "slow", 0, time.Minute, messages.Succeeded))
	if bars := d.Timeline(View{Match: "SLOW"}, nil, submitted).Lanes[0].Bars; len(bars) != 1 || bars[0].Seconds != 60 {
		t.Errorf("bars: %+v", bars)
	}
}

func TestMemoryIsBoundedWhenEveryAttemptFailsDifferentlyElsewhere(t *testing.T) {
	d := New(submitted, new(messages.JobSpec))
	for i := range 2*maxKept + 1 {
		r := attempt(i, fmt.Sprint("h", i), 0, time.Second, messages.FunctionFailed)
		r.Outcome.Error = fmt.Sprint("error ", i)
		d.Add(r)
	}
	if len(d.kept) > maxKept || len(d.lanes) > maxLanes+1 || len(d.byExecutor) > maxLanes+1 || len(d.failures) > maxCauses+1 {
		t.Errorf("%d attempts, %d lanes and %d causes are kept", len(d.kept), len(d.lanes), len(d.failures))
	}
	var counted uint64
	for _, cause := range d.Analysis(nil, submitted, noInput).Causes {
		counted += cause.Attempts
	}
	if counted != 2*maxKept+1 {
		t.Errorf("the causes count %d attempts", counted)
	}
}

func TestLanesArePagedAndOrdered(t *testing.T) {
	d := New(submitted, new(messages.JobSpec))
	for i := range 1000 {
		d.Add(attempt(i, fmt.Sprintf("h%03d", i), 0, time.Second, messages.Succeeded))
	}
	d.Add(attempt(1000, "h700", time.Second, time.Second, messages.Exited))
	d.Add(attempt(1001, "h800", time.Second, time.Minute, messages.Succeeded))
	for view, first := range map[View]string{{}: "h000", {Offset: 64}: "h064", {Order: ByFailures}: "h700", {Order: BySlowness}: "h800"} {
		if got := d.Timeline(view, nil, submitted); got.Total != 1000 || len(got.Lanes) != LanesPerPage || got.Lanes[0].Host != first {
			t.Errorf("%+v: %d of %d lanes, from %s", view, len(got.Lanes), got.Total, got.Lanes[0].Host)
		}
	}
	if got := d.Timeline(View{Offset: 5000}, nil, submitted); len(got.Lanes) != 0 {
		t.Errorf("past the end there are %d lanes", len(got.Lanes))
	}
}

func TestAnalysisNamesStragglersThatRunOrWereStopped(t *testing.T) {
	d := New(submitted, new(messages.JobSpec))
	for i := range 100 {
		d.Add(attempt(i, "h", 0, time.Duration(i+1)*time.Second, messages.Succeeded))
	}
	d.Add(attempt(100, "slow", 0, 200*time.Second, messages.Killed))
	input, _ := (&messages.TaskInput{Args: []string{"a", "b"}}).Marshal()
	running := []Live{{Index: 101, Attempt: 1, Host: "h", Executor: "h-id", Elapsed: 300 * time.Second}}
	a := d.Analysis(running, submitted.Add(time.Hour*3), func(uint64) []byte { return input })
	if math.Abs(a.Median-50) > 1 || math.Abs(a.P95-95) > 2 {
		t.Errorf("median %v, p95 %v", a.Median, a.P95)
	}
	var got []string
	for _, s := range a.Slowest[:3] {
		got = append(got, fmt.Sprintf("%d %s %q %v", s.Task, s.Outcome, s.Args, s.Straggler))
	}
	if want := []string{`102 running "" true`, `101 stopped "a b" true`, `100 succeeded "a b" false`}; !slices.Equal(got, want) {
		t.Errorf("slowest: %q", got)
	}
	var binned uint64
	for _, bin := range a.Histogram {
		binned += bin.Count
	}
	if binned != 100 || len(a.Histogram) > maxBins {
		t.Errorf("%d bins hold %d attempts", len(a.Histogram), binned)
	}
}
