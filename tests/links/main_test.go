// Package links runs the built binary across links that are slow or keep breaking. It counts round trips
// and bytes, which unlike times do not depend on the machine.
package links

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var distant = harness.LinkOptions{RoundTrip: 100 * time.Millisecond}

// manyFiles is how many files or outputs a test moves, and fewRoundTrips what that may take, with connecting.
const manyFiles, fewRoundTrips = 120, 30

func startCluster(t *testing.T) *harness.Cluster {
	t.Parallel()
	return harness.StartCluster(t)
}

// text is so many bytes of lines that differ for each seed.
func text(seed, size int) string {
	var lines strings.Builder
	for random := rand.New(rand.NewPCG(uint64(seed), 1)); lines.Len() < size; {
		fmt.Fprintln(&lines, random.Uint64())
	}
	return lines.String()[:size]
}

// writeFiles fills a folder with manyFiles of mixed sizes: empty, tiny, small and a few that are streamed.
func writeFiles(c *harness.Cluster, dir string) (paths, contents []string) {
	if err := os.MkdirAll(c.Path(dir), 0o777); err != nil {
		c.T.Fatal(err)
	}
	for i := range manyFiles {
		size := []int{40_000, 100, 33_000, 50_000}[i%4]
		if i%30 == 7 {
			size = 300_000
		} else if i == 5 {
			size = 0
		}
		paths, contents = append(paths, filepath.Join(dir, fmt.Sprintf("%03d", i))), append(contents, text(i, size))
		c.Write(paths[i], contents[i])
	}
	return paths, contents
}

func expectFew(t *testing.T, link *harness.Link, what string) {
	t.Helper()
	if t.Logf("%s: %d round trips", what, link.RoundTrips()); link.RoundTrips() > fewRoundTrips {
		t.Errorf("%s took %d round trips for %d files, want at most %d", what, link.RoundTrips(), manyFiles, fewRoundTrips)
	}
	link.Reset()
}

func expectText(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %d bytes starting %.60q, want %d starting %.60q", what, len(got), got, len(want), want)
	}
}
