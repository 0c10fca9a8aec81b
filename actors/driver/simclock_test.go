package driver

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// simClock runs events in the order of virtual time.
type simClock struct {
	*rand.Rand
	now    time.Duration
	events eventHeap
	serial int
}

type event struct {
	at     time.Duration
	serial int
	run    func()
}

type eventHeap []event

func (h eventHeap) Len() int      { return len(h) }
func (h eventHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h eventHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].serial < h[j].serial
}
func (h *eventHeap) Push(e any) { *h = append(*h, e.(event)) }
func (h *eventHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func (c *simClock) after(delay time.Duration, run func()) {
	c.serial++
	heap.Push(&c.events, event{c.now + delay, c.serial, run})
}

func (c *simClock) upTo(limit time.Duration) time.Duration {
	return time.Duration(c.Int64N(int64(limit) + 1))
}

func (c *simClock) chance(p float64) bool { return p > 0 && c.Float64() < p }

// runUntil reports whether done came true before the deadline.
func (c *simClock) runUntil(deadline time.Duration, done func() bool) bool {
	for !done() {
		if len(c.events) == 0 || c.events[0].at > deadline {
			c.now = deadline
			return false
		}
		e := heap.Pop(&c.events).(event)
		c.now = e.at
		e.run()
	}
	return true
}

// simProcess is something that can be paused and killed.
type simProcess struct {
	clock  *simClock
	dead   bool
	paused bool
	// missed is what came due during a pause, in order.
	missed []func()
}

func (p *simProcess) pause() {
	p.paused = true
	p.clock.after(p.clock.upTo(25*time.Second), func() {
		missed := p.missed
		p.paused, p.missed = false, nil
		for _, run := range missed {
			p.do(run)
		}
	})
}

func (p *simProcess) after(delay time.Duration, run func()) {
	p.clock.after(delay, func() { p.do(run) })
}

func (p *simProcess) do(run func()) {
	switch {
	case p.dead:
	case p.paused:
		p.missed = append(p.missed, run)
	default:
		run()
	}
}

// simWire carries messages one way, in order unless it is told to misbehave.
type simWire struct {
	freeAt, cutUntil time.Duration
}

// mischief is how often a wire loses, repeats and delays a message.
type mischief struct{ drop, repeat, delay float64 }

func (w *simWire) carry(c *simClock, m mischief, deliver func()) {
	if c.now < w.cutUntil || c.chance(m.drop) {
		return
	}
	if c.chance(m.repeat) {
		c.after(c.upTo(3*time.Second), deliver)
	}
	if c.chance(m.delay) {
		c.after(c.upTo(3*time.Second), deliver)
		return
	}
	w.freeAt = max(w.freeAt, c.now+c.upTo(time.Millisecond))
	c.after(w.freeAt-c.now, deliver)
}
