package node

import (
	"context"
	"net"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
)

// driverLink is how an executor's endpoint writer finds the leader.
type driverLink struct {
	drivers *Drivers
	// dialled is the address of the writer's connection, and is nil while a search is under way.
	dialled  atomic.Pointer[string]
	checking atomic.Bool
}

func (l *driverLink) dial(ctx context.Context, _ string) (net.Conn, error) {
	l.dialled.Store(nil)
	address, err := l.drivers.findLeader(ctx)
	if err != nil {
		return nil, err
	}
	l.dialled.Store(&address)
	return dialTCP(ctx, address)
}

// open is a stream interceptor. The executor hears of standbys on its writer's connection, and so needs no other.
func (l *driverLink) open(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	streamer grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := streamer(ctx, desc, conn, method, options...)
	if err == nil {
		go l.drivers.follow(conn)
	}
	return stream, err
}

// replaced reports whether the writer's driver does not answer while another does.
func (l *driverLink) replaced() bool {
	dialled := l.dialled.Load()
	if dialled == nil || !l.checking.CompareAndSwap(false, true) {
		return false
	}
	defer l.checking.Store(false)
	others := slices.DeleteFunc(l.drivers.Addresses(), func(address string) bool { return address == *dialled })
	if len(others) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), takeoverPatience)
	defer cancel()
	if _, err := l.drivers.search(ctx, others); err != nil {
		return false
	}
	// One driver may have several addresses.
	ctx, cancel = context.WithTimeout(context.Background(), dialPatience)
	defer cancel()
	return l.drivers.probe(ctx, *dialled) != nil && l.dialled.Load() == dialled
}

// FollowLeader is for an executor whose driver has fallen silent. If another has taken over, the next
// message goes there, without the wait for the old connection to time out. It blocks for seconds.
func (n *Node) FollowLeader() {
	if n.toDriver != nil && n.toDriver.replaced() {
		n.links.terminate(driverRoute)
	}
}

// actorStreamOnly keeps the interceptors of Proto.Actor's stream off other calls on its connection.
func actorStreamOnly(interceptors ...grpc.StreamClientInterceptor) grpc.DialOption {
	for i, intercept := range interceptors {
		interceptors[i] = func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
			streamer grpc.Streamer, options ...grpc.CallOption,
		) (grpc.ClientStream, error) {
			if method != actorStream {
				return streamer(ctx, desc, conn, method, options...)
			}
			return intercept(ctx, desc, conn, method, streamer, options...)
		}
	}
	return grpc.WithChainStreamInterceptor(interceptors...)
}
