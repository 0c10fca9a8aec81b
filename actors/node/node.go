// Package node is the only place that configures Proto.Actor. It makes a driver and its executors
// members of a star-shaped cluster over mutual TLS, or runs the same actors in one process.
//
// Delivery between nodes is at most once, and in order until a connection drops. Only the
// actors named DriverName and ExecutorName can be reached from another node, and only with the
// types of package messages: remote Watch, Stop and futures are refused.
package node

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/cluster"
	cmap "github.com/orcaman/concurrent-map"
	"github.com/rs/zerolog"
)

// The names under which Spawn makes an actor reachable from other nodes.
const (
	DriverName   = "driver"
	ExecutorName = "executor"
)

// Node is an actor system and its place in a cluster. It is safe for concurrent use.
type Node struct {
	system     *actor.ActorSystem
	log        zerolog.Logger
	membership *actor.PID

	// Nil on a local node.
	cluster      *cluster.Cluster
	links        *links
	keys         *identity
	closeInbound func() // closes the connections that peers made
	// Nil except on an executor.
	toDriver *driverLink

	closing     sync.Once
	closed      chan struct{}
	mu          sync.Mutex
	actors      []*actor.PID
	subscribers []*actor.PID
}

// Proto.Actor splits its process registry into 1,024 maps, and cmap would split each into 32 more.
// That costs every actor system milliseconds and megabytes. The count must never change once a
// map exists, so it is set here.
func init() { cmap.SHARD_COUNT = 1 }

// Local returns a node with no socket, for a driver and an executor in one process.
func Local(log zerolog.Logger) *Node {
	n := newNode(log)
	// Run on the caller's goroutine, so that Admit is confirmed before it returns.
	n.startMembership(&localTopology{node: n}, actor.WithDispatcher(actor.NewSynchronizedDispatcher(throughput)))
	return n
}

func newNode(log zerolog.Logger) *Node {
	return &Node{log: log, closed: make(chan struct{}), system: actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return libraryLogger(log) }),
		// The throttle's goroutine lives this long, even past Close.
		actor.WithDeadLetterThrottleInterval(10*time.Millisecond),
	)}
}

// System returns the node's actor system.
func (n *Node) System() *actor.ActorSystem { return n.system }

// Address is where the node listens, or for an executor where the driver can dial it.
// On a local node it is a placeholder, which ExecutorAt and Admit accept.
func (n *Node) Address() string { return n.system.Address() }

// Spawn starts an actor, which Close stops. If it or a child of it panics, the panic is logged
// and the process exits with status 255.
func (n *Node) Spawn(name string, a actor.Actor) (*actor.PID, error) {
	pid, err := n.system.Root.SpawnNamed(n.props(a, actor.WithDispatcher(newDedicatedDispatcher(n.closed))), name)
	if err != nil {
		return nil, fmt.Errorf("start actor %q: %w", name, err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.actors = append(n.actors, pid)
	return pid, nil
}

// Driver returns the driver's actor. On an executor it is good from the start, before Admit, and
// across restarts of the driver.
func (n *Node) Driver() *actor.PID {
	if n.cluster == nil {
		return n.system.NewLocalPID(DriverName)
	}
	return n.cluster.Get(DriverName, driverKind)
}

// ExecutorAt returns the executor's actor on the node that has this Address.
func (n *Node) ExecutorAt(address string) *actor.PID { return actor.NewPID(address, ExecutorName) }

// Close stops the actors, the last spawned first, and then the network. Nothing is flushed: wait
// for the peer to acknowledge what matters. It waits for the actors, so they must not call it.
// Further calls do nothing.
func (n *Node) Close() {
	n.closing.Do(func() {
		n.mu.Lock()
		actors := append([]*actor.PID{n.membership}, n.actors...)
		n.subscribers = nil
		n.mu.Unlock()
		for _, pid := range slices.Backward(actors) {
			if err := n.system.Root.StopFuture(pid).Wait(); err != nil {
				n.log.Warn().Str("actor", pid.Id).Err(err).Msg("actor did not stop")
			}
		}
		if n.cluster != nil {
			// Cluster.Shutdown would sleep for seconds, or else leak goroutines.
			n.links.close()
			n.closeInbound()
			n.cluster.Gossip.Shutdown()
			n.cluster.Remote.Shutdown(false)
		}
		n.system.Shutdown()
		close(n.closed)
	})
}
