package rpc

import (
	"context"
	"errors"
	"io"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// MaxMessageBytes is the largest encoded message that a remote call carries, either way.
const MaxMessageBytes = 16 << 20

var (
	bidirectional = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	callOptions   = []grpc.CallOption{
		grpc.CallContentSubtype(gogoCodec{}.Name()),
		grpc.MaxCallSendMsgSize(MaxMessageBytes),
		grpc.MaxCallRecvMsgSize(MaxMessageBytes),
	}
)

// Remote calls a driver over a connection from node.Dial, which Close closes.
// The address is for error messages.
func Remote(conn *grpc.ClientConn, address string) Conn {
	return &remote{conn: conn, address: address, version: protocolVersion}
}

type remote struct {
	conn    *grpc.ClientConn
	address string
	version string
}

func (r *remote) Close() error { return r.conn.Close() }

func (r *remote) withVersion(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, versionKey, r.version)
}

func (r *remote) call(ctx context.Context, method string, req any, newMessage func() any) (any, error) {
	resp := newMessage()
	return resp, r.translateError(ctx, r.conn.Invoke(r.withVersion(ctx), methodPrefix+method, req, resp, callOptions...))
}

func (r *remote) open(ctx context.Context, method string) (clientMessageStream, error) {
	stream, err := r.conn.NewStream(r.withVersion(ctx), bidirectional, methodPrefix+method, callOptions...)
	if err != nil {
		return nil, r.translateError(ctx, err)
	}
	return &remoteClientStream{ctx: ctx, remote: r, stream: stream}, nil
}

type remoteClientStream struct {
	ctx    context.Context
	remote *remote
	stream grpc.ClientStream
}

func (e *remoteClientStream) send(message any) error {
	return e.remote.translateError(e.ctx, e.stream.SendMsg(message))
}

func (e *remoteClientStream) recv(newMessage func() any) (any, error) {
	message, err := grpcStream{e.stream}.recv(newMessage)
	return message, e.remote.translateError(e.ctx, err)
}

func (e *remoteClientStream) closeSend() error { return e.stream.CloseSend() }

// translateError turns an error of gRPC into one of this package.
func (r *remote) translateError(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	failure := status.Convert(err)
	code, text := failure.Code(), failure.Message()
	if code == codes.OutOfRange {
		return Errorf(ErrProtocol, "%s: %s", r.address, text)
	}
	for _, wire := range wireCodes {
		if wire.status == code {
			return Errorf(wire.code, "%s", text)
		}
	}
	switch state := r.conn.GetState(); {
	case errors.Is(ctx.Err(), context.Canceled), state == connectivity.Shutdown:
		return context.Canceled
	case code == codes.DeadlineExceeded && state != connectivity.Ready:
		return r.unreachable(errors.Join(ErrUnreachable, context.DeadlineExceeded), "no answer in time")
	case code == codes.DeadlineExceeded, ctx.Err() != nil:
		return context.DeadlineExceeded
	case code == codes.Unavailable, code == codes.Canceled:
		return r.translateConnectionError(text)
	case code == codes.ResourceExhausted:
		return Errorf(ErrInvalid, "a message is over the limit of %d MiB; send it in smaller parts", MaxMessageBytes>>20)
	case code == codes.Unimplemented:
		return r.notDriver()
	}
	return Errorf(ErrFailed, "a call to the driver at %s failed: %s", r.address, text)
}

// translateConnectionError reads text, because gRPC keeps nothing else of a failed handshake.
func (r *remote) translateConnectionError(text string) error {
	switch {
	case strings.Contains(text, ErrWrongSecret.Error()):
		return Errorf(ErrWrongSecret, "wrong secret for the driver at %s; pass a copy of the file \"secret\" in its state folder with --secret-file", r.address)
	case strings.Contains(text, ErrNotDriver.Error()):
		return r.notDriver()
	}
	// The innermost cause comes last, as in "dial tcp: connect: connection refused".
	cause := strings.Trim(text[strings.LastIndex(text, ":")+1:], ` "`)
	if cause == "" || strings.HasSuffix(cause, "EOF") {
		cause = "the connection was closed"
	}
	return r.unreachable(ErrUnreachable, cause)
}

func (r *remote) unreachable(code error, cause string) error {
	return Errorf(code, "cannot reach the driver at %s: %s; check that \"muster driver\" runs there and that --driver is right", r.address, cause)
}

func (r *remote) notDriver() error {
	return Errorf(ErrNotDriver, "what listens at %s is not a muster driver; give --driver the address that \"muster driver\" printed", r.address)
}
