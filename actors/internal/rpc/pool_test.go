package rpc_test

import (
	"context"
	"sync"
	"testing"

	"github.com/muster/muster/actors/internal/rpc"
)

func lined(fn func(context.Context, *note) (*note, error)) *rpc.Mux {
	mux := new(rpc.Mux)
	rpc.HandlePooled(mux, talk, fn)
	return mux
}

func TestLinesKeepAStreamUntilItFails(t *testing.T) {
	// Each stream has a context of its own, so this numbers the streams.
	var mu sync.Mutex
	streams := map[context.Context]uint64{}
	mux := lined(func(ctx context.Context, req *note) (*note, error) {
		mu.Lock()
		defer mu.Unlock()
		if req.Text != "" {
			return nil, rpc.Errorf(rpc.ErrRefused, "%s", req.Text)
		}
		if streams[ctx] == 0 {
			streams[ctx] = uint64(len(streams) + 1)
		}
		return &note{ID: streams[ctx]}, nil
	})
	onBothTransports(t, mux, func(t *testing.T, conn rpc.Conn) {
		lines := rpc.NewStreamPool(conn, talk)
		stream := func() uint64 {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			return must(lines.Call(ctx, new(note))).ID
		}
		first := stream()
		if second := stream(); second != first {
			t.Errorf("two calls took streams %d and %d", first, second)
		}
		_, err := lines.Call(t.Context(), &note{Text: "no"})
		wantError(t, err, rpc.ErrRefused, "no")
		if next := stream(); next != first+1 {
			t.Errorf("the call after an error took stream %d, want %d", next, first+1)
		}
	})
}

func TestConcurrentCallsOnLinesGetTheirOwnAnswers(t *testing.T) {
	onBothTransports(t, lined(increment), func(t *testing.T, conn rpc.Conn) {
		lines := rpc.NewStreamPool(conn, talk)
		var callers sync.WaitGroup
		for caller := range uint64(30) {
			callers.Go(func() {
				for id := caller * 100; id < caller*100+20; id++ {
					if got, err := lines.Call(t.Context(), &note{ID: id}); err != nil || got.ID != id+1 {
						t.Errorf("call %d got %v, %v", id, got, err)
					}
				}
			})
		}
		callers.Wait()
	})
}

func TestACancelledCallLeavesNoAnswerOnItsLine(t *testing.T) {
	entered := make(chan struct{})
	mux := lined(func(ctx context.Context, req *note) (*note, error) {
		if req.ID == 0 {
			entered <- struct{}{}
			<-ctx.Done()
		}
		return increment(ctx, req)
	})
	onBothTransports(t, mux, func(t *testing.T, conn rpc.Conn) {
		lines := rpc.NewStreamPool(conn, talk)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-entered; cancel() }()
		_, err := lines.Call(ctx, new(note))
		wantError(t, err, context.Canceled)
		if got := must(lines.Call(t.Context(), &note{ID: 7})); got.ID != 8 {
			t.Errorf("the next call got %d, want 8", got.ID)
		}
	})
}
