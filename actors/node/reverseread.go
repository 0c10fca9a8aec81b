package node

import (
	"cmp"
	"context"
	"io"
	"reflect"

	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/muster/muster/actors/internal/rpc"
)

// offerReverse is an executor's stream interceptor. It offers the driver a reverse channel (see reverse.go).
func (n *Node) offerReverse(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	streamer grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	ctx = metadata.AppendToOutgoingContext(ctx, offerKey, n.Address())
	stream, err := streamer(ctx, desc, conn, method, append(options, grpc.MaxCallRecvMsgSize(rpc.MaxMessageBytes))...)
	if err != nil {
		return nil, err
	}
	return &offeredStream{ClientStream: stream, node: n}, nil
}

// offeredStream is the stream of an executor's endpoint writer.
type offeredStream struct {
	grpc.ClientStream
	node     *Node
	answered bool
}

// RecvMsg gives the writer the answer to its handshake. The writer calls it again only to learn of
// the stream's end. Until then the endpoint reader gets what arrives, behind the same guard as ever.
func (s *offeredStream) RecvMsg(into any) error {
	if !s.answered {
		s.answered = true
		return s.ClientStream.RecvMsg(into)
	}
	guarded := &guardedStream{ServerStream: incoming{s.ClientStream}, guard: &guard{system: s.node.system, log: s.node.log, onExecutor: true}}
	stream := &grpc.GenericServerStream[remote.RemoteMessage, remote.RemoteMessage]{ServerStream: guarded}
	return cmp.Or(endpointReader(s.node.cluster.Remote).Receive(stream), io.EOF)
}

// endpointReader returns the part of Proto.Actor that delivers a stream's messages to actors. The
// library hands it only to a gRPC server of its own, and keeps both in private fields.
func endpointReader(r *remote.Remote) remote.RemotingServer {
	field := reflect.ValueOf(r).Elem().FieldByName("edpReader")
	return reflect.NewAt(field.Type().Elem(), field.UnsafePointer()).Interface().(remote.RemotingServer)
}

// incoming is the receiving direction of a client's stream, in the shape of a server's stream.
type incoming struct{ stream grpc.ClientStream }

func (s incoming) RecvMsg(into any) error   { return s.stream.RecvMsg(into) }
func (s incoming) Context() context.Context { return s.stream.Context() }

// SendMsg sends nothing, since the other direction belongs to the endpoint writer.
func (incoming) SendMsg(any) error            { return nil }
func (incoming) SetHeader(metadata.MD) error  { return nil }
func (incoming) SendHeader(metadata.MD) error { return nil }
func (incoming) SetTrailer(metadata.MD)       {}
