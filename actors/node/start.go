package node

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"runtime"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/remote"
	"github.com/rs/zerolog"
	"google.golang.org/grpc"

	"github.com/muster/muster/actors/internal/preauth"
)

// Config describes a cluster member.
type Config struct {
	// Listen is the HOST:PORT to bind. The host may be a wildcard and the port 0. A driver defaults
	// to a free port on loopback. An executor defaults to a free port on the local IP of its route to
	// the driver or, given Advertise, to that port on every interface (on loopback, if it names that).
	Listen string
	// Driver is the HOST:PORT at which an executor dials the driver, in any spelling or through a tunnel.
	// It may be several, with commas between them.
	Driver string
	// Drivers, if it is set, is where the executor looks for them, and keeps what it learns.
	Drivers *Drivers
	// Advertise is the HOST:PORT at which the driver dials this executor, if that differs from
	// Listen. A host alone takes the bound port. It may also be the address that DialBack made up.
	Advertise string
	// Secret is the cluster's secret.
	Secret Secret
	// Log receives the node's logs and Proto.Actor's.
	Log zerolog.Logger
	// Services serves a driver's clients, on the same port and under the same TLS.
	Services grpc.StreamHandler
}

const (
	driverKind = "muster.driver"
	// driverRoute is the address of the driver's PID on every executor, whose dialer finds the
	// leader's. It cannot clash with the executor's own address, as a tunnel's could. Nor is it a member's
	// address, so its connection survives the removal of an old driver from the member list.
	driverRoute = "driver"
	// bindAttempts covers a port that changes hands between two tries.
	bindAttempts = 5
)

