package session

import (
	"testing"
	"time"

	"github.com/muster/muster/messages"
)

type distantSlots struct {
	endingSlots
	roundTrip time.Duration
}

func (s *distantSlots) SetRoundTrip(roundTrip time.Duration) { s.roundTrip = roundTrip }

func TestTheRoundTripIsTheLeastOfTheLatestHeartbeats(t *testing.T) {
	const ms = time.Millisecond
	slots := &distantSlots{endingSlots: endingSlots{now: 1}}
	var unanswered []*messages.Heartbeat
	e := NewExecutor(slots, func() *messages.RegisterExecutor { return new(messages.RegisterExecutor) }, func(m messages.Message) {
		if heartbeat, ok := m.(*messages.Heartbeat); ok {
			unanswered = append(unanswered, heartbeat)
		}
	})
	answer := func(after, want time.Duration) {
		t.Helper()
		heartbeat := unanswered[0]
		unanswered, slots.now = unanswered[1:], slots.now+after
		if e.Handle(&messages.HeartbeatAck{Link: messages.Link{Session: 1}, Echo: heartbeat.Clock}); slots.roundTrip != want {
			t.Fatalf("after an answer that took %v the round trip is %v, want %v", after, slots.roundTrip, want)
		}
	}
	e.Register()
	e.Handle(&messages.RegisteredExecutor{Request: 1, Session: 1, EchoesClock: true})
	answer(300*ms, 300*ms) // the first few need no beat
	answer(100*ms, 100*ms)
	answer(900*ms, 100*ms)
	answer(100*ms, 100*ms)
	if len(unanswered) > 0 {
		t.Fatal("the heartbeats go on with no beat")
	}
	for range roundTripSamples - 1 {
		e.Beat()
		answer(200*ms, 100*ms)
	}
	e.Beat()
	answer(200*ms, 200*ms)
	if e.Beat(); unanswered[0].RoundTrip != 200*ms {
		t.Errorf("the driver is told of a round trip of %v", unanswered[0].RoundTrip)
	}
	answer(nearRoundTrip, 0)
}
