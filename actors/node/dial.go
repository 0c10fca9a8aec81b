package node

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"

	"github.com/muster/muster/actors/internal/preauth"
	"github.com/muster/muster/actors/internal/rpc"
)

const (
	// connectTimeout allows for a driver that a thousand executors dial at once.
	connectTimeout = 10 * time.Second
	// A connection that has been silent for pingAfter is pinged, and dropped pingTimeout later.
	pingAfter   = 10 * time.Second
	pingTimeout = 5 * time.Second
	// Fixed windows suit bulk streams, and spare small calls gRPC's bandwidth probes.
	streamWindow     = 4 << 20
	connectionWindow = 16 << 20
	// TLS already buffers a whole record.
	readBuffer = 0
)

// gRPC's own pool has no size between 32 KiB and 1 MiB, so it would clear a megabyte for each
// batch of tasks. The pool may be replaced only at this stage.
func init() {
	experimental.SetDefaultBufferPool(mem.NewTieredBufferPool(256, 4<<10, 16<<10, 32<<10, 64<<10, 128<<10, 256<<10, 512<<10, 1<<20))
}

// Dial is NewDrivers and then Connect. While the one driver that it knows is away, calls fail at once.
func Dial(address string, secret Secret) (*grpc.ClientConn, error) {
	drivers, err := NewDrivers(address, secret)
	if err != nil {
		return nil, err
	}
	return drivers.Connect()
}

// dialer makes the connection for a gRPC target.
type dialer func(ctx context.Context, target string) (net.Conn, error)

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// dialOptions connects through dial, with no proxy, and expects a peer with the wanted role.
func dialOptions(keys *identity, want role, dial dialer) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(keys.credentials(want)),
		grpc.WithContextDialer(dial),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithReadBufferSize(readBuffer),
	}
}

// driverLimits leave room for thousands of executors that dial at once, if the driver has the
// descriptors to serve that many.
func driverLimits() preauth.Limits {
	return preauth.Limits{Conns: preauth.DescriptorShare(8, 4096), Timeout: connectTimeout}
}

// executorLimits are small. Only the driver dials an executor, which gives all but a few dozen of
// its descriptors to tasks.
func executorLimits() preauth.Limits {
	return preauth.Limits{Conns: preauth.DescriptorShare(16, 16), Timeout: connectTimeout}
}

// serverOptions configures a server whose connections all close when lifetime ends.
func serverOptions(lifetime context.Context, keys *identity, limits preauth.Limits) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(serverCredentials{credentials.NewTLS(keys.serverConfig()), lifetime, preauth.NewLimiter(limits)}),
		grpc.ConnectionTimeout(connectTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
		grpc.MaxRecvMsgSize(rpc.MaxMessageBytes),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(readBuffer),
	}
}
