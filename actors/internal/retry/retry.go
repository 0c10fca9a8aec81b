// Package retry repeats what has failed for a passing reason. Its pauses grow and are partly random,
// so that a thousand executors that lost their driver together do not all come back together.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Pauses is the range of the time between two tries. Each pause is about twice the one before,
// and may be half as long again or half as short.
type Pauses struct{ First, Longest time.Duration }

// While calls try until it returns nil or an error that passing does not accept, and returns that.
// If ctx ends first, While returns the context's cause.
func (p Pauses) While(ctx context.Context, passing func(error) bool, try func() error) error {
	policy := &backoff.ExponentialBackOff{
		InitialInterval: p.First, MaxInterval: p.Longest, Multiplier: 2, RandomizationFactor: backoff.DefaultRandomizationFactor,
	}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try()
		if err != nil && !passing(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(0)) // the library would give up after 15 minutes
	return err
}
