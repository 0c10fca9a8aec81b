package runner

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
)

// ErrBusy is wrapped by an error from Start, or by Exit.Err, when the machine has no descriptor,
// process or memory to spare. The task is not at fault: start it again once another has ended.
var ErrBusy = errors.New("the machine is short of resources")

var shortages = []error{ErrBusy, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS, syscall.EAGAIN}

// IsShortage reports whether err says that the machine has run out of descriptors, processes or memory,
// so that the same step may succeed later. It is false for nil.
func IsShortage(err error) bool {
	return err != nil && slices.ContainsFunc(shortages, func(kind error) bool { return errors.Is(err, kind) })
}

// markBusy wraps ErrBusy around a shortage, and returns any other error as it is.
func markBusy(err error) error {
	if IsShortage(err) && !errors.Is(err, ErrBusy) {
		return fmt.Errorf("%w: %w", ErrBusy, err)
	}
	return err
}

// OnceUnlessShortage is like sync.OnceValues, except that it does not remember a shortage: the next call
// runs f again.
func OnceUnlessShortage[T any](f func() (T, error)) func() (T, error) {
	var (
		mu    sync.Mutex
		done  bool
		value T
		err   error
	)
	return func() (T, error) {
		mu.Lock()
		defer mu.Unlock()
		if !done {
			value, err = f()
			done = !IsShortage(err)
		}
		return value, err
	}
}
