package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/messages"
)

// Values passes on the results of tasks, in the order of indexes, which may repeat. It waits for a
// result that has not been written yet. It reads each page of the log once for all of indexes.
func (j *Job) Values(ctx context.Context, indexes []uint64, take func(messages.Data) error) error {
	sorted := slices.Compact(slices.Sorted(slices.Values(indexes)))
	found := make([]foundResult, len(sorted))
	var kept []byte
	for first, next := 0, 0; first < len(sorted); first = next {
		for next < len(sorted) && sorted[next]/pageSize == sorted[first]/pageSize {
			next++
		}
		where, err := j.awaitSuccesses(ctx, sorted[first:next])
		if err != nil {
			return err
		}
		for rec, err := range j.results(where) {
			if err != nil {
				return err
			}
			at, wanted := slices.BinarySearch(sorted[first:next], rec.index)
			if !wanted || rec.flags&(flagSuperseded|flagFailed) != 0 {
				continue
			}
			if start := len(kept); start+len(rec.encoded) <= sorterBytes {
				kept = append(kept, rec.encoded...)
				rec.encoded = kept[start:]
			} else {
				rec.encoded = nil // it is read again when its turn comes
			}
			found[first+at] = rec
		}
	}
	var one []messages.TaskResult
	for _, index := range indexes {
		at, _ := slices.BinarySearch(sorted, index)
		var err error
		if one, err = appendFound(j, &found[at], one[:0]); err != nil {
			return err
		} else if len(one) == 0 {
			return fmt.Errorf("the result of task %d: %w", index+1, ErrNoTask)
		}
		var value messages.Data
		if result := one[0].Outcome.Result(); result != nil {
			value = *result
		}
		if err := take(value); err != nil {
			return err
		}
	}
	return nil
}

// awaitSuccesses waits until some tasks of one page have succeeded, and says where that page's results are.
func (j *Job) awaitSuccesses(ctx context.Context, indexes []uint64) (extents, error) {
	for {
		if err := j.index(); err != nil {
			return nil, err
		}
		where, changed, err := j.findSuccesses(indexes)
		if changed == nil {
			return where, err
		}
		if err := await(ctx, changed); err != nil {
			return nil, err
		}
	}
}

// findSuccesses returns what to wait for, if a result is still to come.
func (j *Job) findSuccesses(indexes []uint64) (where extents, changed <-chan struct{}, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.usable(); err != nil {
		return nil, nil, err
	}
	p := j.state.page(indexes[0])
	for _, index := range indexes {
		switch {
		case p == nil || index >= j.state.tasks:
			return nil, nil, fmt.Errorf("task %d: %w", index+1, ErrNoTask)
		case Succeeded.has(p, index):
		case j.state.end != nil:
			return nil, nil, fmt.Errorf("task %d has not succeeded: %w", index+1, ErrEnded)
		default: // even a failure may be about to be replaced, by a retry
			return nil, j.nextChange(), nil
		}
	}
	return p.results.since(0), nil, nil
}
