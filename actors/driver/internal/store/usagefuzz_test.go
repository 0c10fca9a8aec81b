package store

import (
	"reflect"
	"testing"
	"time"

	"github.com/muster/muster/messages"
)

// The data is read as a whole file, and as the payload of one record, which gets it past the checksums.
func FuzzUsageFile(f *testing.F) {
	period := UsagePeriod{Account: Account{"a", "default"}, From: 5, To: 9, Seconds: Held{1, 0.5, 2}}
	seed := encodeUsage(cellSize, []UsageRecord{{Job: 1, Submitted: 2, Name: "fit", Periods: []UsagePeriod{period, period}}})
	f.Add(seed[headerSize:])
	f.Add(append(usageHeader(cellSize+uint64(len(seed))), seed...))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, _, _ := decodeUsageFile(data)
		if r, err := decodeUsage(data); err == nil {
			records = append(records, r)
		}
		encoded := encodeUsage(cellSize, records)
		again, _, sound := decodeUsageFile(append(usageHeader(cellSize+uint64(len(encoded))), encoded...))
		if !sound || !reflect.DeepEqual(again, records) {
			t.Fatalf("wrote %+v, and read %+v (sound: %v)", records, again, sound)
		}
	})
}

// The quick decoder must agree with the generated one on whatever a driver may write.
func FuzzAttemptStep(f *testing.F) {
	seed, _ := (&messages.TaskResult{
		Index: 7, ID: messages.AttemptID{Epoch: 1 << 31, Serial: 300}, Host: "alpha", Started: 1 << 60, Input: []byte("in"),
		Outcome: messages.Outcome{Cause: messages.Killed, ExitCode: -1, Duration: time.Hour, Stdout: &messages.Data{Inline: []byte("out")}},
	}).Marshal()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var got AttemptStep
		_ = got.decode(data) // it must not panic
		var result messages.TaskResult
		if result.Unmarshal(data) != nil {
			return
		}
		var b batch
		b.addResult(&result, result.Size(), 0)
		want := AttemptStep{ID: result.ID, Started: result.Started, Duration: result.Outcome.Duration, Cause: result.Outcome.Cause}
		if err := got.decode(b.data[headerSize:]); err != nil || got != want {
			t.Fatalf("got %+v and %v, want %+v", got, err, want)
		}
	})
}
