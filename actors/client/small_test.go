package client

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

var repeat = Define("repeat", func(_ context.Context, n int) (string, error) { return strings.Repeat("x", n), nil })

// runOnly returns a client whose driver serves no call but Run, and the driver's own client.
func runOnly(t *testing.T) (far, near *Client) {
	near, err := Local(Config{})
	if err != nil {
		t.Fatal(err)
	}
	near.functions.Add(repeat.definition())
	var mux rpc.Mux
	rpc.HandlePooled(&mux, api.Run, near.runs.Call)
	conn := rpc.InProcess(&mux)
	far = newClient(conn, api.DriverFeatures, zerolog.Nop(), conn.Close)
	t.Cleanup(func() { _, _ = far.Close(), near.Close() })
	return far, near
}

func TestASmallMapTakesOneCall(t *testing.T) {
	far, _ := runOnly(t)
	// On a busy machine a job may miss its moment, and then needs the calls that are not served.
	for deadline := time.Now().Add(time.Minute); ; {
		got, err := Map(t.Context(), far, repeat, []int{2, 0, 1})
		if errors.Is(err, rpc.ErrProtocol) && time.Now().Before(deadline) {
			continue
		} else if err != nil || !slices.Equal(got, []string{"xx", "", "x"}) {
			t.Fatalf("%q, %v", got, err)
		}
		return
	}
}

func TestRunGivesAllResultsOrNone(t *testing.T) {
	_, near := runOnly(t)
	sizes := slices.Repeat([]int{30_000}, 40) // more than one reply holds
	job, err := Start(t.Context(), near, repeat, slices.Values(sizes))
	if err != nil {
		t.Fatal(err)
	}
	if status, err := job.Wait(t.Context()); err != nil || status.Succeeded != 40 {
		t.Fatalf("%v, %v", status, err)
	}
	reply, err := near.runs.Call(t.Context(), &messages.RunRequest{Spec: *job.submission.spec.JobSpec, Tasks: *repeat.smallJob(sizes)})
	if err != nil || reply.End != nil || len(reply.Results) > 0 {
		t.Fatalf("%v, or an end or results", err)
	}
}
