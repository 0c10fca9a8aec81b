// Package tracks lays the attempts of one executor out on tracks, where none overlaps another.
package tracks

import (
	"slices"
	"time"
)

// slack is how much an attempt may seem to overlap the one before it and still follow it.
const slack = int64(50 * time.Millisecond)

// Tracks is the layout so far. The zero value is empty. Times are in nanoseconds.
type Tracks struct {
	ends   []int64
	bySlot map[int32]int
}

// Len is the number of tracks, which is about the most attempts that ran at once.
func (t *Tracks) Len() int { return len(t.ends) }

// Place finds the track of an attempt, given in the order of recording, and when it starts there.
// The driver dates an attempt by the arrival of its report, so those that ran one after another in
// a slot can seem to overlap; the later one is then moved. A slot of 0 is unknown.
func (t *Tracks) Place(slot int32, start, length int64) (track int, placed int64) {
	track, known := t.bySlot[slot]
	if !known {
		if track = t.free(start); slot != 0 || track < 0 {
			track, t.ends = len(t.ends), append(t.ends, start)
		}
		if slot != 0 {
			if t.bySlot == nil {
				t.bySlot = map[int32]int{}
			}
			t.bySlot[slot] = track
		}
	}
	placed = max(start, t.ends[track])
	t.ends[track] = placed + length
	return track, placed
}

// free is the track whose last attempt ended most nearly at start, or -1 if all are taken.
func (t *Tracks) free(start int64) int {
	best := -1
	distance := func(track int) int64 { return max(t.ends[track]-start, start-t.ends[track]) }
	for track, end := range t.ends {
		if end <= start+slack && (best < 0 || distance(track) < distance(best)) {
			best = track
		}
	}
	return best
}

// Draft returns a copy on which to place attempts that have not ended, with a slot of 0.
func (t *Tracks) Draft() *Tracks { return &Tracks{ends: slices.Clone(t.ends)} }
