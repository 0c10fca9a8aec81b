package worker

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"time"
)

// However the pipe cuts them, results come out whole, once, and in order.
func FuzzResultsOfABatch(f *testing.F) {
	f.Add([]byte("one,,three"), uint8(5))
	f.Fuzz(func(t *testing.T, list []byte, step uint8) {
		want := bytes.Split(list, []byte(","))
		var stream []byte
		for i, value := range want {
			stream = append(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(stream, uint32(len(value))), uint64(i)), value...)
		}
		var w Worker
		var got [][]byte
		for piece := range slices.Chunk(stream, int(step)+1) {
			w.batch.results.Write(piece)
			w.takeResults(func(value []byte, took time.Duration) {
				if int(took) != len(got) {
					t.Fatalf("result %d has the duration of result %d", len(got), took)
				}
				got = append(got, value)
			})
		}
		if !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

type descendants struct {
	count   func() int
	counted int
}

func (d *descendants) Descendants() int {
	d.counted++
	return d.count()
}

func TestOnlyLeftoversThatKeepRisingRetireAWorker(t *testing.T) {
	var l leftovers
	calls := 0
	process := &descendants{count: func() int { return 2 + max(calls-1000, 0) }}
	for ; !l.pileUp(process); calls++ {
		if calls > 1000+longestPause+maxRises {
			t.Fatal("the worker outlives its leak")
		}
	}
	if calls <= 1000 || process.counted > 100 {
		t.Errorf("with two steady helpers it was retired after %d calls, and %d scans", calls, process.counted)
	}
}
