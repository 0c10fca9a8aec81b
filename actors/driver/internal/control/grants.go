package control

import "github.com/muster/muster/messages"

// grants is Spark's OutputCommitCoordinator: it says which attempt of a task may rename its output
// files into place.
type grants map[grantKey]messages.AttemptID

// A task keeps its key through the runs of its job, and gets another when it is retried.
type grantKey struct {
	job      *job
	position position
}

// request gives the grant to an attempt unless another holds it.
func (g grants) request(a *attempt) bool {
	if g.heldByOther(a) {
		return false
	}
	g[grantKey{a.job, a.position}] = a.ref.ID
	return true
}

func (g grants) heldBy(a *attempt) bool {
	holder, held := g[grantKey{a.job, a.position}]
	return held && holder == a.ref.ID
}

func (g grants) heldByOther(a *attempt) bool {
	holder, held := g[grantKey{a.job, a.position}]
	return held && holder != a.ref.ID
}

// release frees the grant, if this attempt holds it.
func (g grants) release(a *attempt) {
	if len(g) > 0 && g.heldBy(a) {
		delete(g, grantKey{a.job, a.position})
	}
}
