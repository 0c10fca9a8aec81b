package node

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// Proto.Actor opens one gRPC stream for each direction, so a driver must dial its executors. But
// each stream could carry messages both ways. So an executor offers the unused direction of its own
// stream as a reverse channel, and the driver's endpoint writer gets that if it cannot dial.
// This file is the driver's side, and reverseread.go the executor's.

const (
	// offerKey is the header with which an executor offers a reverse channel. Its value is the executor's address.
	offerKey = "muster-reverse"
	// reverseSuffix ends the addresses that the driver makes up. No name under .invalid resolves.
	reverseSuffix = ".reverse.invalid:1"
	// dialPatience is how long the driver tries to dial an executor whose reverse channel it could use.
	dialPatience = time.Second
)

var errNoReverseChannel = errors.New("the executor's own connection has ended")

// newReverseAddress names an executor that cannot be dialled. Its own address would not do, since
// addresses tell members apart and private ones repeat. It is random, so it holds for later drivers too.
func newReverseAddress() string { return strings.ToLower(rand.Text()[:16]) + reverseSuffix }

func isReverseAddress(address string) bool { return strings.HasSuffix(address, reverseSuffix) }

// reverseChannels holds the channels that executors have offered to a driver.
type reverseChannels struct {
	mu sync.Mutex
	// byAddress has the newest last. An executor has several while the driver has yet to see an old one end.
	byAddress map[string][]*reverseChannel
}

// reverseChannel is the driver's end of an executor's stream.
type reverseChannel struct {
	grpc.ServerStream
	all     *reverseChannels
	address string

	// sending orders the sends of endpoint writers, and keeps them from outlasting the stream's handler.
	sending         sync.Mutex
	offered, closed bool

	// detach ends the endpoint writer that uses the channel, and is nil until one does. all.mu guards it.
	detach context.CancelFunc
}

// intercept is the server's stream interceptor. It keeps an executor's offer for as long as the stream lasts.
func (rs *reverseChannels) intercept(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if info.FullMethod != actorStream {
		return handler(server, stream)
	}
	offer := metadata.ValueFromIncomingContext(stream.Context(), offerKey)
	if len(offer) == 0 { // an executor of the first release
		return handler(server, stream)
	}
	channel := &reverseChannel{ServerStream: stream, all: rs, address: offer[0]}
	defer channel.close()
	return handler(server, channel)
}

// SendMsg first carries the answer to the executor's handshake. Only after that may writers have the channel.
func (c *reverseChannel) SendMsg(message any) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.closed {
		return errNoReverseChannel
	}
	if !c.offered {
		c.offered = true
		c.all.add(c)
	}
	return c.ServerStream.SendMsg(message)
}

func (c *reverseChannel) close() {
	c.all.remove(c)
	c.sending.Lock()
	defer c.sending.Unlock()
	c.closed = true
}

// add also moves the writer off the executor's earlier channel, which the executor no longer reads.
func (rs *reverseChannels) add(c *reverseChannel) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, earlier := range rs.byAddress[c.address] {
		earlier.detachWriter()
	}
	rs.byAddress[c.address] = append(rs.byAddress[c.address], c)
}

func (rs *reverseChannels) remove(c *reverseChannel) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	c.detachWriter()
	rs.byAddress[c.address] = slices.DeleteFunc(rs.byAddress[c.address], func(other *reverseChannel) bool { return other == c })
	if len(rs.byAddress[c.address]) == 0 {
		delete(rs.byAddress, c.address)
	}
}

func (c *reverseChannel) detachWriter() {
	if c.detach != nil {
		c.detach()
		c.detach = nil
	}
}

// newest returns nil if the executor offers no channel. attached says that a writer has used it.
func (rs *reverseChannels) newest(address string) (c *reverseChannel, attached bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if c = rs.newestLocked(address); c == nil {
		return nil, false
	}
	return c, c.detach != nil
}

func (rs *reverseChannels) newestLocked(address string) *reverseChannel {
	if all := rs.byAddress[address]; len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

// attach gives a writer the executor's newest channel, until ctx ends.
func (rs *reverseChannels) attach(ctx context.Context, address string) (grpc.ClientStream, error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	c := rs.newestLocked(address)
	if c == nil {
		return nil, errNoReverseChannel
	}
	c.detachWriter()
	ctx, c.detach = context.WithCancel(ctx)
	return &reverseStream{ctx: ctx, channel: c}, nil
}

// open is the client's stream interceptor. An executor that an earlier driver could dial keeps its
// address, and may be out of this driver's reach, so any executor's channel can stand in for a dial.
func (rs *reverseChannels) open(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	streamer grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	address := conn.Target()
	channel, attached := rs.newest(address)
	if attached || isReverseAddress(address) {
		return rs.attach(ctx, address)
	}
	if channel == nil {
		return streamer(ctx, desc, conn, method, options...)
	}
	dialling, giveUp := context.WithCancel(ctx)
	timer := time.AfterFunc(dialPatience, giveUp)
	stream, err := streamer(dialling, desc, conn, method, options...)
	if timer.Stop() && err == nil && bytes.Equal(peerCertificate(stream.Context()), peerCertificate(channel.Context())) {
		return stream, nil
	}
	giveUp()
	return rs.attach(ctx, address)
}

// dial is the client's dialer. gRPC goes on dialling beneath a writer that uses a reverse channel, so it is kept waiting.
func (rs *reverseChannels) dial(ctx context.Context, address string) (net.Conn, error) {
	if _, attached := rs.newest(address); attached || isReverseAddress(address) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return dialTCP(ctx, address)
}

// peerCertificate identifies the node at the other end of a stream, since each node makes its own.
func peerCertificate(stream context.Context) []byte {
	if other, known := peer.FromContext(stream); known {
		if info, secured := other.AuthInfo.(credentials.TLSInfo); secured {
			return info.State.PeerCertificates[0].Raw
		}
	}
	return nil
}

// reverseStream is a reverse channel as an endpoint writer sees it: like a stream that it has opened.
type reverseStream struct {
	ctx      context.Context
	channel  *reverseChannel
	answered bool
}

// SendMsg leaves out the writer's handshake, since the executor's own has set the stream up.
func (s *reverseStream) SendMsg(message any) error {
	if s.ctx.Err() != nil {
		return errNoReverseChannel
	}
	if message.(*remote.RemoteMessage).GetConnectRequest() != nil {
		return nil
	}
	return s.channel.SendMsg(message)
}

// RecvMsg answers the writer's handshake. The writer calls it again only to learn of the stream's end.
func (s *reverseStream) RecvMsg(into any) error {
	if !s.answered {
		s.answered = true
		into.(*remote.RemoteMessage).MessageType = &remote.RemoteMessage_ConnectResponse{ConnectResponse: new(remote.ConnectResponse)}
		return nil
	}
	<-s.ctx.Done()
	return errNoReverseChannel
}

func (s *reverseStream) Context() context.Context   { return s.ctx }
func (*reverseStream) Header() (metadata.MD, error) { return nil, nil }
func (*reverseStream) Trailer() metadata.MD         { return nil }
func (*reverseStream) CloseSend() error             { return nil }
