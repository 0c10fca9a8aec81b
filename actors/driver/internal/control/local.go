package control

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// A local run has one executor, and no other will ever join. So work that does not suit it fails at
// once, where on a cluster it would wait. Its store holds results only until they are read.

// failIfHopeless fails a local job that does not fit the machine.
func (c *Control) failIfHopeless(j *job) {
	if !c.config.Local {
		return
	}
	if reason := c.misfit(j); reason != "" {
		c.stop(j, brokenBy(reason))
	}
}

// failIfElsewhere fails a task of a local job that requires other hosts than this one.
func (c *Control) failIfElsewhere(j *job, p position, required []scheduler.Location) {
	if !c.config.Local || len(required) == 0 {
		return
	}
	for e := range c.fleet.All() {
		if slices.Contains(required, scheduler.Location{Host: e.Spec.Host}) {
			continue
		}
		var hosts []string
		for _, place := range required {
			hosts = append(hosts, place.Host)
		}
		text := fmt.Sprintf("requires host %s, but a local run has only %s; name a driver with --driver", strings.Join(hosts, " or "), e.Spec.Host)
		c.reject(j, p, messages.Unschedulable, text)
	}
}

// Horizon holds back the tasks of a local job whose reader has fallen behind.
func (c *Control) Horizon(m Horizon) {
	if j := c.byRun[m.Run]; j != nil {
		// A plain local job is loaded once and in order, so its positions are its indexes.
		j.horizon = int(min(m.Index, scheduler.MaxTasks))
		c.updateHorizon(j)
		if c.touch(j); j.graph != nil && j.horizon < scheduler.MaxTasks {
			c.trim(j, 0)
		}
	}
}
