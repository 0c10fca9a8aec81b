package node

// throughput is how many messages an actor handles before it lets other goroutines run.
const throughput = 300

// resident runs one mailbox on a goroutine of its own. Proto.Actor's dispatcher starts a new one
// for each burst, and growing its stack again costs more than handling a message does.
type resident chan func()

// newResident serves until done is closed.
func newResident(done <-chan struct{}) resident {
	turns := make(resident, 1)
	go func() {
		for {
			select {
			case turn := <-turns:
				turn()
			case <-done:
				return
			}
		}
	}()
	return turns
}

// Schedule never blocks, since a mailbox asks for no second turn before the first has begun.
func (r resident) Schedule(turn func()) { r <- turn }

func (resident) Throughput() int { return throughput }
