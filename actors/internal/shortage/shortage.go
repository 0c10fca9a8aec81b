// Package shortage recognises a machine that has run out of descriptors, processes or memory.
package shortage

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
)

// ErrBusy is wrapped by the error of a process that could not start or keep its output, because the machine has no descriptor,
// process or memory to spare. The task is not at fault: start it again once another has ended.
var ErrBusy = errors.New("the machine is short of resources")

var shortages = []error{ErrBusy, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS, syscall.EAGAIN}

// Is reports whether err says that the machine has run out of descriptors, processes or memory,
// so that the same step may succeed later. It is false for nil.
func Is(err error) bool {
	return err != nil && slices.ContainsFunc(shortages, func(kind error) bool { return errors.Is(err, kind) })
}

// Mark wraps ErrBusy around a shortage, and returns any other error as it is.
func Mark(err error) error {
	if Is(err) && !errors.Is(err, ErrBusy) {
		return fmt.Errorf("%w: %w", ErrBusy, err)
	}
	return err
}

// Once is like sync.OnceValues, except that it does not remember a shortage: the next call
// runs f again.
func Once[T any](f func() (T, error)) func() (T, error) {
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
			done = !Is(err)
		}
		return value, err
	}
}
