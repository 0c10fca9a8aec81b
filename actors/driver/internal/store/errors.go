package store

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/muster/muster/actors/internal/shortage"
)

// The errors that callers tell apart with errors.Is.
var (
	// ErrFull means that nothing was written, and that the same call succeeds once there is room.
	ErrFull    = errors.New("no room is left for the driver's state")
	ErrEnded   = errors.New("the job has ended")
	ErrRunning = errors.New("the job has not ended; cancel it or wait for it first")
	ErrRemoved = errors.New("the job was removed")
	ErrClosed  = errors.New("the store is closed")
	ErrNoTask  = errors.New("the job has no such task")
	ErrNoBlob  = errors.New("the job has no such blob")
	// See Job.Change for these three.
	ErrRepeated  = errors.New("the change has been made already")
	ErrNoEffect  = errors.New("the change concerns no task")
	ErrSucceeded = errors.New("the change names a task that has succeeded")
	ErrDamaged   = errors.New("the driver's state is damaged")
)

// Passing reports whether an error comes from a shortage or a hiccup of the system, such as a lack
// of descriptors or a failed read, so that the same call may well succeed later.
func Passing(err error) bool {
	return shortage.Is(err) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ESTALE) || errors.Is(err, syscall.ETIMEDOUT)
}

// markFull makes the system's ways of saying "no room" match ErrFull.
func markFull(err error) error {
	if !errors.Is(err, ErrFull) && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) {
		return fmt.Errorf("%w: %w; free some space, or remove ended jobs with muster rm", ErrFull, err)
	}
	return err
}

func damaged(path, problem, wayForward string) error {
	return fmt.Errorf("%w: %s %s; restore it from a backup, or %s", ErrDamaged, path, problem, wayForward)
}
