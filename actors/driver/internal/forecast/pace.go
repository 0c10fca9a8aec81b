package forecast

import "time"

const (
	// A pace is measured over one to two paceSpans.
	paceSpan = 4 * time.Second
	// steadyWaves is how many tasks each slot must have ended for their count to be a rate.
	steadyWaves = 4
	// maxOverhead bounds the seconds between two tasks of a slot. A longer gap has another cause, such as a share that has changed.
	maxOverhead = 0.1
)

// Pace counts the tasks of a job that have ended in the last few seconds. For short tasks that says
// more than their lengths do, since much of their time goes into starting them. The zero value is ready.
type Pace struct {
	// The counts run from older on. newer is where they will run from next.
	older, newer, total mark
}

// A mark is a time, with the tasks that had ended by then, and the seconds and core seconds that they had taken.
type mark struct {
	at                   time.Duration
	tasks, seconds, work float64
}

// Add notes a task that has ended, with its length and its cores.
func (p *Pace) Add(now, length time.Duration, cores int) {
	work := length * time.Duration(cores)
	switch {
	case p.total.tasks == 0 || now-p.total.at > paceSpan: // a pause says nothing about what follows
		p.total.at = now - min(work, paceSpan)
		p.older, p.newer = p.total, p.total
	case now-p.newer.at >= paceSpan:
		p.older, p.newer = p.newer, p.total
	}
	p.total = mark{now, p.total.tasks + 1, p.total.seconds + float64(length)*1e-9, p.total.work + float64(work)*1e-9}
}

// Recent reports whether a task has ended within the last second.
func (p *Pace) Recent(now time.Duration) bool {
	return p.total.tasks > 0 && now-p.total.at < time.Second
}

// measure is the span up to now, with what has ended in it. It is not steady if too few tasks have to make a rate,
// or if they were longer than the span, as when a wave of long tasks ends and few others start.
func (p *Pace) measure(now time.Duration, slots int) (span mark, steady bool) {
	span = mark{now - p.older.at, p.total.tasks - p.older.tasks, p.total.seconds - p.older.seconds, p.total.work - p.older.work}
	short := span.seconds <= span.tasks*span.at.Seconds()
	return span, span.at > 0 && short && now-p.total.at < paceSpan && span.tasks >= float64(steadyWaves*max(slots, 1))
}
