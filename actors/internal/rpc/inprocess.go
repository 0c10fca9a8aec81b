package rpc

import (
	"context"
	"errors"
	"io"
)

// streamBuffer is how many messages a sender in the same process may be ahead of its receiver.
const streamBuffer = 8

// InProcess connects to a Mux in this process. Nothing is encoded or copied.
func InProcess(mux *Mux) Conn {
	lifetime, cancel := context.WithCancel(context.Background())
	return &inProcess{mux: mux, lifetime: lifetime, cancel: cancel}
}

// IsInProcess reports whether InProcess has made a connection, which then has no delay and cannot break.
func IsInProcess(conn Conn) bool {
	_, is := conn.(*inProcess)
	return is
}

type inProcess struct {
	mux      *Mux
	lifetime context.Context
	cancel   context.CancelFunc
}

func (c *inProcess) Close() error {
	c.cancel()
	return nil
}

// callContext returns a context that also ends with the connection.
func (c *inProcess) callContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if c.lifetime.Err() != nil {
		cancel()
	}
	stopAfterFunc := context.AfterFunc(c.lifetime, cancel)
	return ctx, func() {
		stopAfterFunc()
		cancel()
	}
}

func (c *inProcess) call(ctx context.Context, method string, req any, _ func() any) (any, error) {
	ctx, release := c.callContext(ctx)
	defer release()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var resp any
	err := c.mux.run(method, func(h handler) (err error) {
		if h.call == nil {
			return Errorf(ErrProtocol, "%s is a stream, not a single call", method)
		}
		resp, err = h.call(ctx, req)
		return err
	})
	return resp, callerError(ctx, err)
}

func (c *inProcess) open(ctx context.Context, method string) (clientMessageStream, error) {
	ctx, release := c.callContext(ctx)
	if err := ctx.Err(); err != nil {
		release()
		return nil, err
	}
	ch := &channels{ctx: ctx, requests: make(chan any, streamBuffer), responses: make(chan any, streamBuffer), done: make(chan struct{})}
	go func() {
		defer release()
		ch.result = callerError(ctx, c.mux.run(method, func(h handler) error { return h.serve(ctx, inProcessServerStream{ch}) }))
		if ch.result == nil {
			ch.result = ctx.Err() // a handler that was told to stop has not finished
		}
		close(ch.done)
	}()
	return &inProcessClientStream{channels: ch}, nil
}

// callerError is what the caller sees of a handler's result.
func callerError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return asRemoteError(err)
}

// channels joins the two ends of a stream.
type channels struct {
	ctx                 context.Context // ends when the caller leaves, or just after done
	requests, responses chan any
	done                chan struct{} // closed once result is set
	result              error
}

func (c *channels) put(queue chan<- any, message any) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	select {
	case queue <- message:
		return nil
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
}

type inProcessServerStream struct{ *channels }

func (h inProcessServerStream) send(message any) error { return h.put(h.responses, message) }

func (h inProcessServerStream) recv(func() any) (any, error) {
	select {
	case message, ok := <-h.requests:
		if !ok {
			return nil, io.EOF
		}
		return message, nil
	case <-h.ctx.Done():
		return nil, h.ctx.Err()
	}
}

type inProcessClientStream struct {
	*channels
	closed bool
}

func (c *inProcessClientStream) send(message any) error {
	if c.closed {
		return errors.New("rpc: Send after CloseSend")
	}
	if c.put(c.requests, message) != nil {
		return io.EOF
	}
	return nil
}

func (c *inProcessClientStream) closeSend() error {
	if !c.closed {
		c.closed = true
		close(c.requests)
	}
	return nil
}

func (c *inProcessClientStream) recv(func() any) (any, error) {
	select {
	case message := <-c.responses:
		return message, nil
	case <-c.ctx.Done():
	}
	select {
	case <-c.done:
	default:
		return nil, c.ctx.Err()
	}
	// What the handler sent before it returned comes before its result.
	select {
	case message := <-c.responses:
		return message, nil
	default:
	}
	if c.result != nil {
		return nil, c.result
	}
	return nil, io.EOF
}
