package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

type (
	note   = messages.JobRef
	stream = rpc.ServerStream[note, note]
)

const (
	ask  rpc.Method[note, note] = "Ask"
	talk rpc.Method[note, note] = "Talk"
)

var secret = node.NewSecret()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, got, code error, parts ...string) {
	t.Helper()
	if !errors.Is(got, code) {
		t.Fatalf("got %v, want %v", got, code)
	}
	if text := got.Error(); strings.Contains(text, "\n") || strings.Contains(text, "desc =") {
		t.Errorf("%q is not one plain line", text)
	}
	for _, part := range parts {
		if !strings.Contains(got.Error(), part) {
			t.Errorf("%q does not say %q", got, part)
		}
	}
}

func startDriver(t testing.TB, mux *rpc.Mux, listen string) *node.Node {
	driver := must(node.StartDriver(node.Config{Listen: listen, Secret: secret, Services: mux.ServeGRPC}))
	t.Cleanup(driver.Close)
	return driver
}

func dial(t testing.TB, address string, secret node.Secret) rpc.Conn {
	conn := rpc.Remote(must(node.Dial(address, secret)), address)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

var transports = map[string]func(testing.TB, *rpc.Mux) rpc.Conn{
	"in process": func(_ testing.TB, mux *rpc.Mux) rpc.Conn { return rpc.InProcess(mux) },
	"remote":     func(t testing.TB, mux *rpc.Mux) rpc.Conn { return dial(t, startDriver(t, mux, "").Address(), secret) },
}

func onBothTransports(t *testing.T, mux *rpc.Mux, test func(*testing.T, rpc.Conn)) {
	for name, connect := range transports {
		t.Run(name, func(t *testing.T) { test(t, connect(t, mux)) })
	}
}

func unary(fn func(context.Context, *note) (*note, error)) *rpc.Mux {
	mux := new(rpc.Mux)
	rpc.HandleUnary(mux, ask, fn)
	return mux
}

func streaming(fn func(context.Context, stream) error) *rpc.Mux {
	mux := new(rpc.Mux)
	rpc.HandleStream(mux, talk, fn)
	return mux
}

func increment(_ context.Context, req *note) (*note, error) {
	return &note{ID: req.ID + 1, Text: req.Text}, nil
}

func TestCallReturnsTheAnswer(t *testing.T) {
	onBothTransports(t, unary(increment), func(t *testing.T, conn rpc.Conn) {
		for _, text := range []string{"", "not UTF-8: \xff", strings.Repeat("x", 8<<20)} {
			if got := must(rpc.Call(t.Context(), conn, ask, &note{ID: 1, Text: text})); got.ID != 2 || got.Text != text {
				t.Errorf("got id %d and %d bytes, want 2 and %d", got.ID, len(got.Text), len(text))
			}
		}
	})
}

func TestNilIsAnEmptyMessage(t *testing.T) {
	mux := unary(func(_ context.Context, req *note) (*note, error) {
		_ = *req
		return nil, nil
	})
	onBothTransports(t, mux, func(t *testing.T, conn rpc.Conn) {
		if got := must(rpc.Call(t.Context(), conn, ask, nil)); *got != (note{}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestHandlerErrorsKeepTheirTextAndOneCode(t *testing.T) {
	cases := []struct {
		returned, code error
		text           string
	}{
		{rpc.Errorf(rpc.ErrNotFound, "no job %d", 7), rpc.ErrNotFound, "no job 7"},
		{rpc.Errorf(rpc.ErrInvalid, "100%% é"), rpc.ErrInvalid, "100% é"},
		{fmt.Errorf("cancel: %w", rpc.Errorf(rpc.ErrRefused, "not yours")), rpc.ErrRefused, "cancel: not yours"},
		{rpc.ErrUnavailable, rpc.ErrUnavailable, "unavailable"},
		{errors.New("two\nlines"), rpc.ErrFailed, `two\nlines`},
		{io.EOF, rpc.ErrFailed, "EOF"},
		{context.Canceled, rpc.ErrFailed, "context canceled"},
		{rpc.ErrUnreachable, rpc.ErrFailed, "driver unreachable"},
	}
	mux := unary(func(_ context.Context, req *note) (*note, error) { return nil, cases[req.ID].returned })
	onBothTransports(t, mux, func(t *testing.T, conn rpc.Conn) {
		for i, c := range cases {
			_, err := rpc.Call(t.Context(), conn, ask, &note{ID: uint64(i)})
			if !errors.Is(err, c.code) || err.Error() != c.text || errors.Is(err, io.EOF) || errors.Is(err, rpc.ErrUnreachable) {
				t.Errorf("got %v, want %q with the code %q alone", err, c.text, c.code)
			}
		}
	})
}

func TestPanicAndUnknownMethodFailOnlyTheirCall(t *testing.T) {
	mux := unary(increment)
	rpc.HandleStream(mux, talk, func(context.Context, stream) error { panic("bug") })
	onBothTransports(t, mux, func(t *testing.T, conn rpc.Conn) {
		_, err := must(rpc.Open(t.Context(), conn, talk)).Recv()
		wantError(t, err, rpc.ErrFailed, "Talk", "bug")
		_, err = rpc.Call(t.Context(), conn, rpc.Method[note, note]("Novel"), nil)
		wantError(t, err, rpc.ErrProtocol, "Novel", "same version")
		must(rpc.Call(t.Context(), conn, ask, nil))
	})
}

func TestStreamCarriesBothDirectionsToTheEnd(t *testing.T) {
	const count = 2000
	mux := streaming(func(_ context.Context, s stream) error {
		for {
			req, err := s.Recv()
			if errors.Is(err, io.EOF) {
				return s.Send(&note{ID: count})
			}
			if err == nil {
				err = s.Send(req)
			}
			if err != nil {
				return err
			}
		}
	})
	onBothTransports(t, mux, func(t *testing.T, conn rpc.Conn) {
		s := must(rpc.Open(t.Context(), conn, talk))
		go func() {
			for id := range uint64(count) {
				_ = s.Send(&note{ID: id})
			}
			_ = s.CloseSend()
		}()
		for id := range uint64(count + 1) {
			if got := must(s.Recv()); got.ID != id {
				t.Fatalf("got %d, want %d", got.ID, id)
			}
		}
		for range 2 {
			_, err := s.Recv()
			wantError(t, err, io.EOF)
		}
	})
}

func TestMessagesComeBeforeTheHandlersError(t *testing.T) {
	mux := streaming(func(_ context.Context, s stream) error {
		return errors.Join(s.Send(&note{ID: 1}), s.Send(&note{ID: 2}), rpc.Errorf(rpc.ErrRefused, "enough"))
	})
	onBothTransports(t, mux, func(t *testing.T, conn rpc.Conn) {
		s := must(rpc.Open(t.Context(), conn, talk))
		var err error
		for err == nil {
			err = s.Send(&note{})
		}
		wantError(t, err, io.EOF)
		if first, second := must(s.Recv()), must(s.Recv()); first.ID != 1 || second.ID != 2 {
			t.Errorf("got %v and %v", first, second)
		}
		_, err = s.Recv()
		wantError(t, err, rpc.ErrRefused, "enough")
	})
}

func TestCallerThatLeavesIsNotAnEndOfInput(t *testing.T) {
	seen := make(chan error, 1)
	mux := streaming(func(ctx context.Context, s stream) error {
		_ = s.Send(&note{})
		_, err := s.Recv()
		<-ctx.Done()
		seen <- err
		return nil
	})
	for _, how := range []string{"context", "stream", "connection"} {
		onBothTransports(t, mux, func(t *testing.T, conn rpc.Conn) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			s := must(rpc.Open(ctx, conn, talk))
			must(s.Recv())
			map[string]func(){"context": cancel, "stream": s.Close, "connection": func() { _ = conn.Close() }}[how]()
			if err := <-seen; err == nil || errors.Is(err, io.EOF) {
				t.Errorf("after the %s ended the handler read %v", how, err)
			}
			_, err := s.Recv()
			wantError(t, err, context.Canceled)
		})
	}
}

func TestSenderInProcessWaitsForItsReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int64
		conn := rpc.InProcess(streaming(func(_ context.Context, s stream) error {
			for sent.Load() < 1000 && s.Send(&note{}) == nil {
				sent.Add(1)
			}
			return nil
		}))
		s := must(rpc.Open(t.Context(), conn, talk))
		defer s.Close()
		synctest.Wait()
		ahead := sent.Load()
		must(s.Recv())
		synctest.Wait()
		if ahead > 64 || sent.Load() != ahead+1 {
			t.Errorf("the handler sent %d unread, and %d after one was read", ahead, sent.Load())
		}
	})
}

func BenchmarkCall(b *testing.B) {
	for name, connect := range transports {
		b.Run(name, func(b *testing.B) {
			conn := connect(b, unary(increment))
			must(rpc.Call(b.Context(), conn, ask, nil))
			for b.Loop() {
				must(rpc.Call(b.Context(), conn, ask, nil))
			}
		})
	}
}
