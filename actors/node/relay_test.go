package node

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

const relayCall rpc.Method[messages.Empty, messages.Empty] = "Relay"

// relay is a driver that neither schedules nor stores: it passes a call on to its executor, and
// answers when that has.
type relay struct {
	node     *Node
	executor *actor.PID
	known    chan struct{}
	echoed   chan struct{}
}

func playRelay(address string, secret Secret) (err error) {
	r := &relay{known: make(chan struct{}), echoed: make(chan struct{}, 1)}
	var mux rpc.Mux
	rpc.HandlePooled(&mux, relayCall, func(context.Context, *messages.Empty) (*messages.Empty, error) {
		<-r.known
		r.node.System().Root.Send(r.node.Driver(), new(messages.ReviveOffers))
		<-r.echoed
		return new(messages.Empty), nil
	})
	if r.node, err = StartDriver(Config{Listen: address, Secret: secret, Services: mux.ServeGRPC}); err == nil {
		_, err = r.node.Spawn(DriverName, r)
	}
	return err
}

func (r *relay) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *messages.Heartbeat:
		if r.executor == nil {
			r.executor = r.node.ExecutorAt(m.Address)
			close(r.known)
		}
	case *messages.ReviveOffers:
		ctx.Send(r.executor, new(messages.LaunchTask))
	case *messages.StatusUpdate:
		r.echoed <- struct{}{}
	}
}

// echo is an executor that runs nothing. It beats until it is sent something.
type echo struct {
	node  *Node
	heard bool
}

func playEcho(address string, secret Secret) error {
	n, err := StartExecutor(Config{Driver: address, Secret: secret})
	if err == nil {
		_, err = n.Spawn(ExecutorName, &echo{node: n})
	}
	return err
}

func (e *echo) Receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started, tick:
		if self := ctx.Self(); !e.heard {
			ctx.Send(e.node.Driver(), &messages.Heartbeat{Address: e.node.Address()})
			time.AfterFunc(beatInterval, func() { e.node.System().Root.Send(self, tick{}) })
		}
	case *messages.LaunchTask:
		e.heard = true
		ctx.Send(e.node.Driver(), new(messages.StatusUpdate))
	}
}

// BenchmarkRelay is the floor under the latency of a one-task job: the same four hops between three
// processes, with empty messages. It reports the median.
func BenchmarkRelay(b *testing.B) {
	address := vacated(b)
	startProcess(b, "relay", address)
	startProcess(b, "echo", address)
	transport, err := Dial(address, testSecret)
	check(b, err)
	defer transport.Close()
	lines := rpc.NewStreamPool(rpc.Remote(transport, address), relayCall)
	call := func() error {
		_, err := lines.Call(b.Context(), new(messages.Empty))
		return err
	}
	eventually(b, "the relay answers", func() bool { return call() == nil })
	for range 10_000 {
		check(b, call())
	}
	for _, rest := range []time.Duration{0, 25 * time.Millisecond} {
		b.Run("rest="+rest.String(), func(b *testing.B) {
			var took []time.Duration
			for b.Loop() {
				time.Sleep(rest)
				start := time.Now()
				check(b, call())
				took = append(took, time.Since(start))
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[len(took)/2]), "ns/op")
		})
	}
}
