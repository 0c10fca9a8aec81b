package node

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"
)

// crashStatus is the exit status for muster's own errors.
const crashStatus = 255

func (n *Node) props(a actor.Actor, options ...actor.PropsOption) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor { return failFast{Actor: a, log: n.log} }, options...)
}

// failFast ends the process when its actor panics. Proto.Actor would restart the actor, which
// would then carry on with broken state.
type failFast struct {
	actor.Actor
	log zerolog.Logger
}

func (f failFast) Receive(ctx actor.Context) {
	defer func() {
		if reason := recover(); reason != nil {
			f.crash(ctx.Self(), reason, ctx.Message(), debug.Stack())
		}
	}()
	f.Actor.Receive(ctx)
}

// HandleFailure is called when a child has panicked. Its stack is gone by then.
func (f failFast) HandleFailure(_ *actor.ActorSystem, _ actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, message any) {
	f.crash(child, reason, message, nil)
}

func (f failFast) crash(pid *actor.PID, reason, message any, stack []byte) {
	log := f.log
	if !log.Error().Enabled() {
		log = zerolog.New(os.Stderr) // a process must not vanish without a word
	}
	log.Error().Str("actor", pid.Id).Type("handling", message).Str("panic", fmt.Sprint(reason)).
		Bytes("stack", stack).Msg("actor panicked; this is a bug in muster")
	os.Exit(crashStatus)
}
