package rpc

import (
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/messages"
)

const (
	methodPrefix = "/muster.Driver/"
	versionKey   = "muster-protocol"
)

var protocolVersion = fmt.Sprint(messages.ProtocolVersion)

// ServeGRPC serves one call. It is a grpc.StreamHandler, meant for node.Config.Services.
func (m *Mux) ServeGRPC(_ any, stream grpc.ServerStream) error {
	ctx := stream.Context()
	path, _ := grpc.MethodFromServerStream(stream)
	err := checkVersion(metadata.ValueFromIncomingContext(ctx, versionKey))
	if err == nil {
		err = m.run(strings.TrimPrefix(path, methodPrefix), func(h handler) error { return h.serve(ctx, grpcStream{stream}) })
	}
	switch {
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case err != nil:
		code, _ := classify(err)
		return status.Error(code, err.Error())
	}
	return nil
}

func checkVersion(sent []string) error {
	theirs := "none"
	if len(sent) > 0 {
		theirs = sent[0]
	}
	if theirs == protocolVersion {
		return nil
	}
	return Errorf(ErrProtocol, "the driver speaks protocol %s and this program %s; run the same version of muster on both sides",
		protocolVersion, theirs)
}

// grpcStream is either end of a gRPC stream.
type grpcStream struct {
	stream interface {
		SendMsg(any) error
		RecvMsg(any) error
	}
}

func (p grpcStream) send(message any) error { return p.stream.SendMsg(message) }

func (p grpcStream) recv(newMessage func() any) (any, error) {
	message := newMessage()
	return message, p.stream.RecvMsg(message)
}
