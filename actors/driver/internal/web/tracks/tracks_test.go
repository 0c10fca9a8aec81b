package tracks

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

const second = int64(time.Second)

func TestAttemptsOnOneTrackNeverOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var layout Tracks
		ends := map[int]int64{}
		for range rapid.IntRange(1, 60).Draw(t, "attempts") {
			start, length := rapid.Int64Range(0, 10*second).Draw(t, "start"), rapid.Int64Range(0, second).Draw(t, "length")
			track, placed := layout.Place(rapid.Int32Range(0, 3).Draw(t, "slot"), start, length)
			if placed < ends[track] || placed < start {
				t.Fatalf("an attempt from %d is placed at %d, on a track that is taken until %d", start, placed, ends[track])
			}
			ends[track] = placed + length
		}
	})
}

func TestAttemptsReportedTogetherFollowOneAnotherInTheirSlot(t *testing.T) {
	var layout Tracks
	for i := range int64(1000) {
		if track, placed := layout.Place(1, second, 10); track != 0 || placed != second+10*i {
			t.Fatalf("attempt %d is on track %d at %d", i, track, placed)
		}
	}
}

func TestAnAttemptWithoutASlotFollowsTheOneThatEndedAsItStarted(t *testing.T) {
	var layout Tracks
	layout.Place(1, 0, second)
	layout.Place(2, 0, 3*second)
	layout.Place(3, 0, 9*second)
	if track, _ := layout.Draft().Place(0, 3*second-1000, second); track != 1 {
		t.Errorf("it is on track %d, want 1", track)
	}
	if track, placed := layout.Place(0, 0, second); track != 3 || placed != 0 {
		t.Errorf("with all tracks taken it is on track %d at %d", track, placed)
	}
}
