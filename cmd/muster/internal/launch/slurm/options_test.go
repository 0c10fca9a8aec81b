package slurm

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

func TestAnAllocationIsPredictedFromTheOptionsOfSbatch(t *testing.T) {
	type prediction struct {
		cpus, memory, gpus int64
		nodes              int
		limit              time.Duration
	}
	const unknown = sizing.Unknown
	for options, want := range map[string]prediction{
		"":                                  {unknown, unknown, 0, 1, 0},
		"-p batch -c4 --mem 2G -t 90":       {4, 2 << 30, 0, 1, 90 * time.Minute},
		"--cpus-per-task=2 --mem-per-cpu 5": {2, 10 << 20, 0, 1, 0},
		"-c 2 -n 4 --mem=0 -t 1:30":         {unknown, unknown, 0, 1, 90 * time.Second},
		"--exclusive -N 2-4 -t 1:02:03":     {unknown, unknown, unknown, 2, time.Hour + 123*time.Second},
		"--gres=gpu:a100:2 --time=2-12":     {unknown, unknown, 2, 1, 60 * time.Hour},
		"--gres gpu -t UNLIMITED":           {unknown, unknown, unknown, 1, 0},
		"-G 4 -t 1-0:30":                    {unknown, unknown, 4, 1, 24*time.Hour + 30*time.Minute},
		"-N2 --gpus 4":                      {unknown, unknown, unknown, 2, 0},
		"-N2 --gpus-per-node=v100:3":        {unknown, unknown, 3, 2, 0},
	} {
		c, err := predict(strings.Fields(options), 0)
		if got := (prediction{c.Shape.CPUs, c.Shape.Memory, c.Shape.GPUs, c.Nodes, c.Shape.Lifetime}); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", options, got, err)
		}
	}
}

func TestOptionsThatWouldHideAllocationsAreRefused(t *testing.T) {
	for options, cause := range map[string]string{
		"-J mine": "--name", "--array=1-9": "--max-workers", "--wrap true": "script", "-c 2 job.sh": "script", "-t 5": "--walltime",
	} {
		if _, err := predict(strings.Fields(options), time.Hour); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: want an error about %s, got %v", options, cause, err)
		}
	}
}
