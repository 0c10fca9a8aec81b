package slots

import (
	"sync"
	"sync/atomic"
)

// spareWorker keeps one idle worker for the next attempt. A new goroutine would have to grow its
// stack again, which takes longer than a short function does.
type spareWorker struct {
	taken     atomic.Bool
	attempts  chan *attempt
	dismissed chan struct{}
	dismiss   func()
}

func newSpareWorker() *spareWorker {
	dismissed := make(chan struct{})
	return &spareWorker{attempts: make(chan *attempt), dismissed: dismissed, dismiss: sync.OnceFunc(func() { close(dismissed) })}
}

// await makes its caller the spare worker. It returns nil if there is one already, or once that is dismissed.
func (w *spareWorker) await() *attempt {
	if w.taken.Swap(true) {
		return nil
	}
	defer w.taken.Store(false)
	select {
	case a := <-w.attempts:
		return a
	case <-w.dismissed:
		return nil
	}
}

// offer reports whether a spare worker has taken the attempt.
func (w *spareWorker) offer(a *attempt) bool {
	select {
	case w.attempts <- a:
		return true
	default:
		return false
	}
}
