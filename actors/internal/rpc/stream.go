package rpc

import "context"

// messageStream is one end of a stream, without the types of its messages. Messages arrive in the
// order in which they were sent. One goroutine may send while another receives, but two may not do
// the same. Both methods stop waiting when the stream's context ends.
type messageStream interface {
	// send queues a message, and waits while the other end is too far behind with reading. Success
	// does not mean that the message has arrived. It may be passed on as a pointer, so the caller must
	// not change it afterwards. On the client's end, io.EOF means that the stream has ended and that
	// recv has the reason.
	send(message any) error
	// recv waits for the next message, which then belongs to the caller. A transport that decodes
	// calls newMessage for an empty message to fill. The error is io.EOF only if the other end finished
	// in good order: the client called closeSend, or the handler returned nil. After any error the
	// message is meaningless, and recv must not be called again.
	recv(newMessage func() any) (any, error)
}

// clientMessageStream is the client's end of a stream.
type clientMessageStream interface {
	messageStream
	// closeSend makes the handler's recv return io.EOF after the messages sent so far. The client can
	// still receive. Call it from the goroutine that sends, and send nothing afterwards.
	closeSend() error
}

func newMessage[T any]() any { return new(T) }

func receive[T any](p messageStream) (*T, error) {
	message, err := p.recv(newMessage[T])
	if err != nil {
		return nil, err
	}
	return message.(*T), nil
}

// ServerStream is a handler's end of a stream. One goroutine may send while another receives.
type ServerStream[Req, Resp any] struct{ messageStream messageStream }

// Send waits while the caller is behind with reading.
func (s ServerStream[Req, Resp]) Send(resp *Resp) error { return s.messageStream.send(resp) }

// Recv returns io.EOF only after the caller's CloseSend. A caller that vanished gives another
// error, so input that was cut short never passes for complete.
func (s ServerStream[Req, Resp]) Recv() (*Req, error) { return receive[Req](s.messageStream) }

// ClientStream is a caller's end of a stream. One goroutine may send while another receives.
type ClientStream[Req, Resp any] struct {
	messageStream clientMessageStream
	cancel        context.CancelFunc
	ended         error
}

// Send waits while the handler is behind with reading. It returns io.EOF once the stream has
// ended, and Recv then gives the reason.
func (s *ClientStream[Req, Resp]) Send(req *Req) error { return s.messageStream.send(req) }

// CloseSend tells the handler that no more requests follow. Call it from the goroutine that sends.
func (s *ClientStream[Req, Resp]) CloseSend() error { return s.messageStream.closeSend() }

// Recv returns the handler's messages, then its error, or io.EOF if it returned nil.
func (s *ClientStream[Req, Resp]) Recv() (*Resp, error) {
	if s.ended != nil {
		return nil, s.ended
	}
	resp, err := receive[Resp](s.messageStream)
	if err != nil {
		s.ended = err
		s.cancel()
	}
	return resp, err
}

// Close abandons the stream and ends the handler's context. Any goroutine may call it, at any time.
func (s *ClientStream[Req, Resp]) Close() { s.cancel() }
