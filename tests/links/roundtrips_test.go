package links

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

func TestADistantClientSendsFilesTogetherAndOnlyOnce(t *testing.T) {
	c := startCluster(t)
	c.StartExecutor("near", "--cpus", "2")
	link := harness.NewLink(t, c.Address, distant)
	paths, contents := writeFiles(c, "in")
	whole := strings.Join(contents, "")

	own := c.Submit(append([]string{"--driver", link.Address, "--transferfile", "{}", "cat {}", ":::"}, paths...)...)
	expectFew(t, link, "--transferfile")
	base := c.Submit("--driver", link.Address, "--basefile", "in", "cat in/*; : {}", ":::", "1")
	if sent := link.Sent.Load(); sent > int64(len(whole))/10 {
		t.Errorf("sent %d bytes for files that the driver has", sent)
	}
	expectFew(t, link, "--basefile")
	for _, job := range []string{own, base} {
		c.Must("wait", job)
		expectText(t, "job "+job, c.Must("logs", job), whole)
	}
}

func TestADistantExecutorFetchesAndReturnsFilesTogether(t *testing.T) {
	c := startCluster(t)
	_, link := c.StartDistantExecutor("far", distant, "--cpus", "1")
	paths, contents := writeFiles(c, "in")
	link.Reset()
	c.Must("run", "--basefile", "in", "--return", "out", "cp -r in out; : {}", ":::", "1")
	expectFew(t, link, "--basefile and --return")
	for i, path := range paths {
		expectText(t, path, c.Read("out"+strings.TrimPrefix(path, "in")), contents[i])
	}
}

func TestADistantReaderGetsOutputsTogether(t *testing.T) {
	c := startCluster(t)
	c.StartExecutor("near", "--cpus", "2")
	link := harness.NewLink(t, c.Address, distant)
	paths, contents := writeFiles(c, "in")
	job := c.Submit(append([]string{"--transferfile", "{}", "--return", "{/}", "tee {/} <{}; cat {} >&2", ":::"}, paths...)...)
	c.Must("wait", job)

	expectText(t, "logs", c.Must("logs", job), strings.Join(contents, ""))
	for _, command := range [][]string{{"logs"}, {"logs", "--json"}, {"logs", "--tail", "2"}, {"results"}} {
		got, want := c.Run(slices.Concat(command, []string{job, "--driver", link.Address})...), c.Run(append(command, job)...)
		what := strings.Join(command, " ")
		if expectFew(t, link, what); got != want || got.Exit != 0 {
			t.Errorf("%s differs across the link, or failed: status %d, %.200s", what, got.Exit, got.Stderr)
		}
	}
	var tails strings.Builder
	for _, content := range contents {
		tails.WriteString(content[strings.LastIndex(strings.TrimSuffix(content, "\n"), "\n")+1:])
	}
	expectText(t, "logs --tail", c.Run("logs", job, "--tail", "1").Stdout, tails.String())

	c.Must("fetch", job, "--to", "out", "--driver", link.Address)
	if link.Received.Load() > int64(len(strings.Join(contents, "")))*3/2 {
		t.Errorf("fetch received %d bytes, so it has read more than the files", link.Received.Load())
	}
	expectFew(t, link, "fetch")
	for i, path := range paths {
		expectText(t, path, c.Read("out"+strings.TrimPrefix(path, "in")), contents[i])
	}
}

