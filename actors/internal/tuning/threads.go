package tuning

import (
	"runtime"
	"sync"
)

// waitingThreads is about how many goroutines of an executor wait in system calls at once.
const waitingThreads = 20

// ReserveThreads starts the threads that the process is likely to need, but no more than most, and returns their number.
// Go ends the process if the system refuses it a thread, and keeps idle ones for later.
func ReserveThreads(most int) int {
	count := min(most, runtime.GOMAXPROCS(0)+waitingThreads)
	var locked, released sync.WaitGroup
	locked.Add(count)
	for range count {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	released.Wait()
	return count
}
