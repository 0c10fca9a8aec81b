package bench

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

var slowLink = harness.LinkOptions{RoundTrip: 100 * time.Millisecond}

// newFiles fills the folder in with files that neither the driver nor an executor has seen.
func newFiles(c *harness.Cluster, count, size int) (paths []string) {
	if err := os.MkdirAll(c.Path("in"), 0o777); err != nil {
		c.T.Fatal(err)
	}
	for i := range count {
		paths = append(paths, fmt.Sprint("in/", i))
		c.Write(paths[i], rand.Text()+strings.Repeat("x", size-26))
	}
	return paths
}

// BenchmarkLinkFiles times a whole `muster run` that moves 50 files of 40 kB, with the slow link between
// the driver and either its one executor or the client.
func BenchmarkLinkFiles(b *testing.B) {
	const count, size = 50, 40_000
	commands := map[string]func(paths []string) []string{
		"basefile": func([]string) []string { return []string{"--basefile", "in", "true", ":::", "1"} },
		"transferfile": func(paths []string) []string {
			return append([]string{"--transferfile", "{}", "true", ":::"}, paths...)
		},
		"return": func([]string) []string {
			return []string{"--return", "out", fmt.Sprintf("mkdir out; head -c %d /dev/urandom | split -b %d - out/; : {}", count*size, size), ":::", "1"}
		},
	}
	for _, far := range []string{"executor", "client"} {
		for _, name := range []string{"basefile", "transferfile", "return"} {
			b.Run(far+"/"+name, func(b *testing.B) {
				c := harness.StartCluster(b)
				driver := c.Address
				if far == "executor" {
					c.StartDistantExecutor("far", slowLink, "--cpus", "4")
				} else {
					c.StartExecutor("near", "--cpus", "4")
					driver = harness.NewLink(b, c.Address, slowLink).Address
				}
				for b.Loop() {
					b.StopTimer()
					args := append([]string{"run", "--driver", driver}, commands[name](newFiles(c, count, size))...)
					b.StartTimer()
					c.Must(args...)
				}
			})
		}
	}
}

// BenchmarkLinkLogs times `muster logs` of 100 outputs of 40 kB across the slow link.
func BenchmarkLinkLogs(b *testing.B) {
	const count, size = 100, 40_000
	c := harness.StartCluster(b)
	c.StartExecutor("near", "--cpus", "2")
	job := c.Submit(append([]string{"cat", ":::"}, newFiles(c, count, size)...)...)
	c.Must("wait", job)
	link := harness.NewLink(b, c.Address, slowLink)
	for b.Loop() {
		if got := len(c.Must("logs", job, "--driver", link.Address)); got != count*size {
			b.Fatalf("logs printed %d bytes", got)
		}
	}
}

// BenchmarkLinkRate runs 10,000 tasks of `true` on an executor of four cores, in turn across the slow link and on loopback.
func BenchmarkLinkRate(b *testing.B) {
	const count = 10_000
	far, near := harness.StartCluster(b), harness.StartCluster(b)
	far.StartDistantExecutor("far", slowLink, "--cpus", "4")
	near.StartExecutor("near", "--cpus", "4")
	rate := func(c *harness.Cluster) float64 {
		start := time.Now()
		c.Must(append([]string{"run", "true", ":::"}, slices.Repeat([]string{"x"}, count)...)...)
		return count / time.Since(start).Seconds()
	}
	var rates, ratios []float64
	for b.Loop() {
		across := rate(far)
		rates, ratios = append(rates, across), append(ratios, across/rate(near))
	}
	slices.Sort(rates)
	slices.Sort(ratios)
	b.ReportMetric(rates[len(rates)/2], "tasks/s")
	b.ReportMetric(ratios[len(ratios)/2], "of-loopback")
}
