package node

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/eventstream"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
)

const (
	// redialPause spaces out the dials to an address that has failed. Messages wait through it.
	redialPause = 50 * time.Millisecond
	// batchBytes is where a batch is split. Proto.Actor batches by count alone, and a batch over the
	// receiver's limit would end the stream. Nor is any message of a batch heard until all have arrived,
	// which on a thin link could pass for silence.
	batchBytes = 128 << 10
)

var errClosed = errors.New("the node is closed")

// links owns the outgoing gRPC streams. Proto.Actor sends to each peer through an actor, the endpoint
// writer, which opens one stream; a link wraps that stream.
//
// Left alone, a writer sleeps for two seconds after a failed dial. It also reports its own closing
// as a failure, which ends the writer that replaced it. Here each failure is reported once, at once.
type links struct {
	events *eventstream.EventStream
	report func(address string, cause error)

	mu          sync.Mutex
	live        map[string][]*link       // more than one only while a writer is being replaced
	redialAfter map[string]chan struct{} // closed when an address that failed may be dialled again
	closed      bool
}

// newLinks must be called before remoting starts, so that it hears of an endpoint's end first.
func newLinks(events *eventstream.EventStream, report func(address string, cause error)) *links {
	ls := &links{events: events, report: report, live: map[string][]*link{}, redialAfter: map[string]chan struct{}{}}
	events.Subscribe(func(event any) {
		if ended, ok := event.(*remote.EndpointTerminatedEvent); ok {
			ls.removeAll(ended.Address)
		}
	})
	return ls
}

// open is the client's stream interceptor. It runs on an endpoint writer.
func (ls *links) open(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	streamer grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	ctx, cancel := context.WithCancel(ctx)
	l := &link{links: ls, address: conn.Target(), cancel: cancel}
	pause, err := ls.add(l)
	if err != nil {
		cancel()
		ls.terminate(l.address)
		stopWriter(err)
	}
	if pause != nil {
		select {
		case <-pause:
		case <-ctx.Done():
		}
	}
	if l.ClientStream, err = streamer(ctx, desc, conn, method, options...); err != nil {
		l.fail(err)
		stopWriter(err)
	}
	return l, nil
}

// stopWriter stops an endpoint writer that has not connected. Given an error it would sleep, whereas
// after a panic its supervisor stops it at once, which closes its connection.
func stopWriter(cause error) { panic(cause) }

// add records a link, and returns a channel to wait on if its address failed a moment ago.
func (ls *links) add(l *link) (<-chan struct{}, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.closed {
		return nil, errClosed
	}
	ls.live[l.address] = append(ls.live[l.address], l)
	return ls.redialAfter[l.address], nil
}

// remove forgets a link, and reports whether it was still live.
func (ls *links) remove(l *link) bool {
	defer l.cancel()
	ls.mu.Lock()
	defer ls.mu.Unlock()
	all := ls.live[l.address]
	i := slices.Index(all, l)
	switch {
	case i < 0:
		return false
	case len(all) == 1:
		delete(ls.live, l.address)
	default:
		ls.live[l.address] = slices.Delete(all, i, i+1)
	}
	return true
}

func (ls *links) removeAll(address string) {
	ls.mu.Lock()
	all := ls.live[address]
	delete(ls.live, address)
	ls.mu.Unlock()
	for _, l := range all {
		l.cancel()
	}
}

// delayRedial makes new links to an address wait until redialPause has passed.
func (ls *links) delayRedial(address string) {
	over := make(chan struct{})
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.redialAfter[address] = over
	time.AfterFunc(redialPause, func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		delete(ls.redialAfter, address)
		close(over)
	})
}

// terminate makes Proto.Actor stop the endpoint at an address and forget it.
func (ls *links) terminate(address string) {
	ls.events.Publish(&remote.EndpointTerminatedEvent{Address: address})
}

func (ls *links) close() {
	ls.mu.Lock()
	ls.closed = true
	addresses := slices.Collect(maps.Keys(ls.live))
	ls.mu.Unlock()
	for _, address := range addresses {
		ls.terminate(address)
	}
}

// link is the stream of one endpoint writer.
type link struct {
	grpc.ClientStream
	links     *links
	address   string
	cancel    context.CancelFunc
	connected bool // the peer has answered the handshake
}

// fail ends a broken link and reports it, unless it has ended already.
func (l *link) fail(cause error) {
	if l.links.remove(l) {
		l.links.delayRedial(l.address)
		l.links.terminate(l.address)
		l.links.report(l.address, cause) // last, so that a resend finds a new endpoint
	}
}

func (l *link) SendMsg(message any) error {
	batch := message.(*remote.RemoteMessage).GetMessageBatch()
	if batch == nil {
		_ = l.ClientStream.SendMsg(message) // the handshake, whose failure shows in RecvMsg
		return nil
	}
	for rest := batch.Envelopes; len(rest) > 0; {
		count := countFitting(rest)
		part := &remote.MessageBatch{TypeNames: batch.TypeNames, Targets: batch.Targets, Senders: batch.Senders, Envelopes: rest[:count]}
		if err := l.ClientStream.SendMsg(&remote.RemoteMessage{MessageType: &remote.RemoteMessage_MessageBatch{MessageBatch: part}}); err != nil {
			l.fail(err)
			return err
		}
		rest = rest[count:]
	}
	return nil
}

// countFitting counts the leading envelopes that fit in one batch, which is at least one.
func countFitting(envelopes []*remote.MessageEnvelope) int {
	size := 0
	for i, envelope := range envelopes {
		if size += len(envelope.MessageData); size > batchBytes && i > 0 {
			return i
		}
	}
	return len(envelopes)
}

func (l *link) RecvMsg(message any) error {
	err := l.ClientStream.RecvMsg(message)
	if err == nil {
		l.connected = true
		return nil
	}
	l.fail(err)
	if !l.connected {
		stopWriter(err)
	}
	return io.EOF // the one error that the writer does not report
}

// CloseSend is how a writer that is stopping ends its stream.
func (l *link) CloseSend() error {
	l.links.remove(l)
	return nil
}
