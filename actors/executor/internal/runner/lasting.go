package runner

import (
	"time"

	"github.com/muster/muster/actors/executor/internal/proctree"
)

// This file serves processes that last for many tasks, whose owner reads their output itself.

// Write adds to an Output that no Process fills. It takes one caller at a time.
func (o *Output) Write(b []byte) (int, error) {
	before := o.Size()
	err := o.append(b, "")
	return int(o.Size() - before), err
}

// Descendants counts the processes that the main one has started and that live, or that it has not reaped.
func (p *Process) Descendants() int {
	table := p.runner.scanner.after(time.Now())
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(len(p.tree.Members(func() *proctree.Table { return table }))-1, 0) + table.ZombiesOf(p.children[0].pid)
}