// StartDriver starts the member that executors join. If the port is taken, the error matches
// syscall.EADDRINUSE.
func StartDriver(config Config) (*Node, error) {
	listen, err := parseAddress("listen", cmp.Or(config.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	config.Driver, config.Drivers = "", nil
	return start(config, driverRole, binding{listen: listen}, driverLimits())
}

// StartExecutor starts a member that will dial the driver on the first message to it, so the driver
// need not be up. If its name does not resolve or has no route, the error matches rpc.ErrUnreachable.
func StartExecutor(config Config) (*Node, error) {
	if config.Drivers == nil {
		var err error
		if config.Drivers, err = NewDrivers(config.Driver, config.Secret); err != nil {
			return nil, err
		}
	}
	b, err := executorBinding(config, config.Drivers.Addresses()[0])
	if err != nil {
		return nil, err
	}
	return start(config, executorRole, b, executorLimits())
}

func start(config Config, own role, wanted binding, limits preauth.Limits) (*Node, error) {
	keys, err := newIdentity(config.Secret, own)
	if err != nil {
		return nil, err
	}
	for range bindAttempts {
		b := wanted
		if b.advertise.host != "" && b.advertise.port == 0 {
			// Proto.Actor wants the whole advertised address before it binds.
			if b.listen.port, err = tryListen(b.listen); err != nil {
				return nil, err
			}
			b.advertise.port = b.listen.port
		}
		n := newNode(config.Log)
		n.keys = keys
		if err = n.join(config, b, limits); err == nil {
			return n, nil
		}
		// Proto.Actor keeps only the text of a failed bind, so find the cause again.
		if _, err := tryListen(wanted.listen); err != nil {
			return nil, err
		}
	}
	return nil, err
}

// join makes the node a cluster member that knows only itself.
func (n *Node) join(config Config, b binding, limits preauth.Limits) error {
	n.links = newLinks(n.system.EventStream, func(target string, cause error) {
		address := cmp.Or(config.Driver, target)
		n.log.Debug().Str("address", address).Err(cause).Msg("connection dropped")
		n.broadcast(Dropped{Address: address})
	})
	streamGuard := &guard{system: n.system, log: n.log, onExecutor: config.Drivers != nil}

	remoting := remote.Configure(b.listen.libraryHost(), b.listen.port)
	if b.advertise.host != "" {
		remoting.AdvertisedHost = b.advertise.String()
	}
	remoting.EndpointWriterQueueSize = 16 // an initial size; the default takes 16 MB per peer
	remoting.EndpointWriterBatchSize = 256
	remoting.MaxRetryCount = 1
	lifetime, closeInbound := context.WithCancel(context.Background())
	n.closeInbound = closeInbound
	remoting.ServerOptions = append(serverOptions(lifetime, n.keys, limits), grpc.UnaryInterceptor(refuseUnary))
	if streamGuard.onExecutor {
		n.toDriver = &driverLink{drivers: config.Drivers}
		remoting.DialOptions = append(dialOptions(n.keys, driverRole, n.toDriver.dial), actorStreamOnly(n.links.open, n.toDriver.open, n.offerReverse))
		remoting.ServerOptions = append(remoting.ServerOptions, grpc.StreamInterceptor(streamGuard.intercept))
	} else {
		reverse := &reverseChannels{byAddress: map[string][]*reverseChannel{}}
		remoting.DialOptions = append(dialOptions(n.keys, executorRole, reverse.dial), grpc.WithChainStreamInterceptor(n.links.open, reverse.open))
		remoting.ServerOptions = append(remoting.ServerOptions, grpc.ChainStreamInterceptor(reverse.intercept, streamGuard.intercept))
	}
	if config.Services != nil {
		remoting.ServerOptions = append(remoting.ServerOptions, grpc.UnknownServiceHandler(config.Services))
	}

	settings := cluster.Configure("muster", seedProvider{}, &driverLookup{onExecutor: streamGuard.onExecutor}, remoting)
	settings.GossipInterval = 100 * 365 * 24 * time.Hour // off: it would connect everybody to everybody
	n.cluster = cluster.New(n.system, settings)
	if err := startMember(n.cluster); err != nil {
		return err
	}
	if b.advertise.host == "" {
		awaitServing(n.Address())
	} else if b.listen.port != 0 {
		awaitServing(b.listen.String())
	}
	n.startMembership(newClusterTopology(n, config.Drivers))
	return nil
}

// startMember runs Cluster.StartMember, which panics if it cannot listen, on a goroutine that
// seedProvider can end.
func startMember(c *cluster.Cluster) error {
	failure := make(chan any)
	go func() {
		defer func() { failure <- recover() }()
		c.StartMember()
	}()
	if reason := <-failure; reason != nil {
		return fmt.Errorf("cannot start the cluster member: %v", reason)
	}
	return nil
}

// awaitServing returns once the node's own server has accepted a connection. Proto.Actor hands the
// listener over on another goroutine, and a Close before that would leave the port bound for a while.
func awaitServing(address string) {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return // a firewall may forbid it, and little is lost
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_ = conn.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

// seedProvider is the cluster provider. It discovers nobody by itself: executors register with the
// driver, and the membership actor feeds the member list.
type seedProvider struct{}

// StartMember ends the goroutine that calls it. Cluster.StartMember has finished its work by then,
// and would only go on to sleep for a second.
func (seedProvider) StartMember(*cluster.Cluster) error {
	runtime.Goexit()
	return nil
}

func (seedProvider) StartClient(*cluster.Cluster) error { return nil }
func (seedProvider) Shutdown(bool) error                { return nil }

// driverLookup is the identity lookup. The one identity is the driver that leads, which is a named
// actor and not a grain, because a grain can be activated twice. See driverRoute for its address.
type driverLookup struct {
	onExecutor bool
	driver     *actor.PID
}

func (l *driverLookup) Setup(c *cluster.Cluster, _ []string, _ bool) {
	l.driver = c.ActorSystem.NewLocalPID(DriverName)
	if l.onExecutor {
		l.driver = actor.NewPID(driverRoute, DriverName)
	}
}

func (l *driverLookup) Get(identity *cluster.ClusterIdentity) *actor.PID {
	if identity.Kind != driverKind || identity.Identity != DriverName {
		return nil
	}
	return l.driver
}

func (*driverLookup) RemovePid(*cluster.ClusterIdentity, *actor.PID) {}
func (*driverLookup) Shutdown()                                      {}
