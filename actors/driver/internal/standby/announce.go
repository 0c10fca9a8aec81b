package standby

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/leader"
	"github.com/muster/muster/actors/internal/locate"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// startPatience allows for a leader that has the lock, but has yet to write its secret and its address.
const startPatience = 3 * time.Second

var announcePauses = retry.Pauses{First: 20 * time.Millisecond, Longest: 250 * time.Millisecond}

// Announcer keeps a standby on the list of whichever driver leads a state folder.
type Announcer struct {
	StateDir, SecretFile string
	Self                 *messages.DriverStatus
	// Settled is called each time the leader has listed the standby, or has been out of reach for a while.
	Settled func()
	Log     zerolog.Logger
}

// Run goes on until ctx ends. It fails if the standby lacks the leader's secret, since no member would accept it.
func (a *Announcer) Run(ctx context.Context) error {
	lastHeard, everListed, warned := time.Now(), false, false
	for {
		var refusal error
		err := announcePauses.While(ctx, func(error) bool { return refusal == nil }, func() error {
			listed, err := a.announce(ctx)
			switch {
			case listed:
				lastHeard, everListed, warned = time.Now(), true, false
				return nil
			case ctx.Err() != nil || time.Since(lastHeard) < startPatience:
			case !everListed && (errors.Is(err, rpc.ErrWrongSecret) || errors.Is(err, locate.ErrNoSecret)):
				refusal = fmt.Errorf("a standby needs the leader's secret, and %s does not hold it; give --secret-file as the leader has it", a.SecretFile)
				return refusal
			case everListed && !warned:
				warned = true
				a.Log.Warn().Msg("lost touch with the leader; if its host is down, this driver takes over once the file server frees its lock")
			case !warned:
				warned = true
				a.Log.Warn().Msgf("the leader cannot be told of this standby, so only members that have its address in --driver will find it: %v", err)
				a.Settled()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

// announce lasts as long as the connection to one leader.
func (a *Announcer) announce(ctx context.Context) (listed bool, err error) {
	secret, err := locate.Secret(a.SecretFile)
	if err != nil {
		return false, err
	}
	addresses, err := locate.Leader(a.StateDir)
	if err != nil {
		return false, err
	}
	conn, err := api.Dial(addresses, secret)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	// The next leader is at other addresses, and must not wait for a dial to this one's to time out.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_ = announcePauses.While(ctx, func(error) bool { return true }, func() error {
			if now, err := locate.Leader(a.StateDir); err != nil || now == addresses {
				return errSameLeader
			}
			return nil
		})
		cancel()
	}()
	err = leader.Watch(ctx, conn, a.Self, func([]messages.DriverStatus) {
		listed = true
		a.Settled()
	})
	return listed, err
}

var errSameLeader = errors.New("the leader's addresses have not changed")
