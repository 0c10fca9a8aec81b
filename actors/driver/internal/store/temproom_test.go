package store_test

import (
	"math"
	"os"
	"testing"

	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

func TestOutputHoldsTasksBackBeforeItsResultArrives(t *testing.T) {
	job := newJob(t, memory(t), 3)
	horizon := uint64(math.MaxUint64)
	job.OnHorizon(func(index uint64) { horizon = index })
	equal(t, "held back at first", job.HoldsBack(2), false)

	file, err := os.CreateTemp(t.TempDir(), "")
	check(t, err)
	_, size := shortage.Space(os.TempDir())
	check(t, file.Truncate(size)) // a hole, which takes no room
	check(t, job.AdoptBlob("out", file))
	equal(t, "a later task is held back", job.HoldsBack(2), true)
	equal(t, "the reported horizon", horizon, 1)
	equal(t, "the reader's next task is held back", job.HoldsBack(0), false)

	record(t, job, printing(0, messages.Data{Blob: "out", BlobSize: uint64(size)}))
	reader := job.Results(true, 0)
	next(t, reader)
	reader.Close()
	equal(t, "the horizon once it is read", horizon, math.MaxUint64)
	equal(t, "held back once it is read", job.HoldsBack(2), false)
}
