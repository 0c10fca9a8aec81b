package rpc

import "context"

// idleLines is how many streams stay open between calls.
const idleLines = 8

// HandleLine registers a handler for the calls of a Lines. An error also ends the stream.
func HandleLine[Req, Resp any](mux *Mux, method Method[Req, Resp], fn func(context.Context, *Req) (*Resp, error)) {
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

// Lines makes calls of one method on streams that stay open, since opening one costs both ends
// more than a short call does. The streams end with the connection. It is safe for concurrent use.
type Lines[Req, Resp any] struct {
	conn   Conn
	method Method[Req, Resp]
	idle   chan line[Req, Resp]
}

type line[Req, Resp any] struct {
	stream *ClientStream[Req, Resp]
	close  context.CancelFunc
}

// NewLines opens nothing yet.
func NewLines[Req, Resp any](conn Conn, method Method[Req, Resp]) *Lines[Req, Resp] {
	return &Lines[Req, Resp]{conn: conn, method: method, idle: make(chan line[Req, Resp], idleLines)}
}

// Call is like the function Call, but may fail on a stream that was lost while it was idle.
func (l *Lines[Req, Resp]) Call(ctx context.Context, req *Req) (resp *Resp, err error) {
	var used line[Req, Resp]
	var life context.Context
	select {
	case used = <-l.idle:
	default:
		life, used.close = context.WithCancel(context.Background())
	}
	unhook := context.AfterFunc(ctx, used.close)
	if life != nil {
		used.stream, err = Open(life, l.conn, l.method)
	}
	if err == nil {
		_ = used.stream.Send(req) // a failure is explained by Recv
		resp, err = used.stream.Recv()
	}
	if unhook() && err == nil {
		select {
		case l.idle <- used:
			return resp, nil
		default:
		}
	}
	used.close()
	return resp, err
}
