package control

import "github.com/muster/muster/messages"

// A Holder is an attempt that holds room on an executor, and that its job's log does not have yet.
type Holder struct {
	Job JobID
	ID  messages.AttemptID
	// Started is in Unix nanoseconds, like the start of a result.
	Started int64
	// Held is as in a result.
	Held *messages.Holding
}

// Holders lists those of all jobs, in no order. It is a question, like the methods of listings.go.
func (c *Control) Holders() (holders []Holder) {
	for _, held := range c.attempts.held {
		for _, a := range held {
			// A job that is past stopping has recorded its attempts, although they may still live.
			if a.state == messages.TaskRunning && a.job != nil && a.job.phase <= stopping {
				holders = append(holders, Holder{Job: a.job.ID, ID: a.ref.ID, Started: c.wall - int64(c.now-a.since), Held: a.holding()})
			}
		}
	}
	return holders
}