func TestLargeArgumentsAndResultsOfFunctionsTravelTogether(t *testing.T) {
	c := startCluster(t)
	upper := client.Define("upper", func(_ context.Context, in string) (string, error) { return strings.ToUpper(in), nil })
	lines := client.Define("lines", func(_ context.Context, seed int) (string, error) { return text(seed, 40_000), nil })
	near, err := client.StartExecutor(t.Context(), executor.Config{Driver: c.Address, SecretFile: c.SecretFile()}, upper, lines)
	if err != nil {
		t.Fatal(err)
	}
	defer near.Close()
	link := harness.NewLink(t, c.Address, distant)
	far, err := client.Connect(t.Context(), client.Config{Driver: link.Address, SecretFile: c.SecretFile()})
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	var inputs []string
	for i := range manyFiles {
		inputs = append(inputs, "x"+text(i, 40_000))
	}
	job, err := client.Start(t.Context(), far, upper, slices.Values(inputs))
	if err == nil {
		err = job.Accepted(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	expectFew(t, link, "the arguments")
	c.Must("wait", fmt.Sprint(job.ID()))
	read := 0
	for value, err := range client.Values(t.Context(), job, upper, client.ResultOptions{}) {
		if read++; err != nil || value.Err != nil {
			t.Fatal(err, value.Err)
		}
		expectText(t, "a result", value.Out, "X"+inputs[value.Index][1:])
	}
	if expectFew(t, link, "the results"); read != manyFiles {
		t.Errorf("read %d results", read)
	}

	graph, err := client.NewGraph(t.Context(), far, client.JobOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer graph.Close()
	var futures []client.Future[string]
	for i := range manyFiles {
		futures = append(futures, lines.Call(graph, i))
	}
	if err := graph.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	link.Reset()
	for i, future := range futures {
		got, err := future.Get(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		expectText(t, "a future", got, inputs[i][1:])
	}
	expectFew(t, link, "the futures")
}

// A task that runs gets no further until the test lets it, so whatever else arrives was fetched ahead.
func TestTheNextTasksFilesArriveWhileOneRuns(t *testing.T) {
	c := startCluster(t)
	const size, tasks = 500_000, 8
	var links []*harness.Link
	for _, host := range []string{"a", "b"} {
		_, link := c.StartDistantExecutor(host, harness.LinkOptions{}, "--cpus", "1")
		links = append(links, link)
	}
	args := []string{"--transferfile", "{}", fmt.Sprintf("until [ -e %s ]; do sleep 0.05; done; cat {}", c.Path("gate")), ":::"}
	var whole string
	for i := range tasks {
		args, whole = append(args, fmt.Sprint("in", i)), whole+text(i, size)
		c.Write(args[len(args)-1], text(i, size))
	}
	job := c.Submit(args...)
	for _, link := range links {
		harness.Eventually(t, "an executor has two files", func() bool { return link.Received.Load() > 2*size })
	}
	if status := c.Status(job); status.Running != 2 || status.Succeeded != 0 {
		t.Fatalf("want two tasks running and none ended, got %+v", status)
	}
	if files := (links[0].Received.Load() + links[1].Received.Load()) / size; files != 4 {
		t.Errorf("%d files have crossed, want one for each running task and one for its successor", files)
	}
	c.Write("gate", "")
	c.Must("wait", job)
	expectText(t, "the output", c.Must("logs", job), whole)
}

// Without a queue each task would have a launch of its own, a round trip after the one before.
func TestADistantExecutorQueuesTasksThatANearOneWouldNot(t *testing.T) {
	c := startCluster(t)
	const roundTrip, tasks = 400 * time.Millisecond, 60
	c.StartDistantExecutor("far", harness.LinkOptions{RoundTrip: roundTrip}, "--cpus", "1")
	job, err := c.Client().Submit(t.Context(), client.Command{Words: []string{"sleep"}}, client.Args(slices.Repeat([]string{"0.02"}, tasks)...), client.JobOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var ended time.Time
	waits := 0
	for result, err := range job.Results(t.Context(), client.ResultOptions{}) {
		if err != nil || result.Failure != nil {
			t.Fatal(err, result.Failure)
		}
		if result.Started.Sub(ended) > roundTrip/2 {
			waits++
		}
		ended = result.Started.Add(result.Duration)
	}
	if waits > tasks/4 {
		t.Errorf("the core waited for the driver before %d of %d tasks", waits, tasks)
	}
}
