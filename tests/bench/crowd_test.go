package bench

import (
	"context"
	"flag"
	"math"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

var crowdSize = flag.Int("crowd", 20_000, "the number of waiting jobs in BenchmarkCrowd")

// A crowdKind is one reason for which jobs wait. The job "holder" has the only core of the host "busy".
type crowdKind struct {
	name string
	// host is the one that their tasks prefer or require, if any.
	host    string
	options client.JobOptions
	// pause stops each job after its first task, which its delay makes the only one to run before that.
	pause bool
}

var crowdKinds = []crowdKind{
	{name: "unfit", options: client.JobOptions{CPUs: 64}},
	{name: "unfit-gang", options: client.JobOptions{CPUs: 64, Gang: true}},
	{name: "after", options: client.JobOptions{After: "holder"}},
	{name: "paused", options: client.JobOptions{Delay: time.Hour}, pause: true},
	{name: "delayed", options: client.JobOptions{Delay: time.Hour, MaxRunning: 1}},
	{name: "resource-taken", options: client.JobOptions{Resources: map[string]int64{"licence": 1}}},
	{name: "busy-host", host: "busy", options: client.JobOptions{RequireHosts: true}},
	{name: "absent-host", host: "absent", options: client.JobOptions{RequireHosts: true}},
	{name: "locality-wait", host: "busy", options: client.JobOptions{LocalityWait: time.Hour}},
}

// BenchmarkCrowd compares the driver's CPU time for each task of one job, with and without a crowd
// of waiting jobs. Commands take a round of offers each, while calls of a function come in large
// batches. The target for both ratios is at most 2. Run it with -benchtime 3x.
func BenchmarkCrowd(b *testing.B) {
	const commands, calls = 2000, 500_000
	noop := client.Define("noop", func(context.Context, int) (int, error) { return 0, nil })
	for _, kind := range crowdKinds {
		b.Run(kind.name, func(b *testing.B) {
			c := harness.StartCluster(b)
			c.StartExecutor("busy", "--cpus", "1", "--resource", "licence=1")
			c.AwaitRunning(c.Submit("--name", "holder", "--resource", "licence=1", "sleep", ":::", "3600"), 1)
			joinNoopExecutor(b, c, noop)
			// Noise only ever adds time, so each figure is the least of several.
			commandAlone, callAlone := math.Inf(1), math.Inf(1)
			commandBeside, callBeside := commandAlone, callAlone
			// measure returns the driver's microseconds for a command and for a call.
			measure := func() (command, call float64) {
				// A kind that misses the target by far could otherwise take hours.
				ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
				defer cancel()
				start, submit := cpuSeconds(b, c.Driver), c.Command("run", "true")
				submit.Stdin = strings.NewReader(strings.Repeat("x\n", commands))
				run := c.Spawn(submit)
				defer context.AfterFunc(ctx, run.Kill)()
				if result := run.Wait(); result.Exit != 0 {
					b.Fatalf("the commands failed, or took over a minute: %+v", result)
				}
				between := cpuSeconds(b, c.Driver)
				command = 1e6 * (between - start) / commands
				if _, err := client.Map(ctx, c.Client(), noop, make([]int, calls)); err != nil {
					b.Fatalf("a command took %.0f µs (%.0f alone), and the calls failed: %v", command, commandAlone, err)
				}
				return command, 1e6 * (cpuSeconds(b, c.Driver) - between) / calls
			}
			for range 3 {
				command, call := measure()
				commandAlone, callAlone = min(commandAlone, command), min(callAlone, call)
			}
			submitCrowd(b, c, kind)
			for b.Loop() {
				command, call := measure()
				commandBeside, callBeside = min(commandBeside, command), min(callBeside, call)
			}
			if waiting, err := c.Client().Unfinished(b.Context()); err != nil || len(waiting) != *crowdSize+1 {
				b.Fatalf("%d jobs are unfinished, want the crowd and the holder: %v", len(waiting), err)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(commandAlone, "alone-µs/command")
			b.ReportMetric(commandBeside/commandAlone, "command-ratio")
			b.ReportMetric(callAlone, "alone-µs/call")
			b.ReportMetric(callBeside/callAlone, "call-ratio")
			b.ReportMetric(float64(peakMemory(b, c.Driver))/1e6, "driver-MB")
		})
	}
}

func joinNoopExecutor(b *testing.B, c *harness.Cluster, noop client.Function) {
	machine := executor.Machine{Host: "free", CPUs: 2, Memory: 1 << 30, GPUs: []string{}}
	e, err := client.StartExecutor(b.Context(), executor.Config{Driver: c.Address, SecretFile: c.SecretFile(), Machine: machine}, noop)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(e.Close)
	awaitFleet(c, 2)
}

// submitCrowd returns once every job of the crowd waits.
func submitCrowd(b *testing.B, c *harness.Cluster, kind crowdKind) {
	ctx, driver := b.Context(), c.Client()
	tasks := func(yield func(client.Task, error) bool) {
		_ = yield(client.Task{Args: []string{"a"}}, nil) && yield(client.Task{Args: []string{"b"}}, nil)
	}
	var submitters errgroup.Group
	submitters.SetLimit(64) // so many share each sync
	for range *crowdSize {
		submitters.Go(func() error {
			job, err := driver.Submit(ctx, client.Command{Words: []string{"true"}, Prefer: kind.host}, tasks, kind.options)
			if err == nil {
				err = job.Accepted(ctx)
			}
			if err == nil && kind.options.Delay > 0 {
				for _, err = range job.Results(ctx, client.ResultOptions{}) {
					break
				}
			}
			if err == nil && kind.pause {
				_, err = job.Pause(ctx, false)
			}
			return err
		})
	}
	if err := submitters.Wait(); err != nil {
		b.Fatal(err)
	}
}
