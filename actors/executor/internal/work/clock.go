package work

import "time"

// Clock is an executor's monotonic clock, on which it tells the driver when attempts started.
type Clock struct{ origin time.Time }

// NewClock returns a clock that is already above 0, because a start of 0 means "not started".
func NewClock() Clock { return Clock{time.Now().Add(-time.Nanosecond)} }

// Now costs half as much as time.Now, which also reads the wall clock.
func (c Clock) Now() time.Duration { return time.Since(c.origin) }

func (c Clock) at(t time.Time) time.Duration { return t.Sub(c.origin) }
