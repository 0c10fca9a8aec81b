package bench

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

// commandCost is what a line of bash took, and the most memory that any one of its processes held.
type commandCost struct {
	elapsed time.Duration
	peakMB  float64
}

func costOfScript(b *testing.B, s *harness.Shell, line, want string) commandCost {
	b.Helper()
	start := time.Now()
	script := s.Spawn(s.Program(harness.Need(b, "bash"), "-o", "pipefail", "-c", line))
	got := script.Wait()
	elapsed := time.Since(start)
	if got.Exit != 0 || strings.TrimSpace(got.Stdout) != want {
		b.Fatalf("%s: %+v, want %s", line, got, want)
	}
	usage, _ := script.Cmd.ProcessState.SysUsage().(*syscall.Rusage)
	peak := float64(usage.Maxrss)
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return commandCost{elapsed, peak / 1e6}
}

// BenchmarkDryRun shows that memory does not grow with the input.
func BenchmarkDryRun(b *testing.B) {
	for _, lines := range []int{1_000_000, 10_000_000} {
		count := strconv.Itoa(lines)
		b.Run(count, func(b *testing.B) {
			s := harness.NewShell(b)
			var peak float64
			for b.Loop() {
				peak = max(peak, costOfScript(b, s, "seq "+count+" | muster run --dry-run 'gzip {}' | wc -l", count).peakMB)
			}
			b.ReportMetric(float64(lines*b.N)/b.Elapsed().Seconds(), "lines/s")
			b.ReportMetric(peak, "peak-MB")
		})
	}
}

// BenchmarkHugeOutput runs a task that prints 5 GB, which needs that much room in TMPDIR.
func BenchmarkHugeOutput(b *testing.B) {
	const size = "5000000000"
	s := harness.NewShell(b)
	var peak float64
	for b.Loop() {
		peak = max(peak, costOfScript(b, s, "muster run head -c {} /dev/zero ::: "+size+" | wc -c", size).peakMB)
	}
	b.ReportMetric(peak, "peak-MB")
}

// BenchmarkPipe counts the lines of 1 GB in blocks, beside GNU parallel where that is installed.
func BenchmarkPipe(b *testing.B) {
	s := harness.NewShell(b)
	line := append(bytes.Repeat([]byte("x"), 99), '\n')
	file, err := os.Create(s.Path("data"))
	for i := 0; i < 1000 && err == nil; i++ {
		_, err = file.Write(bytes.Repeat(line, 10_000))
	}
	if err != nil || file.Close() != nil {
		b.Fatalf("cannot write the input: %v", err)
	}
	for _, block := range []string{"1M", "10M"} {
		b.Run(block, func(b *testing.B) {
			s := &harness.Shell{T: b, Dir: s.Dir, Env: s.Env}
			count := " -j2 --pipe --block " + block + " wc -l < data | awk '{ n += $1 } END { print n }'"
			peer := ""
			if _, err := exec.LookPath("parallel"); err == nil {
				peer = "parallel --will-cite" + count
			}
			compareScripts(b, s, "muster run"+count, "parallel", peer, "10000000")
		})
	}
}

// BenchmarkHashFiles is the main job, on the Go source tree, beside xargs.
func BenchmarkHashFiles(b *testing.B) {
	s := harness.NewShell(b)
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		b.Fatal(err)
	}
	hash := harness.Need(b, "sha256sum")
	files := s.Script("find '" + string(bytes.TrimSpace(root)) + "/src/' -type f -name '*.go' | tee files | wc -l").Stdout
	compareScripts(b, s, "muster run -j2 "+hash+" < files | wc -l", "xargs", "xargs -P2 -n1 "+hash+" < files | wc -l", strings.TrimSpace(files))
}

// compareScripts runs the two in turn, so that both meet the same noise. The peer's may be empty.
func compareScripts(b *testing.B, s *harness.Shell, own, peerName, peer, want string) {
	b.Helper()
	var ours, theirs time.Duration
	var peak float64
	for b.Loop() {
		cost := costOfScript(b, s, own, want)
		ours, peak = ours+cost.elapsed, max(peak, cost.peakMB)
		if peer != "" {
			theirs += costOfScript(b, s, peer, want).elapsed
		}
	}
	b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
	b.ReportMetric(peak, "peak-MB")
	if peer != "" {
		b.ReportMetric(float64(theirs)/float64(ours), "x-"+peerName)
	}
}
