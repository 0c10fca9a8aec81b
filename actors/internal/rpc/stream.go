package rpc

import "context"

// pipe is one end of a stream. A transport that decodes asks blank for a message to fill.
type pipe interface {
	send(message any) error
	recv(blank func() any) (any, error)
}

type clientPipe interface {
	pipe
	closeSend() error
}

func blank[T any]() any { return new(T) }

func receive[T any](p pipe) (*T, error) {
	message, err := p.recv(blank[T])
	if err != nil {
		return nil, err
	}
	return message.(*T), nil
}

// ServerStream is a handler's end of a stream. One goroutine may send while another receives.
type ServerStream[Req, Resp any] struct{ pipe pipe }

// Send waits while the caller is behind with reading.
func (s ServerStream[Req, Resp]) Send(resp *Resp) error { return s.pipe.send(resp) }

// Recv returns io.EOF only after the caller's CloseSend. A caller that vanished gives another
// error, so input that was cut short never passes for complete.
func (s ServerStream[Req, Resp]) Recv() (*Req, error) { return receive[Req](s.pipe) }

// ClientStream is a caller's end of a stream. One goroutine may send while another receives.
type ClientStream[Req, Resp any] struct {
	pipe   clientPipe
	cancel context.CancelFunc
	ended  error
}

// Send waits while the handler is behind with reading. It returns io.EOF once the stream has
// ended, and Recv then gives the reason.
func (s *ClientStream[Req, Resp]) Send(req *Req) error { return s.pipe.send(req) }

// CloseSend tells the handler that no more requests follow. Call it from the goroutine that sends.
func (s *ClientStream[Req, Resp]) CloseSend() error { return s.pipe.closeSend() }

// Recv returns the handler's messages, then its error, or io.EOF if it returned nil.
func (s *ClientStream[Req, Resp]) Recv() (*Resp, error) {
	if s.ended != nil {
		return nil, s.ended
	}
	resp, err := receive[Resp](s.pipe)
	if err != nil {
		s.ended = err
		s.cancel()
	}
	return resp, err
}

// Close abandons the stream and ends the handler's context. Any goroutine may call it, at any time.
func (s *ClientStream[Req, Resp]) Close() { s.cancel() }
