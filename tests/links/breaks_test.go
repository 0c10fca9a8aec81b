package links

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// No connection of a flaky link lasts for a whole file, so a transfer that started again would never end.
const largeFile = 2_000_000

var flaky = harness.LinkOptions{Rate: 8 << 20, CutAfter: largeFile / 5}

func expectWarning(t *testing.T, who, log, want string) {
	t.Helper()
	if !strings.Contains(log, want) {
		t.Errorf("%s does not say %q:\n%s", who, want, log)
	}
}

func TestAClientsTransfersGoOnWhereTheyBrokeOff(t *testing.T) {
	c := startCluster(t)
	c.StartExecutor("near", "--cpus", "1")
	link := harness.NewLink(t, c.Address, flaky)
	content := text(1, largeFile)
	c.Write("large", content)

	submitted := c.Run("submit", "--driver", link.Address, "--transferfile", "{}", "cat {}", ":::", "large")
	expectWarning(t, "submit", submitted.Stderr, `the upload of "large" has broken off 3 times`)
	expectWarning(t, "the driver", c.Driver.Stderr(), "an upload has broken off 3 times")
	if sent := link.Sent.Load(); submitted.Exit != 0 || sent > 2*largeFile {
		t.Fatalf("sent %d bytes for a file of %d: %+v", sent, largeFile, submitted)
	}
	job := strings.TrimSpace(submitted.Stdout)
	c.Must("wait", job)
	logs := c.Run("logs", job, "--driver", link.Address)
	expectText(t, "logs", logs.Stdout, content)
	if received := link.Received.Load(); received > 2*largeFile {
		t.Errorf("received %d bytes for an output of %d", received, largeFile)
	}
}

func TestAnExecutorsTransfersGoOnWhereTheyBrokeOff(t *testing.T) {
	c := startCluster(t)
	executor, link := c.StartDistantExecutor("far", flaky, "--cpus", "1")
	content := text(2, largeFile)
	c.Write("large", content)
	expectText(t, "run", c.Must("run", "--transferfile", "{}", "cat {}", ":::", "large"), content)
	expectWarning(t, "the executor", executor.Stderr(), "has broken off 3 times")
	if moved := link.Sent.Load() + link.Received.Load(); moved > 4*largeFile {
		t.Errorf("%d bytes crossed for two transfers of %d", moved, largeFile)
	}
}

func TestSmallFilesGetThroughWhereNoBatchDoes(t *testing.T) {
	c := startCluster(t)
	c.StartExecutor("near", "--cpus", "1")
	link := harness.NewLink(t, c.Address, flaky)
	var whole string
	args := []string{"run", "-k", "--driver", link.Address, "--transferfile", "{}", "cat {}", ":::"}
	for i, name := range strings.Fields("a b c d e f g h") {
		args, whole = append(args, name), whole+text(i, 120_000)
		c.Write(name, text(i, 120_000))
	}
	expectText(t, "run", c.Must(args...), whole)
}

func TestABrokenUploadGivesUpItsRoom(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Cluster){
		"when its job ends": func(c *harness.Cluster) { c.Must("cancel", "1") },
		"when another needs it": func(c *harness.Cluster) {
			c.Write("other", text(4, 7_000_000))
			c.Submit("--transferfile", "{}", "true", ":::", "other")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.StartCluster(t, "--max-state-size", "8M")
			c.Write("large", text(3, 7_000_000))
			partial := func() (bytes int64) {
				paths, _ := filepath.Glob(filepath.Join(c.StateDir, "partial", "blob-*"))
				for _, path := range paths {
					if info, err := os.Stat(path); err == nil {
						bytes += info.Size()
					}
				}
				return bytes
			}
			link := harness.NewLink(t, c.Address, harness.LinkOptions{Rate: 2 << 20})
			sender := c.Start("submit", "--driver", link.Address, "--transferfile", "{}", "true", ":::", "large")
			harness.Eventually(t, "a part has arrived", func() bool { return partial() > 1_500_000 || sender.Ended() })
			sender.Kill()
			end(c)
			harness.Eventually(t, "the part is gone", func() bool { return partial() == 0 })
		})
	}
}
