package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/tests/harness"
)

// BenchmarkGraph runs a graph file of 100,000 tasks and one of a million, each with three edges for a task.
// The targets are 500 for driver-MB, and 2 for the ratios of the larger graph's cost for a task to the smaller's.
func BenchmarkGraph(b *testing.B) {
	for b.Loop() {
		small, large := runGraph(b, 100_000, writeLayers), runGraph(b, 1_000_000, writeLayers)
		b.ReportMetric(large.peakMB, "driver-MB")
		b.ReportMetric(large.cpu*1e6, "driver-µs/task")
		b.ReportMetric(1/large.wall, "tasks/s")
		b.ReportMetric(large.cpu/small.cpu, "cpu-ratio")
		b.ReportMetric(large.wall/small.wall, "time-ratio")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkGraphFanIn runs two million tasks, of which the first in the file needs every second one of
// the others. So its million parents form no ranges.
func BenchmarkGraphFanIn(b *testing.B) {
	for _, member := range []string{"after", "inputs"} {
		b.Run(member, func(b *testing.B) {
			for b.Loop() {
				cost := runGraph(b, 2_000_001, func(w io.Writer, tasks int) {
					fmt.Fprintf(w, `{"command": "./gather", %q: ["parts/1"`, member)
					for i := 3; i < tasks; i += 2 {
						fmt.Fprintf(w, `, "parts/%d"`, i)
					}
					fmt.Fprintln(w, "]}")
					for i := 1; i < tasks; i++ {
						fmt.Fprintf(w, `{"id": "parts/%d", "command": "./part %[1]d", "outputs": ["parts/%[1]d"]}`+"\n", i)
					}
				})
				b.ReportMetric(cost.peakMB, "driver-MB")
				b.ReportMetric(1/cost.wall, "tasks/s")
			}
		})
	}
}

// graphCost has the driver's peak memory and, in seconds for each task, its CPU time and the time from
// the start of `muster submit` to the job's end.
type graphCost struct{ peakMB, cpu, wall float64 }

func runGraph(b *testing.B, tasks int, write func(io.Writer, int)) graphCost {
	c := harness.StartCluster(b, "--executor-timeout", "1h")
	defer c.Driver.Kill()
	var file strings.Builder
	write(&file, tasks)
	c.Write("graph", file.String())
	const executors = 4
	for i := range executors {
		defer joinInstantExecutor(b, c, fmt.Sprint("h", i)).Close()
	}
	awaitFleet(c, executors)
	before, began := cpuSeconds(b, c.Driver), time.Now()
	job := c.Submit("--graph", "graph")
	c.Must("wait", job)
	wall, cpu := time.Since(began).Seconds(), cpuSeconds(b, c.Driver)-before
	if status := c.Status(job); status.Succeeded != uint64(tasks) {
		b.Fatalf("%d of %d tasks have succeeded", status.Succeeded, tasks)
	}
	return graphCost{float64(peakMemory(b, c.Driver)) / 1e6, cpu / float64(tasks), wall / float64(tasks)}
}

// writeLayers writes 100 layers. Below the first, each task is after three random ones of the layer above.
func writeLayers(w io.Writer, tasks int) {
	random, width := rand.New(rand.NewPCG(1, 1)), tasks/100
	for i := range tasks {
		layer := i / width
		fmt.Fprintf(w, `{"id": "t%d", "stage": "s%d", "command": "./step %[1]d", "outputs": ["out/%[1]d"]`, i, layer%5)
		if layer > 0 {
			parent := func(third int) int { return (layer-1)*width + third*(width/3) + random.IntN(width/3) }
			fmt.Fprintf(w, `, "after": ["t%d", "t%d", "t%d"]`, parent(0), parent(1), parent(2))
		}
		fmt.Fprintln(w, "}")
	}
}

// instantExecutor reports that each task has succeeded as soon as it is launched. A million real
// commands would measure how fast the machine starts processes.
type instantExecutor struct {
	node *node.Node
	link messages.Link
}

func joinInstantExecutor(b *testing.B, c *harness.Cluster, host string) *node.Node {
	secret, err := node.LoadSecret(c.SecretFile())
	if err != nil {
		b.Fatal(err)
	}
	member, err := node.StartExecutor(node.Config{Driver: c.Address, Secret: secret})
	if err == nil {
		_, err = member.Spawn(node.ExecutorName, &instantExecutor{node: member})
	}
	if err != nil {
		b.Fatal(err)
	}
	features := []string{"support for --grace", "support for graphs, --after-each, --input, --output and needs that vary"}
	spec := messages.ExecutorSpec{ID: host, Host: host, Address: member.Address(), CPUs: 64, Features: features}
	member.System().Root.Send(member.Driver(), &messages.RegisterExecutor{Protocol: messages.ProtocolVersion, Request: 1, Executor: spec})
	return member
}

func (e *instantExecutor) Receive(ctx actor.Context) {
	update := new(messages.StatusUpdate)
	switch m := ctx.Message().(type) {
	case *messages.RegisteredExecutor:
		e.link, update.Reconciled = messages.Link{Session: m.Session}, true
	case *messages.LaunchTask:
		for i := range m.Tasks {
			update.Tasks = append(update.Tasks, messages.TaskStatus{Ref: m.Tasks[i].Ref, Outcome: messages.Outcome{Duration: time.Millisecond}})
		}
	default:
		return
	}
	e.link.Seq++
	update.Link = e.link
	ctx.Send(e.node.Driver(), update)
}
