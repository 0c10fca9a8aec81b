package store_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

func TestValuesComeInTheOrderAskedForOnceTheyAreWritten(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *store.Store) {
		const tasks = 3000
		job, dice := newJob(t, s, tasks+1), rand.New(rand.NewPCG(1, 2))
		valueOf := func(index uint64) string { return fmt.Sprintf("%3000d", index) } // more in all than is kept in memory
		var results []messages.TaskResult
		for _, index := range dice.Perm(tasks) {
			earlier := printing(uint64(index), messages.Data{Inline: []byte("superseded")})
			earlier.Superseded = true
			results = append(results, earlier, printing(uint64(index), messages.Data{Inline: []byte(valueOf(uint64(index)))}))
		}
		indexes := []uint64{results[len(results)-1].Index}
		for range 2 * tasks {
			indexes = append(indexes, dice.Uint64N(tasks))
		}
		var got []string
		take := func(value messages.Data) error {
			got = append(got, string(value.Inline))
			return nil
		}
		record(t, job, results[:len(results)-1]...)
		refused(t, job.Values(cancelled(t), indexes, take), context.Canceled)
		reading := start(func() error { return job.Values(t.Context(), indexes, take) })
		record(t, job, results[len(results)-1])
		check(t, <-reading)
		equal(t, "values", len(got), len(indexes))
		for i, index := range indexes {
			equal(t, "a value", got[i], valueOf(index))
		}

		refused(t, job.Values(t.Context(), []uint64{tasks + 1}, take), store.ErrNoTask)
		check(t, job.End(messages.JobEnd{State: messages.JobCancelled}))
		refused(t, job.Values(t.Context(), []uint64{tasks}, take), store.ErrEnded)
	})
}
