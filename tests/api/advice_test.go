package api

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

// loggingClient returns a client and a way to read what it has logged.
func loggingClient(t *testing.T, c *harness.Cluster) (*client.Client, func() string) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	connected, err := client.Connect(t.Context(), client.Config{Driver: c.Address, SecretFile: c.SecretFile(), Log: zerolog.New(file)})
	check(t, err)
	t.Cleanup(func() { _ = connected.Close() })
	return connected, func() string {
		text, err := os.ReadFile(file.Name())
		check(t, err)
		return string(text)
	}
}

func TestAMapSaysWhenItsLastExecutorLeaves(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--executor-timeout", "2s")
	connected, logged := loggingClient(t, c)
	started := make(chan struct{})
	stuck := client.Define("double", func(ctx context.Context, _ int) (int, error) {
		close(started)
		<-ctx.Done()
		return 0, ctx.Err()
	})
	done := make(chan error, 1)
	go func() {
		_, err := client.Map(t.Context(), connected, double, []int{1})
		done <- err
	}()
	harness.Eventually(t, "the job is said to wait", func() bool { return strings.Contains(logged(), "job 1 waits") })
	serve(t, c, executor.Machine{}, double)
	check(t, <-done)
	if strings.Count(logged(), "\n") != 1 {
		t.Fatalf("with an executor of this very build, it logged %s", logged())
	}

	c.Must("drain", c.Executors()[0].ID)
	harness.Eventually(t, "the executor has left", func() bool { return len(c.Executors()) == 0 })
	e, err := client.StartExecutor(t.Context(), executor.Config{Driver: c.Address, SecretFile: c.SecretFile()}, stuck)
	check(t, err)
	defer e.Close()
	harness.Eventually(t, "the executor has joined", func() bool { return len(c.Executors()) == 1 && c.Executors()[0].State == "active" })
	go func() {
		_, err := client.Map(t.Context(), connected, double, []int{1})
		done <- err
	}()
	<-started
	e.Drain()
	e.Close()
	harness.Eventually(t, "the loss is said", func() bool { return strings.Contains(logged(), "no executor has the function any longer") })
	serve(t, c, executor.Machine{}, double)
	check(t, <-done)
}

func TestAGraphSaysThatItWaitsForRoomOnTheDriver(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--max-state-size", "1M")
	c.StartExecutor("node")
	filler := c.Submit("head -c {} /dev/zero", ":::", "700000")
	c.Must("wait", filler)
	serve(t, c, executor.Machine{}, repeat)
	connected, logged := loggingClient(t, c)
	large := repeat.Call(newGraph(t, connected), client.Pair[string, int]{First: "x", Second: 700_000})
	harness.Eventually(t, "the caller is told of the cap", func() bool { return strings.Contains(logged(), "--max-state-size") })
	c.Must("rm", filler)
	want(t, large, strings.Repeat("x", 700_000))
}
