package control

import (
	"container/heap"
	"time"
)

// A timer says when to look at a job's deadlines. One that has been moved or cleared since costs a look.
type timer struct {
	at  time.Duration
	job JobID
}

type timerHeap []timer

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }
func (h *timerHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *timerHeap) Push(t any)         { *h = append(*h, t.(timer)) }

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// setDeadline sets one of a job's deadlines to some time from now.
func (c *Control) setDeadline(j *job, deadline *time.Duration, after time.Duration) {
	*deadline = c.now + after
	heap.Push(&c.timers, timer{*deadline, j.ID})
	c.reviveOffers() // the round asks for the wake-up
}

// passed reports whether a deadline is set and has come, and if so clears it.
func (c *Control) passed(deadline *time.Duration) bool {
	if *deadline == 0 || *deadline > c.now {
		return false
	}
	*deadline = 0
	return true
}

func (c *Control) runTimers() {
	for len(c.timers) > 0 && c.timers[0].at <= c.now {
		if j := c.jobs[heap.Pop(&c.timers).(timer).job]; j != nil {
			c.deadlinesPassed(j)
		}
	}
}

func (c *Control) deadlinesPassed(j *job) {
	if c.passed(&j.abandonAt) {
		c.abandon(j)
	}
	if c.passed(&j.stopBy) && j.phase == stopping {
		c.recordEnd(j)
	}
	if c.passed(&j.storage.input.lapsesAt) {
		j.storage.input.reason = ""
	}
	if c.passed(&j.storage.output.lapsesAt) {
		c.outputShortageLapsed(j)
	}
	switch {
	case !c.passed(&j.readAgainAt):
	case j.phase == lookingUp:
		c.ready.Lookups = append(c.ready.Lookups, j.ID)
	default:
		c.serveRequests(j)
		c.feed(j)
	}
}
