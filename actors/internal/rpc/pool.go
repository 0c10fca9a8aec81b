package rpc

import "context"

// maxIdleStreams is how many streams stay open between calls.
const maxIdleStreams = 8

// HandlePooled registers a handler for calls that are made through StreamPool, where one stream carries
// many requests, each followed by its answer. An error also ends the stream.
func HandlePooled[Req, Resp any](mux *Mux, method Method[Req, Resp], fn func(context.Context, *Req) (*Resp, error)) {
	HandleStream(mux, method, func(ctx context.Context, stream ServerStream[Req, Resp]) error {
		for {
			req, err := stream.Recv()
			if err != nil {
				return err
			}
			resp, err := fn(ctx, req)
			if err != nil {
				return err
			}
			if err := stream.Send(resp); err != nil {
				return err
			}
		}
	})
}

// StreamPool is a pool of open streams for the calls of one method, since opening a stream costs both
// ends more than a short call does. The streams end with the connection. It is safe for concurrent use.
type StreamPool[Req, Resp any] struct {
	conn   Conn
	method Method[Req, Resp]
	idle   chan pooledStream[Req, Resp]
}

type pooledStream[Req, Resp any] struct {
	stream *ClientStream[Req, Resp]
	close  context.CancelFunc
}

// NewStreamPool opens nothing yet.
func NewStreamPool[Req, Resp any](conn Conn, method Method[Req, Resp]) *StreamPool[Req, Resp] {
	return &StreamPool[Req, Resp]{conn: conn, method: method, idle: make(chan pooledStream[Req, Resp], maxIdleStreams)}
}

// Call is like the function Call, but may fail on a stream that was lost while it was idle.
func (l *StreamPool[Req, Resp]) Call(ctx context.Context, req *Req) (resp *Resp, err error) {
	var used pooledStream[Req, Resp]
	var lifetime context.Context
	select {
	case used = <-l.idle:
	default:
		lifetime, used.close = context.WithCancel(context.Background())
	}
	stopAfterFunc := context.AfterFunc(ctx, used.close)
	if lifetime != nil {
		used.stream, err = Open(lifetime, l.conn, l.method)
	}
	if err == nil {
		_ = used.stream.Send(req) // a failure is explained by Recv
		resp, err = used.stream.Recv()
	}
	if stopAfterFunc() && err == nil {
		select {
		case l.idle <- used:
			return resp, nil
		default:
		}
	}
	used.close()
	return resp, err
}
