package store

import "strings"

// argumentPrefix begins the name of a blob that a Python program frees as soon as its one call has ended.
const argumentPrefix = "kept-argument-"

// arguments counts a job's blobs of that kind. Holding input back helps only while there are some: the program's
// other values may stay for as long as it runs. Whoever has it guards it.
type arguments struct {
	sizes map[string]int64
	bytes int64
}

func (a *arguments) add(name string, size int64) {
	if !strings.HasPrefix(name, argumentPrefix) {
		return
	}
	if a.sizes == nil {
		a.sizes = map[string]int64{}
	}
	a.bytes += size - a.sizes[name]
	a.sizes[name] = size
}

func (a *arguments) remove(name string) {
	a.bytes -= a.sizes[name]
	delete(a.sizes, name)
}
