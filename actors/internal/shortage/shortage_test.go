package shortage

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

func TestAShortageIsNotRemembered(t *testing.T) {
	errs := []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS, syscall.EAGAIN, syscall.ENOENT}
	calls := 0
	once := Once(func() (int, error) {
		calls++
		return calls, errors.Join(os.ErrClosed, &os.PathError{Err: errs[calls-1]})
	})
	for _, want := range append(errs, syscall.ENOENT) {
		if _, err := once(); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
