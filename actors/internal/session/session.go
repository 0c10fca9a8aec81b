// Package session numbers the messages between a driver and an executor. The transport loses
// messages silently; a session either delivers all of them in order or is seen to be broken.
// Session does the counting for either side, and Executor is the whole of the executor's side.
package session

import "github.com/muster/muster/messages"

// Session is one side's count of what it has sent and received. The zero value is no session.
type Session struct {
	ID             uint64
	sent, received uint64
}

// Verdict says what to do with a message.
type Verdict uint8

// The verdicts.
const (
	// InOrder is the next message of this session.
	InOrder Verdict = iota
	// Stale is a repeat, or belongs to another session: ignore it.
	Stale
	// Gap shows that an earlier message was lost: the session must be replaced.
	Gap
)

// Next numbers a message to send.
func (s *Session) Next() messages.Link {
	s.sent++
	return s.Last()
}

// Last repeats the latest number sent, for a heartbeat.
func (s *Session) Last() messages.Link { return messages.Link{Session: s.ID, Seq: s.sent} }

// Accept judges a numbered message.
func (s *Session) Accept(link messages.Link) Verdict {
	switch {
	case s.ID == 0 || link.Session != s.ID || link.Seq <= s.received:
		return Stale
	case link.Seq > s.received+1:
		return Gap
	}
	s.received++
	return InOrder
}

// Compare judges a heartbeat, which repeats the latest number that the other side has sent.
func (s *Session) Compare(link messages.Link) Verdict {
	switch {
	case s.ID == 0 || link.Session != s.ID:
		return Stale
	case link.Seq > s.received:
		return Gap
	}
	return InOrder
}

// SilentBeats is how many heartbeats in a row may go missing before the other side is given up.
// Silence is counted in beats that this side has lived through, never read off a clock, so a side
// that was paused or busy blames nobody.
const SilentBeats = 10
