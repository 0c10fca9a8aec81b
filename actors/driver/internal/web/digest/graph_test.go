package digest

import (
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster/messages"
)

// outline adds a task, whose parents are the ranges between each two numbers.
func outline(d *Digest, stage string, node messages.Node, bounds ...uint64) {
	var after []messages.TaskRange
	for ; len(bounds) > 0; bounds = bounds[2:] {
		after = append(after, messages.TaskRange{First: bounds[0], Last: bounds[1]})
	}
	node.After = messages.PackRanges(after)
	node.Stage, _ = (&messages.Stage{Name: stage}).Marshal()
	encoded, _ := (&messages.TaskInput{Node: &node}).Marshal()
	d.Outline(d.Outlined(), encoded)
}

func describeStages(all Stages) (text string) {
	for _, s := range all.Stages {
		text += fmt.Sprintf("%s %d/%d after %v; ", s.Name, s.Succeeded, s.Tasks, s.After)
	}
	return text
}

func TestALargeGraphShowsItsStagesAndMarksItsCriticalPath(t *testing.T) {
	const width = maxKept/2 + 1
	d := New(submitted, &messages.JobSpec{Graph: messages.FixedGraph})
	for i := range uint64(width) {
		outline(d, "short", messages.Node{})
		outline(d, "long", messages.Node{}, 2*i+1, 2*i+1)
	}
	outline(d, "sum", messages.Node{}, 1, 2*width)
	for i := range width {
		d.Add(attempt(2*i, fmt.Sprint("h", i%8), 0, time.Millisecond, messages.Succeeded))
		d.Add(attempt(2*i+1, fmt.Sprint("h", i%8), 0, time.Second, messages.Succeeded))
	}
	d.Add(attempt(2*width, "last", 7000*time.Second, 10*time.Second, messages.Succeeded))

	stages := d.Stages(nil, submitted, nil)
	if got, want := describeStages(stages), "short 50001/50001 after []; long 50001/50001 after [0]; sum 1/1 after [0 1]; "; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	var marked []uint64
	for _, lane := range d.Timeline(View{}, nil, submitted).Lanes {
		for _, bar := range lane.Bars {
			if marked = append(marked, bar.Task); !bar.Critical || bar.Straggler {
				t.Errorf("%+v: each task is as long as the others of its stage", bar)
			}
		}
	}
	if p := stages.Critical; fmt.Sprint(marked) != "[100002 100001 100003]" || p.Tasks != 3 || p.Steps[2].Stage != "sum" {
		t.Errorf("the path is %+v, and %v are marked", p, marked)
	}
}

func TestParentsOfAGrowingGraphPassOverTheTasksThatFunctionsHaveAdded(t *testing.T) {
	d := New(submitted, &messages.JobSpec{Graph: messages.GrowingGraph})
	outline(d, "split", messages.Node{})
	outline(d, "part", messages.Node{AddedBy: 1, Place: 1})
	outline(d, "part", messages.Node{AddedBy: 1, Place: 2}, 1, 1)
	outline(d, "load", messages.Node{})
	outline(d, "join", messages.Node{}, 1, 2)
	if got := fmt.Sprint(d.Parents(2), d.Parents(4)); got != "[{1 1}] [{0 0} {3 3}]" {
		t.Errorf("the parents are %s", got)
	}
	if got, want := describeStages(d.Stages(nil, submitted, nil)), "split 0/1 after []; part 0/2 after [0]; load 0/1 after []; join 0/1 after [0 2]; "; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestStagesPastTheLimitShareOne(t *testing.T) {
	d := New(submitted, &messages.JobSpec{Graph: messages.FixedGraph})
	for i := range 3 * maxStages {
		outline(d, fmt.Sprint("s", i), messages.Node{})
	}
	if stages := d.Stages(nil, submitted, nil).Stages; len(stages) != maxStages+1 || stages[maxStages].Tasks != 2*maxStages {
		t.Errorf("%d stages, of which the last is %+v", len(stages), stages[len(stages)-1])
	}
}

func FuzzOutline(f *testing.F) {
	sound, _ := (&messages.TaskInput{Node: &messages.Node{After: messages.PackRanges([]messages.TaskRange{{First: 1, Last: 2}}), AddedBy: 1, Place: 3}}).Marshal()
	f.Add(sound, true)
	f.Fuzz(func(_ *testing.T, encoded []byte, growing bool) {
		d := New(submitted, &messages.JobSpec{Graph: map[bool]messages.GraphKind{true: messages.GrowingGraph, false: messages.FixedGraph}[growing]})
		for i := range 4 {
			d.Outline(d.Outlined(), encoded)
			d.Add(attempt(i, "h", 0, time.Second, messages.Succeeded))
		}
		d.Stages(nil, submitted, nil)
	})
}
