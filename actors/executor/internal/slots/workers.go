package slots

// workers keeps the goroutines that have run attempts, since a new one must grow its stack again.
type workers struct {
	work func(*attempt)
	// idle has a receiver for each worker that waits.
	idle chan *attempt
}

// run hands an attempt to a worker without waiting.
func (w *workers) run(a *attempt) {
	select {
	case w.idle <- a:
	default:
		go func() {
			for ; a != nil; a = <-w.idle {
				w.work(a)
			}
		}()
	}
}
