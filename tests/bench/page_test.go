package bench

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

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
