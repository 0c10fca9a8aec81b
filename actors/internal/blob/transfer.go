package blob

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/docker/go-units"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
)

const (
	// A transfer is worth a warning once it has broken off so often, or has had no connection for so long.
	breaksToWarn, outageToWarn = 3, 20 * time.Second
	// warningGap keeps the many transfers that share a bad link from each saying so.
	warningGap = time.Minute
)

// Throttle spaces out the warnings of the transfers that share it. The zero value is ready to use.
type Throttle struct{ last atomic.Pointer[time.Time] }

func (t *Throttle) allows() bool {
	last, now := t.last.Load(), time.Now()
	return (last == nil || now.Sub(*last) >= warningGap) && t.last.CompareAndSwap(last, &now)
}

// transfer is one blob on its way, over as many connections as that takes.
type transfer struct {
	Remote
	// what is such as `the upload of "a.txt"`.
	what string
	// offset is how far it is known to have come.
	offset uint64
	// connected is set by a try that has opened its stream, and breaks counts those that then failed.
	connected bool
	breaks    int
	// connectedAt is when the latest such try ended, or when the transfer began.
	connectedAt time.Time
}

// pieceBytes halves with each break.
func (t *transfer) pieceBytes() uint64 { return max(uint64(ChunkBytes)>>t.breaks, SmallestChunk) }

// persist repeats try for as long as the driver is out of reach or cannot serve it. Each try's context ends with it.
func (t *transfer) persist(ctx context.Context, try func(context.Context) error) error {
	t.connectedAt = time.Now()
	return api.Persist(ctx, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		mayReturn := t.MayReturn != nil && t.MayReturn()
		t.connected = false
		err := try(ctx)
		if t.connected {
			t.connectedAt = time.Now()
		}
		switch {
		case errors.Is(err, rpc.ErrUnreachable):
			t.noteFailure(err)
		case errors.Is(err, rpc.ErrUnavailable) && t.Waiting != nil:
			t.Waiting(err)
		case errors.Is(err, rpc.ErrNotFound) && mayReturn:
			return fmt.Errorf("%w: %w", rpc.ErrUnreachable, err)
		}
		return err
	})
}

func (t *transfer) noteFailure(cause error) {
	if t.connected {
		t.breaks++
	}
	switch outage := time.Since(t.connectedAt); {
	case t.connected && t.breaks >= breaksToWarn && t.Warnings.allows():
		t.Log.Warn().Msgf("%s has broken off %d times, and goes on after its first %s: %v", t.what, t.breaks, units.BytesSize(float64(t.offset)), cause)
	case outage >= outageToWarn && t.Warnings.allows():
		t.Log.Warn().Msgf("%s has waited %v for a connection, and goes on trying: %v", t.what, outage.Round(time.Second), cause)
	}
}
