package node

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"github.com/rs/zerolog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/messages"
)

const actorStream = "/remote.Remoting/Receive"

// guard stands between peers and Proto.Actor's server, which trusts them: it panics on a type or an
// index that it does not know, and lets them stop any actor or relay through this node.
type guard struct {
	system     *actor.ActorSystem
	log        zerolog.Logger
	onExecutor bool
}

// refuseUnary covers Proto.Actor's diagnostic calls, which all panic. gRPC treats every call to
// Config.Services as a stream.
func refuseUnary(_ context.Context, _ any, info *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
	return nil, status.Errorf(codes.Unimplemented, "%s is not served", info.FullMethod)
}

func (g *guard) intercept(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			g.log.Error().Str("method", info.FullMethod).Str("panic", fmt.Sprint(reason)).
				Bytes("stack", debug.Stack()).Msg("stream handler panicked")
			err = status.Error(codes.Internal, "the handler panicked")
		}
	}()
	if info.FullMethod == actorStream {
		stream = &guardedStream{ServerStream: stream, guard: g}
	}
	return handler(server, stream)
}

type guardedStream struct {
	grpc.ServerStream
	guard *guard
}

// RecvMsg passes on nothing but batches that are safe to deliver.
func (s *guardedStream) RecvMsg(into any) error {
	message := into.(*remote.RemoteMessage)
	for {
		if err := s.ServerStream.RecvMsg(message); err != nil {
			return err
		}
		if message.GetConnectRequest() == nil {
			break
		}
		// Proto.Actor's own answer reads the block list with no lock.
		answer := &remote.RemoteMessage_ConnectResponse{ConnectResponse: &remote.ConnectResponse{MemberId: s.guard.system.ID}}
		if err := s.SendMsg(&remote.RemoteMessage{MessageType: answer}); err != nil {
			return err
		}
	}
	batch := message.GetMessageBatch()
	if err := checkBatch(batch); err != nil {
		s.guard.log.Warn().Err(err).Msg("refused a peer's messages; is it another version of muster?")
		return status.Error(codes.InvalidArgument, err.Error())
	}
	s.guard.rewriteAddresses(batch)
	return nil
}

func checkBatch(batch *remote.MessageBatch) error {
	if batch == nil {
		return errors.New("not a batch of messages")
	}
	for _, name := range batch.TypeNames {
		if name != string(proto.MessageName((*messages.Frame)(nil))) && name != "actor.DeadLetterResponse" {
			return fmt.Errorf("type %.80q is not allowed", name)
		}
	}
	for _, target := range batch.Targets {
		if target.Id != DriverName && target.Id != ExecutorName {
			return fmt.Errorf("actor %.80q cannot be reached from another node", target.Id)
		}
	}
	for _, envelope := range batch.Envelopes {
		if envelope.SerializerId != 0 {
			return fmt.Errorf("serializer %d is not allowed", envelope.SerializerId)
		}
		// Senders count from 1, and 0 is none.
		if !inRange(envelope.TypeId, len(batch.TypeNames)) || !inRange(envelope.Target, len(batch.Targets)) || !inRange(envelope.Sender, len(batch.Senders)+1) {
			return errors.New("an index is out of range")
		}
	}
	return nil
}

func inRange(index int32, limit int) bool { return index >= 0 && int(index) < limit }

// rewriteAddresses puts addresses in this node's terms. A target in another spelling would be forwarded
// to this node for ever, and the driver's name for itself may mean nothing to an executor.
func (g *guard) rewriteAddresses(batch *remote.MessageBatch) {
	for _, target := range batch.Targets {
		target.Address = g.system.Address()
	}
	if g.onExecutor {
		for _, sender := range batch.Senders {
			sender.Address = driverRoute
		}
	}
}
