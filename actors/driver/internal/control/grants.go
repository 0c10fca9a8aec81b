package control

import "github.com/muster/muster/messages"

// grants is Spark's OutputCommitCoordinator: it says which attempt of a task may rename its output
// files into place.
type grants map[grantKey]messages.AttemptID

type grantKey struct{ run, index uint64 }

// request gives the grant to an attempt unless another holds it.
func (g grants) request(ref messages.AttemptRef) bool {
	if g.heldByOther(ref) {
		return false
	}
	g[grantKey{ref.Run, ref.Index}] = ref.ID
	return true
}

func (g grants) heldByOther(ref messages.AttemptRef) bool {
	holder, held := g[grantKey{ref.Run, ref.Index}]
	return held && holder != ref.ID
}

// release frees the grant, if this attempt holds it.
func (g grants) release(ref messages.AttemptRef) {
	if len(g) > 0 && !g.heldByOther(ref) {
		delete(g, grantKey{ref.Run, ref.Index})
	}
}
