package work

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// errCannotStart is wrapped by a shortage that none of this executor's own tasks has caused, and that lasts.
var errCannotStart = errors.New("cannot start tasks")

// health is what is wrong with the host for tasks of any job.
type health struct {
	mu     sync.Mutex
	reason string
	// falls counts the calls of fallSick, so that a probe cannot undo one that came after it began.
	falls int
	// tending is set while the goroutine of Fault runs.
	tending atomic.Bool
}

func (h *health) current() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reason
}

func (e *Environment) fallSick(err error) *messages.HostFault {
	h, fault := &e.health, newFault(messages.ScopeHost, err)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.reason == "" {
		e.Log.Warn().Msgf("this host is sick, and gets only tasks that no other can run: %v", err)
	}
	h.reason, h.falls = fault.Reason, h.falls+1
	return fault
}

// Fault says what is wrong with the host, or is empty. It is called at each heartbeat and does not block. In
// the background it probes a sick host again, and keeps the executor's files from looking old.
func (e *Environment) Fault() string {
	h := &e.health
	h.mu.Lock()
	reason, falls := h.reason, h.falls
	h.mu.Unlock()
	if (reason != "" || e.Cache.touchIsDue()) && h.tending.CompareAndSwap(false, true) {
		go func() {
			defer h.tending.Store(false)
			if e.Cache.touchIfDue(); reason != "" {
				e.probeHost(falls)
			}
		}()
	}
	return reason
}

func (e *Environment) probeHost(falls int) {
	err := e.checkTemp()
	if err == nil {
		if err = exec.Command("/bin/sh", "-c", ":").Run(); shortage.Is(err) {
			err = fmt.Errorf("%w: %w", errCannotStart, err)
		} else {
			err = nil // a host may do without that shell
		}
	}
	h := &e.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil && h.falls == falls {
		h.reason = ""
		e.Log.Warn().Msg("this host is well again")
	}
}

// checkTemp mends the temporary folder if it can, and says what is still wrong with it.
func (e *Environment) checkTemp() error {
	e.Cache.temp.restore()
	if err := checkWritable(os.TempDir()); err != nil {
		return fmt.Errorf("cannot write in the temporary folder %q: %w", os.TempDir(), err)
	}
	return nil
}
