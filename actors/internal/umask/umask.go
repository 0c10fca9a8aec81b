// Package umask creates files and processes under another umask than this process's.
package umask

import (
	"sync"
	"syscall"
)

// Mask is a umask to use in place of this process's. The zero value changes nothing.
type Mask struct {
	bits int
	set  bool
}

// Of returns the Mask with these permission bits.
func Of(bits uint32) Mask {
	if bits &= 0o777; bits != Current() {
		return Mask{bits: int(bits), set: true}
	}
	return Mask{}
}

// swapping is locked while the whole process has another umask.
var swapping sync.RWMutex

// Do calls create under the mask. create must not block for long, or leave its work to other goroutines.
//
// A umask belongs to the whole process, unless a thread can take a copy of its own. Where it cannot, as on
// macOS and in many containers, the process's is changed for the moment, and other calls of Do wait.
func (m Mask) Do(create func()) {
	if !m.set {
		swapping.RLock()
		defer swapping.RUnlock()
		create()
	} else if !onOwnThread(m.bits, create) {
		inWholeProcess(m.bits, create)
	}
}

func inWholeProcess(bits int, create func()) {
	swapping.Lock()
	defer swapping.Unlock()
	defer syscall.Umask(syscall.Umask(bits))
	create()
}

// Current is this process's umask.
func Current() uint32 {
	swapping.RLock()
	bits, ok := read()
	swapping.RUnlock()
	if ok {
		return bits
	}
	swapping.Lock()
	defer swapping.Unlock()
	// The only other way to read it is to set it. A file that is made meanwhile is too private, not too public.
	old := syscall.Umask(0o077)
	syscall.Umask(old)
	return uint32(old)
}
