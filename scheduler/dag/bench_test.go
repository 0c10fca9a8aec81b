package dag

import (
	"runtime"
	"testing"
	"time"
)

func one(index int) Range { return Range{int32(index), int32(index)} }

// The shapes return the parents of a task, in a buffer that they may reuse.
type shape func(index, tasks int, parents []Range) []Range

func chain(index, _ int, parents []Range) []Range {
	if index == 0 {
		return nil
	}
	return append(parents, one(index-1))
}

func fanIn(index, tasks int, parents []Range) []Range {
	if index < tasks-1 {
		return nil
	}
	return append(parents, Range{0, int32(index - 1)})
}

// layers has a thousand tasks in each, with three parents in the one before.
func layers(index, _ int, parents []Range) []Range {
	const width = 1000
	if index < width {
		return nil
	}
	from := (index/width - 1) * width
	return append(parents, one(from+index%width), one(from+index*7%width), one(from+(index*31+5)%width))
}

func build(parentsOf shape, tasks int) *Graph {
	g, buffer := &Graph{}, make([]Range, 0, 3)
	for i := range tasks {
		g.Add(Task{Parents: parentsOf(i, tasks, buffer)})
	}
	g.Rerank(true)
	return g
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func bytesPerTask(parentsOf shape, tasks int) float64 {
	before := liveHeap()
	g := build(parentsOf, tasks)
	defer runtime.KeepAlive(g)
	return (liveHeap() - before) / float64(tasks)
}

func TestATaskWithThreeParentsTakesUnder80Bytes(t *testing.T) {
	if bytes := bytesPerTask(layers, 200_000); bytes > 80 {
		t.Errorf("it takes %.0f", bytes)
	}
}

// One op builds a graph and runs it to its end.
func BenchmarkGraph(b *testing.B) {
	for _, c := range []struct {
		name  string
		shape shape
		tasks int
	}{{"chain", chain, 1e6}, {"fan-in", fanIn, 1e6 + 1}, {"layers", layers, 1e6}, {"tenfold", layers, 1e7}} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				g := build(c.shape, c.tasks)
				for index, ok := g.Next(0); ok; index, ok = g.Next(0) {
					g.Take(index)
					g.Succeed(index, time.Millisecond)
					g.Rerank(false)
				}
				if g.Count(Succeeded) != c.tasks {
					b.Fatalf("%d tasks ran, want %d", g.Count(Succeeded), c.tasks)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*c.tasks), "ns/task")
			b.ReportMetric(bytesPerTask(c.shape, c.tasks), "B/task")
		})
	}
}
