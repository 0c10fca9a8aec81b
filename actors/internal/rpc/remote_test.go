package rpc_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

// wantRefusal checks that calls and streams both fail with code, naming the address.
func wantRefusal(t *testing.T, conn rpc.Conn, address string, code error, parts ...string) {
	t.Helper()
	parts = append(parts, address)
	_, err := rpc.Call(t.Context(), conn, ask, nil)
	wantError(t, err, code, parts...)
	s, err := rpc.Open(t.Context(), conn, talk)
	if err == nil {
		_, err = s.Recv()
	}
	wantError(t, err, code, parts...)
}

func TestWrongSecret(t *testing.T) {
	address := startDriver(t, unary(increment), "").Address()
	wantRefusal(t, dial(t, address, node.NewSecret()), address, rpc.ErrWrongSecret, "--secret-file")
}

func TestOtherProtocolVersion(t *testing.T) {
	address := startDriver(t, unary(increment), "").Address()
	conn := rpc.RemoteSpeaking("999", must(node.Dial(address, secret)), address)
	defer conn.Close()
	wantRefusal(t, conn, address, rpc.ErrProtocol, "999", fmt.Sprint("protocol ", messages.ProtocolVersion), "same version")
}

func TestSomethingElseAtTheAddress(t *testing.T) {
	web := func(config *tls.Config) string {
		server := httptest.NewUnstartedServer(nil)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		if server.TLS = config; config == nil {
			server.Start()
		} else {
			server.StartTLS()
		}
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	executor := must(node.StartExecutor(node.Config{Driver: web(nil), Secret: secret}))
	defer executor.Close()
	for _, address := range []string{web(nil), web(&tls.Config{}), web(&tls.Config{MaxVersion: tls.VersionTLS12}), executor.Address()} {
		wantRefusal(t, dial(t, address, secret), address, rpc.ErrNotDriver, "--driver")
	}
}

func TestConnectionOutlivesADriverRestart(t *testing.T) {
	mux := unary(increment)
	rpc.HandleStream(mux, talk, func(ctx context.Context, s stream) error {
		_ = s.Send(&note{})
		<-ctx.Done()
		return nil
	})
	driver := startDriver(t, mux, "")
	address := driver.Address()
	conn := dial(t, address, secret)
	s := must(rpc.Open(t.Context(), conn, talk))
	must(s.Recv())

	driver.Close()
	_, err := s.Recv()
	wantError(t, err, rpc.ErrUnreachable, address)
	wantRefusal(t, dial(t, address, secret), address, rpc.ErrUnreachable, "connection refused", "muster driver")

	startDriver(t, mux, address)
	for deadline := time.Now().Add(30 * time.Second); errors.Is(err, rpc.ErrUnreachable) && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		_, err = rpc.Call(t.Context(), conn, ask, nil)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestDeadlineBlamesTheNetworkOnlyWithoutAConnection(t *testing.T) {
	soon := func() context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		t.Cleanup(cancel)
		return ctx
	}
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	_, err := rpc.Call(soon(), dial(t, silent.Addr().String(), secret), ask, nil)
	wantError(t, err, rpc.ErrUnreachable, "no answer")
	wantError(t, err, context.DeadlineExceeded)

	slow := unary(func(ctx context.Context, req *note) (*note, error) {
		if req.Text == "wait" {
			<-ctx.Done()
		}
		return nil, ctx.Err()
	})
	onBothTransports(t, slow, func(t *testing.T, conn rpc.Conn) {
		must(rpc.Call(t.Context(), conn, ask, nil))
		_, err := rpc.Call(soon(), conn, ask, &note{Text: "wait"})
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, rpc.ErrUnreachable) {
			t.Errorf("got %v, want the deadline alone", err)
		}
	})
}

func TestOversizedMessageNamesTheLimit(t *testing.T) {
	huge := &note{Text: strings.Repeat("x", rpc.MaxMessageBytes)}
	conn := dial(t, startDriver(t, unary(func(context.Context, *note) (*note, error) { return huge, nil }), "").Address(), secret)
	for _, req := range []*note{huge, {}} {
		_, err := rpc.Call(t.Context(), conn, ask, req)
		wantError(t, err, rpc.ErrInvalid, "16 MiB")
	}
}
