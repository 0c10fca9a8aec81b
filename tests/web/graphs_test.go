package web

import (
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestPipelinesAreShown(t *testing.T) {
	t.Parallel()
	follow(t,
		step{"stages, and why a task waits", showsStages},
		step{"neighbours", showsNeighbours},
		step{"a cure works, and the critical path", showsTheCriticalPath},
		step{"skipped, paused and preempted work", showsWorkThatDidNotRun},
		step{"a pool under its due", showsAPoolThatIsShort},
		step{"usage", showsUsage},
		step{"only cures that work", offersOnlyCuresThatWork},
	)
}

const graph = `
{"id": "trim/A", "stage": "trim", "command": "touch a", "outputs": ["a"]}
{"id": "trim/B", "stage": "trim", "command": "touch b", "outputs": ["b"]}
{"id": "align/A", "stage": "align", "command": "cp a a2", "inputs": ["a"], "outputs": ["a2"]}
{"id": "align/B", "stage": "align", "command": "until [ -e gate ]; do sleep 0.05; done; cp index b2", "inputs": ["b"], "outputs": ["b2"]}
{"id": "call", "stage": "call", "command": "sleep 0.2; touch c", "inputs": ["a2", "b2"], "outputs": ["c"]}
{"id": "report", "stage": "report", "command": "touch r", "inputs": ["c"], "outputs": ["r"]}
`

func showsStages(c *harness.Cluster, b *browser) {
	c.StartExecutor("a", "--cpus", "2")
	c.Write("graph.jsonl", graph)
	c.Submit("--name", "variants", "--graph", "graph.jsonl")
	b.visit("/jobs/1")
	b.sees("#stages", "trim 2 of 2", "align 1 of 2", "1 running", "call 0 of 1 1 waiting", "report 0 of 1")
	b.sees("#summary", "Waiting 2 2 blocked")
	b.await(`document.querySelectorAll("#stages path.head").length === 3`)
	b.click("#stages", "report")
	b.lists("#tasks", "6")
	b.click("#tasks tbody", "report")
	b.sees("main", "Task 6: report blocked", "It waits for 1 task to succeed waiting 5 call", "The wait goes back to running 4 align/B on a", "touch r")
	c.Write("gate", "")
	b.sees("main", "held back", "It did not run", "failed 4 align/B exit 1")
}

func showsNeighbours(c *harness.Cluster, b *browser) {
	c.Submit("--name", "pack", "--after", "variants", "true", ":::", "x", "y")
	c.Submit("--name", "upload", "--after-each", "pack", "true")
	b.visit("/jobs/3/tasks/2")
	b.sees("#waits", "the same task of job 2", "waiting 2 y")
	b.visit("/jobs/3")
	b.sees("#pipeline", "1 variants failed 3 of 6 1 failed", "2 pack blocked 0 of 2", "3 upload")
	b.await(`document.querySelectorAll("#pipeline path.head").length === 2 && document.querySelectorAll("#pipeline path.dashed").length === 1`)
	b.click("#pipeline", "variants")
	b.sees("#summary", "Failed 1 Held back 2")
}

func showsTheCriticalPath(c *harness.Cluster, b *browser) {
	c.Write("index", "")
	c.Must(b.offers("muster retry 1")...)
	c.Must("wait", "upload")
	b.visit("/jobs/variants")
	b.sees("#summary", "Succeeded 6 of 6", "Retries 1")
	b.await(`/trim .* → align .* → call .* → report/.test(document.querySelector("#critical-path").innerText)`)
	b.await(`[...new Set(document.querySelector("lane-plot").model.lane.bars.filter(bar => bar.critical).map(bar => bar.task))].sort().join() === "2,4,5,6"`)
	b.awaitPaint("a", "critical")
	b.click("#critical-path", "align")
	b.sees("main", "Attempt 2 succeeded", "Attempt 1 failed")
}

func showsWorkThatDidNotRun(c *harness.Cluster, b *browser) {
	c.Must("wait", c.Submit("--name", "again", "--graph", "graph.jsonl"))
	b.visit("/jobs/again")
	b.sees("main", "Up to date 6", "2 up to date", "trim/A up to date")

	filler := c.Submit("--preemptible", "sleep", ":::", "600", "600", "600")
	c.AwaitRunning(filler, 2)
	c.Must("wait", c.Submit("--priority", "1", "true", ":::", "x"))
	c.Must("pause", filler)
	b.visit("/jobs/" + filler)
	b.sees("main", "paused", "Preempted 1")
	b.awaitPaint("a", "preempted")
	c.Must(b.offers("muster resume")...)
	b.click("#why", "Copy")
	b.sees("#toast", "Copied")
	if c.Status(filler).Paused {
		b.t.Error("the job is still paused")
	}
}

func showsAPoolThatIsShort(c *harness.Cluster, b *browser) {
	c.Must("update", "5", "--unset", "preemptible")
	c.AwaitRunning("5", 2)
	c.Submit("--pool", "late", "true", ":::", "x")
	b.click("nav", "Overview")
	b.sees("#pools", "late 1 core short")
}

func showsUsage(c *harness.Cluster, b *browser) {
	b.click("nav", "Usage")
	b.sees("#usage", c.Status("1").User+" 100%")
	b.click("main", "By job")
	b.sees("#usage", "1 variants")
}
