package commit

import "github.com/muster/muster/messages"

// Grants says which attempt of a task may rename its output files into place.
type Grants map[task]messages.AttemptID

type task struct{ run, index uint64 }

// Request gives the grant to an attempt unless another holds it.
func (g Grants) Request(ref messages.AttemptRef) bool {
	if g.HeldByOther(ref) {
		return false
	}
	g[task{ref.Run, ref.Index}] = ref.ID
	return true
}

// HeldByOther reports whether another attempt of the task holds the grant.
func (g Grants) HeldByOther(ref messages.AttemptRef) bool {
	holder, held := g[task{ref.Run, ref.Index}]
	return held && holder != ref.ID
}

// Release frees the grant, if this attempt holds it.
func (g Grants) Release(ref messages.AttemptRef) {
	if len(g) > 0 && !g.HeldByOther(ref) {
		delete(g, task{ref.Run, ref.Index})
	}
}
