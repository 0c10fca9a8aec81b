// Package rpc makes typed calls with gogo messages, over gRPC or inside one process.
// Both transports give the same results and errors, so a client has one code path.
//
// In one process messages travel as pointers: never touch a message after handing it over.
package rpc

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/rs/zerolog"
)

// Method names a call and fixes its types. *Req and *Resp must be gogo messages.
//
//	const Status rpc.Method[messages.StatusRequest, messages.JobStatus] = "Status"
type Method[Req, Resp any] string

// Mux holds the handlers of a server. Register them all before serving.
// The zero value is ready to use.
type Mux struct {
	// Log receives the stack of a handler that panics.
	Log zerolog.Logger

	handlers map[string]handler
}

// handler serves one method. Only unary methods have call, which spares a caller in the same
// process a goroutine.
type handler struct {
	serve func(context.Context, messageStream) error
	call  func(context.Context, any) (any, error)
}

// HandleUnary registers a handler that answers one request. See Errorf for its errors.
func HandleUnary[Req, Resp any](mux *Mux, method Method[Req, Resp], fn func(context.Context, *Req) (*Resp, error)) {
	answer := func(ctx context.Context, req *Req) (*Resp, error) {
		resp, err := fn(ctx, req)
		if resp == nil {
			resp = new(Resp)
		}
		return resp, err
	}
	mux.register(string(method), handler{
		call: func(ctx context.Context, req any) (any, error) { return answer(ctx, req.(*Req)) },
		serve: func(ctx context.Context, p messageStream) error {
			req, err := receive[Req](p)
			if err != nil {
				return err
			}
			resp, err := answer(ctx, req)
			if err != nil {
				return err
			}
			return p.send(resp)
		},
	})
}

// HandleStream registers a handler for messages in both directions. The stream ends, and the
// handler's context with it, when the handler returns or the caller leaves.
func HandleStream[Req, Resp any](mux *Mux, method Method[Req, Resp], fn func(context.Context, ServerStream[Req, Resp]) error) {
	mux.register(string(method), handler{
		serve: func(ctx context.Context, p messageStream) error { return fn(ctx, ServerStream[Req, Resp]{p}) },
	})
}

func (m *Mux) register(method string, h handler) {
	if _, taken := m.handlers[method]; taken {
		panic("rpc: two handlers for " + method)
	}
	if m.handlers == nil {
		m.handlers = make(map[string]handler)
	}
	m.handlers[method] = h
}

// run looks a method up and passes its handler to use. A panic fails that call alone.
func (m *Mux) run(method string, use func(handler) error) (err error) {
	h, ok := m.handlers[method]
	if !ok {
		return Errorf(ErrProtocol, "the driver has no call %q; run the same version of muster on both sides", method)
	}
	defer func() {
		if reason := recover(); reason != nil {
			m.Log.Error().Str("method", method).Str("panic", fmt.Sprint(reason)).
				Bytes("stack", debug.Stack()).Msg("handler panicked")
			err = Errorf(ErrFailed, "the driver hit a bug in %s (%v); its log has the details", method, reason)
		}
	}()
	return use(h)
}

// Conn is a client's connection to a Mux. Remote and InProcess make one. It is safe for concurrent use.
type Conn interface {
	// Close ends the connection. Calls and streams that are under way, and any later ones, fail with
	// context.Canceled. Their handlers' contexts end, but Close does not wait for the handlers.
	Close() error

	// call sends req to a unary method and waits for the answer, or until ctx ends. A transport that
	// decodes calls newMessage for an empty answer to fill. An error matches ctx's error or one of this
	// package's, and the answer is then meaningless. A request that the handler may have seen is
	// never sent again, so after ErrUnreachable it has taken effect once or not at all.
	call(ctx context.Context, method string, req any, newMessage func() any) (any, error)
	// open starts a stream, and does not wait for the handler: a refusal or an unknown method comes
	// from recv. The caller must end ctx once it is done, which frees the stream at both ends.
	open(ctx context.Context, method string) (clientMessageStream, error)
}

// Call sends one request to a unary method and waits for the answer. It does not retry.
func Call[Req, Resp any](ctx context.Context, conn Conn, method Method[Req, Resp], req *Req) (*Resp, error) {
	if req == nil {
		req = new(Req)
	}
	resp, err := conn.call(ctx, string(method), req, newMessage[Resp])
	if err != nil {
		return nil, err
	}
	return resp.(*Resp), nil
}

// Open starts a stream. It holds resources until Recv has returned an error, Close is called or
// ctx ends. A refusal by the driver comes from Recv, not from Open.
func Open[Req, Resp any](ctx context.Context, conn Conn, method Method[Req, Resp]) (*ClientStream[Req, Resp], error) {
	ctx, cancel := context.WithCancel(ctx)
	p, err := conn.open(ctx, string(method))
	if err != nil {
		cancel()
		return nil, err
	}
	return &ClientStream[Req, Resp]{messageStream: p, cancel: cancel}, nil
}
