package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/actors/client"
)

// A job runs count tasks of one kind.
type job func(ctx context.Context, c *client.Client, count, micros int) (finished, error)

// finished says when a job's last result came, how many tasks it had, and how many processes ran them.
type finished struct {
	at             time.Time
	tasks, workers int
}

func mapOf(f client.Func[int, int]) job {
	return func(ctx context.Context, c *client.Client, count, micros int) (finished, error) {
		pids, err := client.Map(ctx, c, f, slices.Repeat([]int{micros}, count))
		done := finished{at: time.Now(), tasks: len(pids)}
		slices.Sort(pids)
		done.workers = len(slices.Compact(pids))
		return done, err
	}
}

func graphOf(build func(g *client.Graph, count int) client.Future[tally]) job {
	return func(ctx context.Context, c *client.Client, count, _ int) (finished, error) {
		if count == 0 {
			return finished{}, errors.New("a chain or a tree has at least one task")
		}
		g, err := client.NewGraph(ctx, c, client.JobOptions{})
		if err != nil {
			return finished{}, err
		}
		defer g.Close()
		last, err := build(g, count).Get(ctx)
		return finished{at: time.Now(), tasks: last.Tasks, workers: len(last.PIDs)}, err
	}
}

func chain(g *client.Graph, count int) client.Future[tally] {
	future := link.Call(g, tally{})
	for range count - 1 {
		future = link.CallOn(g, future)
	}
	return future
}

// tree goes level by level, from the leaves up.
func tree(g *client.Graph, count int) client.Future[tally] {
	futures := make([]client.Future[tally], count)
	for node := count - 1; node >= 0; node-- {
		futures[node] = join.CallOn(g, client.All(futures[min(2*node+1, count):min(2*node+3, count)]...))
	}
	return futures[0]
}
