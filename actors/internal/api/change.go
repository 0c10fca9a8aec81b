package api

import (
	"math/rand/v2"

	"github.com/muster/muster/messages"
)

// FirstRequest is the lowest number of a client's request. The driver numbers its own below it.
const FirstRequest = 1 << 63

// NewChange numbers a change, so that it acts once however often it is sent.
func NewChange(kind messages.ChangeKind) messages.JobChange {
	return messages.JobChange{Kind: kind, Request: rand.Uint64() | FirstRequest}
}
