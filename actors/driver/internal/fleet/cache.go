package fleet

import "slices"

// maxCachedNames bounds what the driver remembers of one executor's cache.
const maxCachedNames = 16384

// NoteCached records that an executor holds an input blob. The record is only a hint: an executor
// that has dropped the blob fetches it again.
func (f *Fleet) NoteCached(e *Executor, blob string) {
	if slices.Contains(f.holders[blob], e) {
		return
	}
	f.holders[blob] = append(f.holders[blob], e)
	e.cached = append(e.cached, blob)
	f.forgetCached(e, len(e.cached)-maxCachedNames)
}

// Holders lists the executors that hold an input blob.
func (f *Fleet) Holders(blob string) []*Executor { return f.holders[blob] }

func (f *Fleet) forgetCached(e *Executor, oldest int) {
	for ; oldest > 0; oldest-- {
		blob := e.cached[0]
		e.cached = e.cached[1:]
		if f.holders[blob] = slices.DeleteFunc(f.holders[blob], func(other *Executor) bool { return other == e }); len(f.holders[blob]) == 0 {
			delete(f.holders, blob)
		}
	}
}
