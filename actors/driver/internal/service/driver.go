package service

import (
	"context"

	"github.com/muster/muster/actors/driver/internal/control"
)

// A Question is run by the DriverActor between two messages. It must only read, and must not wait.
type Question func(*control.Control)

// Ask waits for the answer to a question about the control's state.
func Ask[T any](ctx context.Context, s *Service, question func(*control.Control) T) (T, error) {
	answer := make(chan T, 1)
	s.Tell(Question(func(c *control.Control) { answer <- question(c) }))
	return await(ctx, answer)
}

// Request sends the control the event that makeEvent returns, and waits for the reply. If ctx ends
// first, the request may still be carried out.
func Request[Event any](ctx context.Context, s *Service, makeEvent func(control.Caller) Event) (control.Reply, error) {
	replies := make(chan control.Reply, 1)
	s.Tell(makeEvent(replies))
	reply, err := await(ctx, replies)
	if err == nil {
		err = coded(reply.Err)
	}
	return reply, err
}

func await[T any](ctx context.Context, answer <-chan T) (value T, err error) {
	select {
	case value = <-answer:
		return value, nil
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}
