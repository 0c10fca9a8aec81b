package sim

import (
	"container/heap"
	"time"
)

type eventKind uint8

const (
	jobArrives eventKind = iota
	attemptEnds
	hostGoesDown
	hostComesUp
)

type event struct {
	at      time.Duration
	serial  int // events at one time happen in the order in which they were planned
	kind    eventKind
	subject int // a job, an attempt or a host
}

type eventQueue struct {
	events  []event
	planned int
}

func (q *eventQueue) plan(at time.Duration, kind eventKind, subject int) {
	q.planned++
	q.events = append(q.events, event{at, q.planned, kind, subject})
	heap.Fix(q, len(q.events)-1)
}

func (q *eventQueue) next() event {
	first := q.events[0]
	heap.Pop(q)
	return first
}

func (q *eventQueue) Len() int      { return len(q.events) }
func (q *eventQueue) Swap(i, j int) { q.events[i], q.events[j] = q.events[j], q.events[i] }
func (q *eventQueue) Push(e any)    { q.events = append(q.events, e.(event)) }

func (q *eventQueue) Less(i, j int) bool {
	a, b := &q.events[i], &q.events[j]
	return a.at < b.at || a.at == b.at && a.serial < b.serial
}

// Pop returns nothing: next has read the event.
func (q *eventQueue) Pop() any {
	q.events = q.events[:len(q.events)-1]
	return nil
}
