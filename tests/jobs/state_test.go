package jobs

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// edit changes a file of the state folder, and returns the way to restore it.
func (c *cluster) edit(name string, change func([]byte) []byte) (restore func()) {
	c.T.Helper()
	path := filepath.Join(c.StateDir, name)
	content, err := os.ReadFile(path)
	if err != nil {
		c.T.Fatal(err)
	}
	c.put(name, change(bytes.Clone(content)))
	return func() { c.put(name, content) }
}

func (c *cluster) put(name string, content []byte) {
	c.T.Helper()
	if err := os.WriteFile(filepath.Join(c.StateDir, name), content, 0o600); err != nil {
		c.T.Fatal(err)
	}
}

func (c *cluster) stop() {
	c.Driver.Signal(syscall.SIGTERM)
	same(c.T, "exit of the driver", c.Driver.Wait().Exit, 0)
}

func halve(content []byte) []byte { return content[:len(content)/2] }

func zero(content []byte) []byte { return make([]byte, len(content)) }

func empty([]byte) []byte { return nil }

func zeroMiddle(content []byte) []byte {
	clear(content[len(content)/2:][:min(len(content)/4, 512)])
	return content
}

var harms = []func([]byte) []byte{empty, halve, zero, zeroMiddle}

func TestASecondDriverOnTheSameFolderIsRefused(t *testing.T) {
	c := working(t)
	c.refused("another driver is using "+c.StateDir, "driver", "--state", c.StateDir, "--listen", harness.FreeAddress(t))
	c.finish(0, "true", ":::", "the first is unharmed")
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	c := idle(t)
	c.stop()
	c.edit("catalog", func(content []byte) []byte { return bytes.Replace(content, []byte("format 1"), []byte("format 7"), 1) })
	c.refused("format 7", c.DriverArgs()...)
}

func TestDamagedStateIsRefusedUntilItIsRestored(t *testing.T) {
	c := working(t)
	c.open("a")
	job := c.Submit(gated, ":::", "a", "b")
	c.awaitSucceeded(job, 1)
	c.stop()
	for _, name := range []string{"catalog", "jobs/1.log", "secret"} {
		for _, harm := range harms {
			restore := c.edit(name, harm)
			c.refused(filepath.Join(c.StateDir, name), c.DriverArgs()...)
			restore()
		}
	}
	c.edit("executors", zero)
	c.edit("address", zero)
	c.StartDriver()
	c.open("b")
	c.expect(0, "", "wait", job)
	same(t, "logs", c.Must("logs", job), "a\nb\n")
}

func TestADamagedCatalogCanBeRebuilt(t *testing.T) {
	c := working(t)
	job := c.finish(0, "--name", "kept", "echo", ":::", "a")
	c.stop()
	c.edit("catalog", zero)
	c.refused("catalog.discard", c.DriverArgs()...)
	c.put("catalog.discard", nil)
	c.StartDriver()
	same(t, "logs", c.Must("logs", "kept"), "a\n")
	same(t, "id", fmt.Sprint(c.Status("kept").ID), job)
}

func TestGivingUpADamagedJobDoesNotReleaseItsDependants(t *testing.T) {
	c := idle(t)
	c.Submit(noted, ":::", "damaged")
	dependant := c.Submit("--after", "1", noted, ":::", "dependant")
	other := c.Submit(noted, ":::", "other")
	c.stop()
	c.edit("jobs/1.log", halve)
	c.refused("jobs/1.discard", c.DriverArgs()...)
	c.put("jobs/1.discard", nil)
	c.StartDriver()
	c.staffed().expect(0, "", "wait", other)
	c.expect(ownError, "job 1, which had to succeed first, was given up", "wait", dependant)
	same(t, "starts", c.Read("ran"), "other\n")
	c.Must("retry", dependant)
	c.expect(0, "", "wait", dependant)
}

func TestADamagedEndedJobNamesItsFileAndCanBeRemoved(t *testing.T) {
	c := working(t)
	long, short := c.finish(0, "seq", ":::", "100000"), c.finish(1, "false", ":::", "a")
	c.stop()
	blobs, _ := filepath.Glob(filepath.Join(c.StateDir, "jobs/1.blobs/*"))
	c.edit(strings.TrimPrefix(blobs[0], c.StateDir), halve)
	c.edit("jobs/2.log", zero)
	c.StartDriver()
	c.expect(ownError, blobs[0], "logs", long)
	same(t, "jobs listed", len(list[client.JobStatus](c)), 2)
	mentions(t, c.Must("status", short), "failed", "jobs/2.log")
	for _, command := range []string{"logs", "wait", "retry"} {
		c.expect(ownError, "jobs/2.log", command, short)
	}
	c.Must("rm", long, short)
	c.finish(0, "true", ":::", "a")
}

func TestEndedJobsExpireAndOthersStay(t *testing.T) {
	c := working(t, "--retention", "100ms")
	running := c.Submit(gated, ":::", "a")
	ended := c.Submit("seq", ":::", "100000")
	harness.Eventually(t, "the ended job expires", func() bool { return strings.Contains(c.Run("status", ended).Stderr, "there is no job") })
	same(t, "state", c.Status(running).State, client.Running)
	left, _ := filepath.Glob(filepath.Join(c.StateDir, "jobs", ended+".*"))
	same(t, "files left", fmt.Sprint(left), "[]")
}
