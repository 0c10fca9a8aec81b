package control

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/driver/internal/stats"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// keptLost bounds the lost executors that the page lists.
const keptLost = 200

// A loss is an executor that vanished. seen is when it last gave a sign of life.
type loss struct {
	messages.ExecutorStatus
	seen time.Duration
}

// noteLoss lists an executor as lost. For one of an earlier driver, seen is 0.
func (c *Control) noteLoss(e messages.ExecutorStatus, seen time.Duration) {
	at := time.Unix(0, c.wall-int64(c.now-seen)).UTC()
	e.State, e.CPUsUsed, e.Running, e.ExcludedSeconds, e.Lost = stats.StateLost, 0, 0, 0, &at
	n := &c.counters
	n.lost = slices.DeleteFunc(n.lost, func(earlier loss) bool { return earlier.ID == e.ID })
	n.lost = append(n.lost[max(0, len(n.lost)-keptLost+1):], loss{e, seen})
	n.losses++
	// A service manager starts another before this one has been given up.
	for other := range c.fleet.All() {
		if other.Spec.Host == e.Host && other.Spec.ID != e.ID && other.Phase != fleet.Admitting {
			c.forgetReplaced(other)
		}
	}
}

// earlierExecutor is all that is known of an executor of an earlier driver: its id, which is its host's name, a dash and random digits.
func earlierExecutor(id string) messages.ExecutorStatus {
	e := messages.ExecutorStatus{ID: id, Host: id, Speed: 1}
	if dash := strings.LastIndex(id, "-"); dash > 0 {
		e.Host = id[:dash]
	}
	return e
}

// forgetReplaced takes off the list the executor that a member has come back as, or has taken the place of on its host.
func (c *Control) forgetReplaced(e *fleet.Executor) {
	n := &c.counters
	at := slices.IndexFunc(n.lost, func(l loss) bool { return l.ID == e.Spec.ID })
	if at < 0 && !e.Replaces && !slices.Contains(c.config.Roster, e.Spec.ID) {
		at = slices.IndexFunc(n.lost, func(l loss) bool { return l.Host == e.Spec.Host && l.seen <= e.JoinedAt })
	}
	if at >= 0 {
		n.lost, e.Replaces = slices.Delete(n.lost, at, at+1), true
	}
}

// Lost lists the latest executors that vanished and have not been replaced.
func (c *Control) Lost() (lost []messages.ExecutorStatus) {
	for _, l := range c.counters.lost {
		if c.fleet.ByID(l.ID) == nil {
			lost = append(lost, l.ExecutorStatus)
		}
	}
	return lost
}

// ruleUnreachable is the rule of a reason about executors that are out of touch.
const ruleUnreachable = "unreachable"

const noneBackText = "the driver has restarted, and none of its executors is back yet"

// awaitsAllExecutors reports whether this driver has no executor yet, and expects those of the last one.
func (c *Control) awaitsAllExecutors() bool { return len(c.awaited) > 0 && c.fleet.Cores() == 0 }

// rewordForFleet corrects a reason with what the scheduler does not know. It takes any executor
// that is not offered work to be draining, and forgets those that are gone.
func (c *Control) rewordForFleet(rule scheduler.Rule, text string) (scheduler.Rule, string) {
	if rule == scheduler.RuleNoExecutors && c.awaitsAllExecutors() {
		return ruleRestart, noneBackText
	}
	if lost := c.counters.lost; rule == scheduler.RuleNoExecutors && len(lost) > 0 {
		which := "one,"
		if len(lost) > 1 {
			which = fmt.Sprintf("%d of them, the last", len(lost))
		}
		return rule, fmt.Sprintf("no executor is left: the driver has lost %s on host %s; start one with `muster executor`", which, lost[len(lost)-1].Host)
	}
	if rule != scheduler.RuleDraining {
		return rule, text
	}
	states := map[string]int{}
	for e := range c.fleet.All() {
		if !e.Offered() && e.Phase != fleet.Admitting {
			states[c.executorStatus(e).State]++
		}
	}
	var parts []string
	for _, state := range []string{"unreachable", "draining", "joining"} {
		if n := states[state]; n == 1 {
			parts = append(parts, "1 executor is "+state)
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d executors are %s", n, state))
		}
	}
	if states["draining"] == 0 {
		rule = ruleUnreachable
	}
	return rule, strings.Join(parts, ", and ")
}
