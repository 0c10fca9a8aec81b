package node

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/messages"
)

// batchOf is a well-formed batch of one heartbeat for the driver, after change has had its way.
func batchOf(t *testing.T, seq uint64, change func(*remote.MessageBatch)) *remote.RemoteMessage {
	t.Helper()
	frame, err := beat(seq).Serialize()
	check(t, err)
	data, typeName, err := remote.Serialize(frame, 0)
	check(t, err)
	batch := &remote.MessageBatch{
		TypeNames: []string{typeName},
		Targets:   []*actor.PID{actor.NewPID(driverRoute, DriverName)},
		Envelopes: []*remote.MessageEnvelope{{MessageData: data}},
	}
	if change != nil {
		change(batch)
	}
	return &remote.RemoteMessage{MessageType: &remote.RemoteMessage_MessageBatch{MessageBatch: batch}}
}

// deliver sends one message on a stream of its own, and returns how the stream ended.
func deliver(ctx context.Context, conn *grpc.ClientConn, message *remote.RemoteMessage) error {
	stream, err := remote.NewRemotingClient(conn).Receive(ctx)
	if err != nil {
		return err
	}
	_ = stream.Send(message) // Recv has the reason
	_ = stream.CloseSend()
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func dialed(t testing.TB, address string, secret Secret) *grpc.ClientConn {
	t.Helper()
	conn, err := Dial(address, secret)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestGuardRefusesWhatWouldHarmTheNode(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	box := spawnInbox(t, driver, DriverName)
	conn := dialed(t, driver.Address(), testSecret)
	type batch = remote.MessageBatch
	empty := func(typeName string) func(*batch) {
		return func(b *batch) { b.TypeNames[0], b.Envelopes[0].MessageData = typeName, nil }
	}
	for name, change := range map[string]func(*batch){
		"unknown type":        empty("muster.FromTheFuture"),
		"stop":                empty("actor.Stop"),
		"poison pill":         empty("actor.PoisonPill"),
		"watch":               empty("actor.Watch"),
		"terminated":          empty("actor.Terminated"),
		"type out of range":   func(b *batch) { b.Envelopes[0].TypeId = 1 },
		"negative target":     func(b *batch) { b.Envelopes[0].Target = -1 },
		"no targets":          func(b *batch) { b.Targets = nil },
		"sender out of range": func(b *batch) { b.Envelopes[0].Sender = 1 },
		"JSON serializer":     func(b *batch) { b.Envelopes[0].SerializerId = 1 },
		"unknown serializer":  func(b *batch) { b.Envelopes[0].SerializerId = 7 },
		"event stream":        func(b *batch) { b.Targets[0].Id = "eventstream" },
		"activator":           func(b *batch) { b.Targets[0].Id = "activator" },
		"membership":          func(b *batch) { b.Targets[0].Id = driver.membership.Id },
	} {
		if err := deliver(t.Context(), conn, batchOf(t, 0, change)); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
	}
	if err := deliver(t.Context(), conn, &remote.RemoteMessage{}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("empty message: got %v, want a refusal", err)
	}
	if deliver(t.Context(), conn, batchOf(t, 0, func(b *batch) { b.Envelopes[0].MessageData = []byte{0xff} })) == nil {
		t.Error("a garbled frame did not end its stream")
	}
	_, listErr := remote.NewRemotingClient(conn).ListProcesses(t.Context(), &remote.ListProcessesRequest{})
	_, diagnoseErr := remote.NewRemotingClient(conn).GetProcessDiagnostics(t.Context(), &remote.GetProcessDiagnosticsRequest{})
	if status.Code(listErr) != codes.Unimplemented || status.Code(diagnoseErr) != codes.Unimplemented {
		t.Errorf("the diagnostic calls gave %v and %v", listErr, diagnoseErr)
	}

	check(t, deliver(t.Context(), conn, batchOf(t, 1, nil)))
	expectBeat(t, box, 1)
}

func TestNodeDoesNotRelay(t *testing.T) {
	p := startPair(t)
	onward := batchOf(t, 1, func(b *remote.MessageBatch) { b.Targets[0].Address = p.executor.Address() })
	check(t, deliver(t.Context(), dialed(t, p.driver.Address(), testSecret), onward))
	expectBeat(t, p.atDriver, 1)
}

func TestFrameOfUnknownKindKeepsTheConnection(t *testing.T) {
	p := startPair(t)
	p.up(&messages.Frame{Kind: 9999})
	expect[*messages.Undecodable](t, p.atDriver)
	p.exchange(t, 1)
}

func TestPanicInAServiceFailsOnlyThatCall(t *testing.T) {
	driver := startNode(t, StartDriver, Config{Services: func(any, grpc.ServerStream) error { panic("bug") }})
	err := dialed(t, driver.Address(), testSecret).Invoke(t.Context(), "/any/call", &messages.Frame{}, &messages.Frame{})
	if status.Code(err) != codes.Internal {
		t.Errorf("got %v, want Internal", err)
	}
}

func TestPeersWithoutTheSecretDeliverNothing(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	box := spawnInbox(t, driver, DriverName)
	ours, err := newIdentity(testSecret, clientRole)
	check(t, err)
	theirs, err := newIdentity(NewSecret(), clientRole)
	check(t, err)
	// These clients accept the driver, so it is the driver that has to refuse.
	presenting := func(certificates ...tls.Certificate) credentials.TransportCredentials {
		config := ours.clientConfig(driverRole)
		config.Certificates = certificates
		return credentials.NewTLS(config)
	}
	send := func(seq uint64, creds credentials.TransportCredentials) error {
		conn, err := grpc.NewClient("passthrough:///"+driver.Address(), grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
		check(t, err)
		defer conn.Close()
		return deliver(t.Context(), conn, batchOf(t, seq, nil))
	}
	for name, creds := range map[string]credentials.TransportCredentials{
		"plaintext":          insecure.NewCredentials(),
		"no certificate":     presenting(),
		"another secret":     presenting(theirs.certificate),
		"copied certificate": presenting(tls.Certificate{Certificate: ours.certificate.Certificate, PrivateKey: theirs.certificate.PrivateKey}),
	} {
		if err := send(0, creds); status.Code(err) != codes.Unavailable {
			t.Errorf("%s: got %v, want a failed connection", name, err)
		}
	}
	stranger := startNode(t, StartExecutor, Config{Driver: driver.Address(), Secret: NewSecret()})
	atStranger := spawnInbox(t, stranger, ExecutorName)
	stranger.System().Root.Send(stranger.Driver(), beat(0))
	expect[Dropped](t, atStranger)

	check(t, send(1, presenting(ours.certificate)))
	expectBeat(t, box, 1)
}

func TestReachSaysWhatIsInTheWay(t *testing.T) {
	p := startPair(t)
	check(t, p.driver.Reach(t.Context(), p.executor.Address()))

	stranger := startNode(t, StartExecutor, Config{Driver: p.driver.Address(), Secret: NewSecret()})
	web := httptest.NewServer(nil)
	defer web.Close()
	for address, cause := range map[string]string{
		vacated(t):                   "connection refused",
		"[::1%lo]:1":                 "zone",
		stranger.Address():           "another secret",
		p.driver.Address():           "not a muster executor",
		web.Listener.Addr().String(): "not a muster executor",
	} {
		err := p.driver.Reach(t.Context(), address)
		for _, want := range []string{address, cause, "--advertise"} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want it to say %q", err, want)
			}
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	silent := serve(t, func(conn net.Conn) {
		cancel()
		_, _ = io.Copy(io.Discard, conn)
	})
	if err := p.driver.Reach(ctx, silent); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}
