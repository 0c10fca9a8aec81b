package api

import (
	"context"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// It is not parallel, since it changes TMPDIR.
func TestLocalResultsThatCanNeverFitFailWithTheReason(t *testing.T) {
	t.Setenv("TMPDIR", harness.NewShell(t).NewDisk("2m").Dir)
	fill := client.Define("fill", func(_ context.Context, size int) ([]byte, error) { return make([]byte, size), nil })
	c, err := client.Local(client.Config{})
	check(t, err)
	defer c.Close()
	refused := func(what string, err error) {
		if err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
			t.Errorf("%s gave %v", what, err)
		}
	}

	_, err = client.Map(t.Context(), c, fill, []int{3 << 20})
	refused("a result larger than the disk", err)
	g := newGraph(t, c)
	defer g.Close()
	for range 3 {
		fill.Call(g, 900_000)
	}
	refused("a graph, which keeps its results", g.Wait(t.Context()))
}
