package node

// throughput is how many messages an actor handles before it lets other goroutines run.
const throughput = 300

// dedicatedDispatcher runs one mailbox on a goroutine of its own. Proto.Actor's dispatcher starts a new one
// for each burst, and growing its stack again costs more than handling a message does.
type dedicatedDispatcher chan func()

// newDedicatedDispatcher serves until done is closed.
func newDedicatedDispatcher(done <-chan struct{}) dedicatedDispatcher {
	runs := make(dedicatedDispatcher, 1)
	go func() {
		for {
			select {
			case run := <-runs:
				run()
			case <-done:
				return
			}
		}
	}()
	return runs
}

// Schedule never blocks, since a mailbox does not ask to be run again before its last run has begun.
func (d dedicatedDispatcher) Schedule(run func()) { d <- run }

func (dedicatedDispatcher) Throughput() int { return throughput }
