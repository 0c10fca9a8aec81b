// Package protocol sends real messages over the real transport to a DriverActor and to an
// ExecutorActor, and checks everything that they send back.
package protocol

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/tests/harness"
)

// peer plays the other side of the actor under test.
type peer struct {
	t     *testing.T
	node  *node.Node
	other func() *actor.PID
	inbox chan messages.Message
	// routine tells the messages that come on timers, which a story leaves out.
	routine func(messages.Message) bool
}

func newPeer(t *testing.T, member *node.Node, err error, name string) *peer {
	t.Helper()
	check(t, err)
	t.Cleanup(member.Close)
	p := &peer{t: t, node: member, inbox: make(chan messages.Message, 1<<16), routine: func(messages.Message) bool { return false }}
	_, err = member.Spawn(name, p)
	check(t, err)
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p *peer) Receive(ctx actor.Context) {
	if m, ok := ctx.Message().(messages.Message); ok {
		p.inbox <- m
	}
}

func (p *peer) send(m messages.Message) { p.node.System().Root.Send(p.other(), m) }

func (p *peer) next() messages.Message {
	p.t.Helper()
	for timeout := time.After(harness.Patience); ; {
		select {
		case m := <-p.inbox:
			if !p.routine(m) {
				return m
			}
		case <-timeout:
			p.t.Fatal("no message came")
		}
	}
}

// expect checks the next messages, and returns them.
func (p *peer) expect(want ...string) (got []messages.Message) {
	p.t.Helper()
	for _, wanted := range want {
		m := p.next()
		if got = append(got, m); describe(m) != wanted {
			p.t.Fatalf("got  %s\nwant %s", describe(m), wanted)
		}
	}
	return got
}

// describe writes a message as one line of a story. Tasks are named number.attempt.
func describe(message messages.Message) string {
	words := []string{strings.TrimPrefix(fmt.Sprintf("%T", message), "*messages.")}
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	switch m := message.(type) {
	case *messages.RegisterExecutor:
		add(true, "request %d", m.Request)
	case *messages.RegisteredExecutor:
		add(true, "request %d", m.Request)
	case *messages.RegisterExecutorFailed:
		add(true, "%s", m.Reason)
	case *messages.LaunchTask:
		add(true, "#%d", m.Link.Seq)
		add(len(m.Jobs) > 0, "template")
		for _, task := range m.Tasks {
			add(true, "%d.%d", task.Ref.Index+1, task.Ref.Attempt)
		}
	case *messages.KillTask:
		add(true, "#%d of %d", m.Link.Seq, len(m.Attempts))
	case *messages.CommitTask:
		add(true, "#%d", m.Link.Seq)
	case *messages.DrainExecutor:
		add(true, "#%d", m.Link.Seq)
	case *messages.UpdateJob:
		add(true, "#%d", m.Link.Seq)
		add(m.Ended, "ended")
	case *messages.StatusUpdate:
		add(true, "#%d", m.Link.Seq)
		tasks := slices.SortedStableFunc(slices.Values(m.Tasks), func(a, b messages.TaskStatus) int { return int(a.Ref.Index) - int(b.Ref.Index) })
		for _, task := range tasks {
			add(task.State != messages.TaskEnded, "%d=%v", task.Ref.Index+1, task.State)
			add(task.State == messages.TaskEnded, "%d=%v", task.Ref.Index+1, task.Outcome.Cause)
			if out := task.Outcome.Stdout; out != nil {
				add(out.Blob != "", "blob of %d", out.BlobSize)
				add(out.Blob == "" && len(out.Inline) <= 100, "%q", out.Inline)
				add(len(out.Inline) > 100, "%d inline", len(out.Inline))
			}
		}
		add(m.Reconciled, "reconciled")
		add(m.Draining, "draining")
		add(m.Leaving, "leaving")
	}
	return strings.Join(words, " ")
}
