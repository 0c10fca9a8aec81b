// Package tuning adjusts the Go runtime of a process that handles many tasks.
package tuning

import (
	"os"
	"runtime"
	"sync"
)

var floor []byte //nolint:unused // it only has to stay reachable

// HeapFloor keeps the collector from running dozens of times a second, as it does when a heap is
// tiny and messages are many. The block that it holds is never touched, so it takes no memory itself.
var HeapFloor = sync.OnceFunc(func() { floor = make([]byte, 16<<20) })

// SpareProcessors raises GOMAXPROCS by two, unless the user has set it. A goroutine keeps its
// processor while it computes, forks or polls. With none to spare, messages wait up to 10 ms behind
// tasks, and Go's monitor thread wakes every 20 µs to take processors back.
var SpareProcessors = sync.OnceFunc(func() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
})
