package executor

import (
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// signalled tells the ExecutorActor the name of the signal that is ending it.
type signalled string

// dumpingSignals make any Go program print its stacks and exit. Those of a crash are caught only if another
// process sends them; a real crash still ends this one at once.
var dumpingSignals = []os.Signal{
	syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE, syscall.SIGTRAP, syscall.SIGSYS,
}

// endingSignals lists the signals that would end this process and can be caught.
func endingSignals() []os.Signal {
	endings := []os.Signal{syscall.SIGTERM, syscall.SIGINT}
	for _, s := range append([]os.Signal{syscall.SIGHUP}, dumpingSignals...) {
		if !signal.Ignored(s) { // as under nohup
			endings = append(endings, s)
		}
	}
	return endings
}

// survivePipe keeps a log whose reader has gone from ending the process, until stop is called.
func survivePipe() (stop func()) {
	dropped := make(chan os.Signal, 1)
	signal.Notify(dropped, syscall.SIGPIPE)
	return func() { signal.Stop(dropped) }
}

func signalName(s os.Signal) string {
	number, _ := s.(syscall.Signal)
	return unix.SignalName(number)
}

// signalError is what Run returns after a signal. It is nil for the two with which an executor is asked to leave.
func signalError(s os.Signal) error {
	if s == syscall.SIGTERM || s == syscall.SIGINT {
		return nil
	}
	return fmt.Errorf("ended by %s (%v)", signalName(s), s)
}

// announce names a signal in the log and to the driver, before anything is stopped.
func (e *Executor) announce(s os.Signal, drains bool) {
	e.post(signalled(signalName(s)))
	what := "stopping its tasks, which will run again"
	if drains {
		what = "leaving once its tasks have ended"
	}
	event := e.config.Log.Warn
	if signalError(s) == nil && e.slots.Idle() { // the usual way to end an executor that has no work
		event = e.config.Log.Info
	}
	event().Msgf("got %s (%v): %s", signalName(s), s, what)
	if slices.Contains(dumpingSignals, s) {
		_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 2)
	}
}
