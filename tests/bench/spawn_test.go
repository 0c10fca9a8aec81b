package bench

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

// BenchmarkSpawn runs 5,000 tasks of /bin/true on two slots, with their output captured, beside xargs.
func BenchmarkSpawn(b *testing.B) {
	compare := func(b *testing.B, s *harness.Shell, run string) {
		s.Write("lines", strings.Repeat("x\n", 5000))
		compareScripts(b, s, run+" /bin/true < lines", "xargs", "xargs -P2 -n1 /bin/true < lines", "")
	}
	b.Run("local", func(b *testing.B) { compare(b, harness.NewShell(b), "muster run -j2") })
	b.Run("cluster", func(b *testing.B) {
		c := harness.StartCluster(b)
		c.StartExecutor("a", "--cpus", "1")
		c.StartExecutor("b", "--cpus", "1")
		compare(b, c.Shell, "muster run")
	})
}

// BenchmarkOneTask times a whole run of one task, beside GNU parallel.
func BenchmarkOneTask(b *testing.B) {
	s, parallel := harness.NewShell(b), harness.Need(b, "parallel")
	s.Env = append(s.Env, "SHELL=/bin/bash")
	timed := func(program string, args ...string) time.Duration {
		command, start := s.Program(program, args...), time.Now()
		if err := command.Run(); err != nil {
			b.Fatal(program, err)
		}
		return time.Since(start)
	}
	timed(parallel, "--will-cite", "true", ":::", "x") // its first run fills a cache
	var ours, theirs []time.Duration
	for b.Loop() {
		ours = append(ours, timed(harness.Binary(b), "run", "true", ":::", "x"))
		theirs = append(theirs, timed(parallel, "--will-cite", "true", ":::", "x"))
	}
	b.ReportMetric(float64(median(ours)), "ns/op")
	b.ReportMetric(float64(median(theirs))/float64(median(ours)), "x-parallel")
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
