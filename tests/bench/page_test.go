package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// BenchmarkOpenPage runs the noop case with and without a page open in a Chromium on the same
// machine, by turns, and reports the median share of tasks per second that the page costs.
func BenchmarkOpenPage(b *testing.B) {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.Need(b, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	browser, stop := chromedp.NewExecAllocator(context.Background(), options...)
	defer stop()
	tab, closeTab := chromedp.NewContext(browser)
	defer closeTab()
	peer := startNoopPeer(b)
	rateWith := func(b *testing.B, address string) float64 {
		steps := []chromedp.Action[chromedp.Void]{chromedp.Navigate(address)}
		if address != "about:blank" {
			steps = append(steps, chromedp.WaitVisible(chromedp.CSS("main .card")))
		}
		if err := chromedp.Do(tab, steps...); err != nil {
			b.Fatal(err)
		}
		return peer.rate(b)
	}
	rateWith(b, peer.link) // warms up the browser and the cluster
	for _, page := range []string{"overview", "job"} {
		b.Run(page, func(b *testing.B) {
			var losses, rates []float64
			for b.Loop() {
				closed, address := rateWith(b, "about:blank"), peer.link
				if page == "job" {
					address += fmt.Sprintf("#/jobs/%d", peer.jobs+1)
				}
				open := rateWith(b, address)
				losses, rates = append(losses, 100*(1-open/closed)), append(rates, open)
			}
			slices.Sort(losses)
			slices.Sort(rates)
			b.ReportMetric(losses[len(losses)/2], "%lost")
			b.ReportMetric(rates[len(rates)/2], "tasks/s")
		})
	}
}

// noopPeer is a running peerdriver.
type noopPeer struct {
	pipes *bufio.ReadWriter
	link  string
	jobs  int
}

func startNoopPeer(b *testing.B) *noopPeer {
	b.Helper()
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	binary := filepath.Join(b.TempDir(), "peerdriver")
	must(exec.Command("go", "build", "-o", binary, "./peerdriver").Run())
	shell := harness.NewShell(b)
	command := shell.Program(binary)
	stdin, err := command.StdinPipe()
	must(err)
	stdout, err := command.StdoutPipe()
	must(err)
	process := shell.Spawn(command)
	b.Cleanup(func() {
		_ = stdin.Close() // makes it stop its cluster
		process.Wait()
	})
	peer := &noopPeer{pipes: bufio.NewReadWriter(bufio.NewReader(stdout), bufio.NewWriter(stdin))}
	_, err = peer.pipes.ReadString('\n')
	must(err)
	link := regexp.MustCompile(`http://127\.0\.0\.1:\d+/\?token=\w+`)
	harness.Eventually(b, "the link is printed", func() bool {
		peer.link = link.FindString(process.Stderr())
		return peer.link != ""
	})
	return peer
}

// rate runs one job and returns its tasks per second.
func (p *noopPeer) rate(b *testing.B) float64 {
	b.Helper()
	const tasks = 1_000_000
	p.jobs++
	fmt.Fprintln(p.pipes, "noop", tasks, 0)
	_ = p.pipes.Flush() // the read fails too
	var seconds float64
	var results, executors int
	if _, err := fmt.Fscanf(p.pipes, "done %g %d %d\n", &seconds, &results, &executors); err != nil || results != tasks {
		b.Fatalf("%d results: %v", results, err)
	}
	return tasks / seconds
}

// pageRoutes returns a function that fetches a route of a cluster's page, and says how many milliseconds that took.
func pageRoutes(b *testing.B, c *harness.Cluster) func(route string) (body string, ms float64) {
	link := regexp.MustCompile(`(http://\S+)/\?token=(\w+)`)
	harness.Eventually(b, "the link is printed", func() bool { return link.MatchString(c.Driver.Stderr()) })
	parts := link.FindStringSubmatch(c.Driver.Stderr())
	return func(route string) (string, float64) {
		request, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, parts[1]+"/api/v1/"+route, nil)
		request.Header.Set("Authorization", "Bearer "+parts[2])
		began := time.Now()
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			b.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			b.Fatalf("%s: %s %v", route, body, err)
		}
		return string(body), time.Since(began).Seconds() * 1e3
	}
}

// reportMedians fetches each route in each round of a benchmark, and reports its median time under its name.
func reportMedians(b *testing.B, get func(string) (string, float64), routes map[string]string) {
	times := map[string][]float64{}
	for b.Loop() {
		for name, route := range routes {
			_, ms := get(route)
			times[name] = append(times[name], ms)
		}
	}
	for name, all := range times {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2], name+"-ms")
	}
}

// BenchmarkPageOfManyJobs lists and searches 20,000 ended jobs. The first search after a restart reads each from the disk.
func BenchmarkPageOfManyJobs(b *testing.B) {
	const jobs, submitters = 20_000, 50
	c := harness.StartCluster(b, "--http", "127.0.0.1:0")
	cluster := c.Client()
	var all sync.WaitGroup
	for first := range submitters {
		all.Go(func() {
			for i := first; i < jobs; i += submitters {
				options := client.JobOptions{Name: fmt.Sprint("sample-", i), Pool: fmt.Sprint("pool", i%7)}
				job, err := cluster.Submit(b.Context(), client.Command{Words: []string{"true"}}, func(func(client.Task, error) bool) {}, options)
				if err == nil {
					_, err = job.Wait(b.Context())
				}
				if err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	c.Driver.Kill()
	c.StartDriver()
	get := pageRoutes(b, c)
	_, firstList := get("joblist")
	found, firstSearch := get("joblist?search=sample-1999")
	if !strings.Contains(found, `"total":11,`) {
		b.Fatalf("found %.300s", found[strings.LastIndex(found, `"total"`):])
	}
	reportMedians(b, get, map[string]string{"list": "joblist", "search": "joblist?search=sample-1999", "filter": "joblist?pool=pool3&state=succeeded", "pipeline": "jobs/1/pipeline"})
	b.ReportMetric(firstList, "first-list-ms")
	b.ReportMetric(firstSearch, "first-search-ms")
}

// BenchmarkPageOfALargeGraph shows a graph of a million tasks that has ended.
func BenchmarkPageOfALargeGraph(b *testing.B) {
	const samples = 333_333
	c := harness.StartCluster(b, "--http", "127.0.0.1:0", "--executor-timeout", "1h")
	var graph strings.Builder
	for i := range samples {
		fmt.Fprintf(&graph, `{"id":"t%d","stage":"trim","command":"true"}`+"\n"+`{"id":"a%[1]d","stage":"align","command":"true","after":["t%[1]d"]}`+"\n"+
			`{"id":"c%[1]d","stage":"call","command":"true","after":["a%[1]d"]}`+"\n", i)
	}
	c.Write("graph.jsonl", graph.String())
	defer joinInstantExecutor(b, c, "instant").Close()
	job, err := c.Client().Job(b.Context(), c.Submit("--graph", "graph.jsonl"))
	if err == nil {
		_, err = job.Wait(b.Context())
	}
	if err != nil {
		b.Fatal(err)
	}
	get, began := pageRoutes(b, c), time.Now()
	harness.Eventually(b, "the graph has been read", func() bool {
		stages, _ := get("jobs/1/stages")
		return strings.Count(stages, fmt.Sprintf(`"succeeded":%d,`, samples)) == 3
	})
	reading := time.Since(began)
	reportMedians(b, get, map[string]string{"stages": "jobs/1/stages", "timeline": "jobs/1/timeline", "tasks": "jobs/1/tasks?stage=call&before=900000&limit=16"})
	b.ReportMetric(reading.Seconds(), "reading-s")
}
