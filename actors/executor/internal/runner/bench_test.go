package runner

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/actors/internal/tuning"
)

// BenchmarkTrue runs /bin/true on two goroutines with its output captured.
func BenchmarkTrue(b *testing.B) {
	program := prepare(b, newRunner(b, Config{}), "/bin/true")
	task := Task{
		Values: template.Values{Args: []string{"x"}},
		Env:    []string{"MUSTER_TASK=1", "MUSTER_ATTEMPT=1"},
	}
	// The runner adds processors once, but the testing package takes them away before each run.
	tuning.SpareProcessors()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.NumCPU() + 2))
	b.ReportAllocs()
	b.ResetTimer()
	var started atomic.Int64
	var slots sync.WaitGroup
	for range 2 {
		slots.Go(func() {
			for started.Add(1) <= int64(b.N) {
				if p, err := program.Start(task); err != nil {
					b.Error(err)
				} else if exit := p.Wait(); exit.Code != 0 {
					b.Errorf("%+v", exit)
				}
			}
		})
	}
	slots.Wait()
}

// BenchmarkXargs is the same work done by xargs, which captures nothing.
func BenchmarkXargs(b *testing.B) {
	xargs := exec.Command("xargs", "-P2", "-n1", "/bin/true")
	xargs.Stdin, xargs.Stderr = strings.NewReader(strings.Repeat("x\n", b.N)), os.Stderr
	if err := xargs.Run(); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkFirstTask is what a run of one task pays, the guardian included.
func BenchmarkFirstTask(b *testing.B) {
	for b.Loop() {
		r := newRunner(b, Config{})
		run(b, prepare(b, r, "true"), Task{})
		r.Close()
	}
}

// BenchmarkSpool captures one long output.
func BenchmarkSpool(b *testing.B) {
	program := prepare(b, newRunner(b, Config{}), "head -c 268435456 /dev/zero")
	b.SetBytes(256 << 20)
	for b.Loop() {
		p := start(b, program, Task{})
		p.Wait()
		p.Stdout().Close()
	}
}
