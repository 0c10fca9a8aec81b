package client

const pendingPageCalls = 64

// pendingCalls has the calls of a graph that have not ended, by their numbers. Calls start and end roughly
// in order, so pages of them miss the processor's cache far less often than one large map does.
type pendingCalls map[uint64]*pendingPage

type pendingPage struct {
	calls [pendingPageCalls]*term
	count int
}

func (p pendingCalls) add(t *term) {
	page := p[t.number/pendingPageCalls]
	if page == nil {
		page = new(pendingPage)
		p[t.number/pendingPageCalls] = page
	}
	page.calls[t.number%pendingPageCalls] = t
	page.count++
}

// take removes a call. It returns nil if that is not pending.
func (p pendingCalls) take(number uint64) *term {
	page := p[number/pendingPageCalls]
	if page == nil || page.calls[number%pendingPageCalls] == nil {
		return nil
	}
	t := page.calls[number%pendingPageCalls]
	page.calls[number%pendingPageCalls] = nil
	if page.count--; page.count == 0 {
		delete(p, number/pendingPageCalls)
	}
	return t
}
