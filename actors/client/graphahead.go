package client

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/muster/muster/messages"
)

// rememberedResults bounds the large results that a graphAhead knows of.
const rememberedResults = 4096

// graphAhead serves a program that gets its futures in the order of their calls across a slow link: it
// fetches the large results of later calls along with the one that is asked for.
type graphAhead struct {
	mu sync.Mutex
	// unread are in the order in which the calls ended.
	unread  []largeResult
	current replyAhead
	// listed has the calls that current serves.
	listed map[uint64]bool
}

type largeResult struct {
	call uint64
	data messages.Data
}

func (g *graphAhead) note(call uint64, data *messages.Data) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.unread) == rememberedResults {
		g.unread = slices.Delete(g.unread, 0, rememberedResults/2)
	}
	g.unread = append(g.unread, largeResult{call, *data})
}

// from returns a readahead that starts at a call's result, or nil. It lasts until ctx ends or another replaces it.
func (g *graphAhead) from(ctx context.Context, job *Job, call uint64) *readahead {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.ContainsFunc(g.unread, func(r largeResult) bool { return r.call == call }) {
		return nil
	}
	if !g.listed[call] {
		g.current.close()
		g.listed = map[uint64]bool{}
		for _, r := range slices.SortedFunc(slices.Values(g.unread), func(a, b largeResult) int { return cmp.Compare(a.call, b.call) }) {
			if r.call >= call {
				g.listed[r.call] = true
				g.current.add(ctx, job, &g.current.stdout, &r.data, 0)
			}
		}
	}
	g.unread = slices.DeleteFunc(g.unread, func(r largeResult) bool { return r.call == call })
	return g.current.stdout
}
