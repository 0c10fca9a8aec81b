// Package heap tunes the garbage collector of a process that is a driver, an executor or a busy submitter.
package heap

import "sync"

var floor []byte //nolint:unused // it only has to stay reachable

// Floor keeps the collector from running dozens of times a second, as it does when a heap is tiny
// and messages are many. The block that it holds is never touched, so it takes no memory itself.
var Floor = sync.OnceFunc(func() { floor = make([]byte, 16<<20) })
