package bench

import (
	"testing"

	"github.com/muster/muster/tests/harness"
)

// BenchmarkTemplates runs 3,000 tasks of each common shape on two slots, beside the xargs that does the same.
func BenchmarkTemplates(b *testing.B) {
	for _, c := range []struct{ name, own, peer string }{
		{"redirect", `'/bin/echo {} > o/{}'`, `sh -c '/bin/echo "$1" > o/"$1"' sh`},
		{"pipeline", `'/bin/echo {} | wc -c'`, `sh -c '/bin/echo "$1" | wc -c' sh`},
		{"and", `'/bin/true && /bin/echo {}'`, `sh -c '/bin/true && /bin/echo "$1"' sh`},
		{"echo", `echo`, `echo`},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := harness.NewShell(b)
			costOfScript(b, s, "seq 3000 > lines", "")
			var took [2]float64
			for b.Loop() {
				for i, tool := range [...]string{"muster run -j2 " + c.own, "xargs -P2 -n1 " + c.peer} {
					costOfScript(b, s, "rm -rf o && mkdir o", "")
					took[i] += costOfScript(b, s, tool+" < lines > printed", "").elapsed.Seconds()
					costOfScript(b, s, "find o printed -type f -exec cat {} + | wc -l", "3000")
				}
			}
			b.ReportMetric(took[0]*1e9/float64(b.N), "ns/op")
			b.ReportMetric(took[1]/took[0], "x-xargs")
		})
	}
}
