package control

import (
	"encoding/binary"
	"slices"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/scheduler/dag"
)

// A task of a graph should be launched in the very round in which its last parent ends, with no wait
// for the store. So the inputs of tasks that are not ready yet, and the results that functions take,
// are kept in a cache that all jobs share. Nothing depends on what it holds.

const (
	cachedPageTasks = 1024
	maxCacheBytes   = 64 << 20
	// What each place in a page costs beside its content.
	inputSlotBytes, valueSlotBytes = 24, 4
)

type cache struct {
	bytes, limit int
	// oldestFirst has the pages that hold something, and some that no longer do. empty counts those.
	oldestFirst []*cachedPage
	empty       int
}

// A cachedPage is of consecutive tasks.
type cachedPage struct {
	// inputs has nil for a task that has ended or was not read. held counts the others.
	inputs           [][]byte
	held, inputBytes int
	// A task's value is at valueAt minus 1 in values, after its length.
	valueAt []uint32
	values  []byte
	// bytes is what it was last charged, and listed says that it is in cache.oldestFirst.
	bytes  int
	listed bool
}

func (o *outline) page(index task.Index) *cachedPage {
	if at := int(index / cachedPageTasks); at < len(o.pages) && o.pages[at] != nil {
		return o.pages[at]
	}
	return &noPage
}

// noPage is never written to.
var noPage cachedPage

func (o *outline) writablePage(index task.Index) *cachedPage {
	at := int(index / cachedPageTasks)
	if o.pages = grown(o.pages, at); o.pages[at] == nil {
		o.pages[at] = new(cachedPage)
	}
	return o.pages[at]
}

// grown makes a slice long enough to have a place at.
func grown[T any](items []T, at int) []T { return append(items, make([]T, max(at+1-len(items), 0))...) }

// input is nil if it is not at hand.
func (o *outline) input(index task.Index) []byte {
	if p, at := o.page(index), int(index%cachedPageTasks); at < len(p.inputs) {
		return p.inputs[at]
	}
	return nil
}

// value is what addValue was given for a task, or nil.
func (o *outline) value(index task.Index) []byte {
	p, at := o.page(index), int(index%cachedPageTasks)
	if at >= len(p.valueAt) || p.valueAt[at] == 0 {
		return nil
	}
	rest := p.values[p.valueAt[at]-1:]
	length, n := binary.Uvarint(rest)
	return rest[n : n+int(length)]
}

// hasRoom says whether inputs that nobody has asked for yet may be added.
func (c *cache) hasRoom() bool { return c.bytes < c.limit/4*3 }

func (c *cache) addInputs(g *graph, m *Loaded) {
	c.makeRoom()
	for i, index := range m.Indexes {
		if g.input(index) != nil || g.dag.State(int(index)) >= dag.Succeeded {
			continue
		}
		p, at := g.writablePage(index), int(index%cachedPageTasks)
		p.inputs = grown(p.inputs, at)
		p.inputs[at], p.held, p.inputBytes = orEmpty(m.Inputs[i]), p.held+1, p.inputBytes+len(m.Inputs[i])
		c.charge(p)
	}
}

func orEmpty(input []byte) []byte {
	if input == nil {
		return []byte{}
	}
	return input
}

// dropInput frees a page's inputs with the last of them, since they share their memory.
func (c *cache) dropInput(g *graph, index task.Index) {
	if g.input(index) == nil {
		return
	}
	p := g.page(index)
	if p.inputs[index%cachedPageTasks], p.held = nil, p.held-1; p.held == 0 {
		p.inputBytes = 0
		if index%cachedPageTasks == cachedPageTasks-1 || int(index/cachedPageTasks) < (g.dag.Len()-1)/cachedPageTasks {
			p.inputs = nil // otherwise a growing graph would make it anew for each task
		}
		c.charge(p)
	}
}

func (c *cache) addValue(g *graph, index task.Index, value []byte) {
	c.makeRoom()
	p, at := g.writablePage(index), int(index%cachedPageTasks)
	p.valueAt = grown(p.valueAt, at)
	p.valueAt[at] = uint32(len(p.values)) + 1
	p.values = append(binary.AppendUvarint(p.values, uint64(len(value))), value...)
	c.charge(p)
}

func (c *cache) charge(p *cachedPage) {
	bytes := p.inputBytes + cap(p.inputs)*inputSlotBytes + cap(p.values) + cap(p.valueAt)*valueSlotBytes
	switch {
	case !p.listed && bytes > 0:
		p.listed, c.oldestFirst = true, append(c.oldestFirst, p)
	case p.listed && p.bytes == 0 && bytes > 0:
		c.empty--
	case p.bytes > 0 && bytes == 0:
		c.empty++
	}
	c.bytes, p.bytes = c.bytes+bytes-p.bytes, bytes
	if c.empty > len(c.oldestFirst)/2 {
		c.empty, c.oldestFirst = 0, slices.DeleteFunc(c.oldestFirst, func(p *cachedPage) bool {
			p.listed = p.bytes > 0
			return !p.listed
		})
	}
}

func (c *cache) makeRoom() {
	for c.bytes > c.limit {
		p := c.oldestFirst[0]
		if c.oldestFirst[0], c.oldestFirst = nil, c.oldestFirst[1:]; p.bytes == 0 {
			c.empty--
		}
		c.bytes -= p.bytes
		*p = cachedPage{}
	}
}

func (c *cache) dropAll(g *graph) {
	for _, p := range g.pages {
		if p != nil {
			*p = cachedPage{bytes: p.bytes, listed: p.listed}
			c.charge(p)
		}
	}
	g.pages = nil
}
