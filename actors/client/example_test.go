package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/actors/client"
)

// hits throws darts at a unit square and counts those within the quarter circle.
var hits = client.Define("hits", func(_ context.Context, seed uint64) (int, error) {
	dice, inside := rand.New(rand.NewPCG(seed, 0)), 0
	for range 100_000 {
		if math.Hypot(dice.Float64(), dice.Float64()) < 1 {
			inside++
		}
	}
	return inside, nil
})

// Estimate π by Monte Carlo. With MUSTER_DRIVER set, the same program runs its tasks on a cluster,
// where copies of it that were started as "PROGRAM executor" serve them.
func Example_monteCarlo() {
	client.ServeIfExecutor(hits)
	ctx := context.Background()
	c, err := client.Open(ctx, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	seeds := make([]uint64, 100)
	for i := range seeds {
		seeds[i] = uint64(i)
	}
	counts, err := client.Map(ctx, c, hits, seeds)
	if err != nil {
		log.Fatal(err)
	}
	total := 0
	for _, count := range counts {
		total += count
	}
	fmt.Printf("π is about %.2f\n", 4*float64(total)/1e7)
	// Output: π is about 3.14
}

// Count words where they are stored. The list of words to skip reaches each executor once.
func Example_wordCount() {
	type shard struct {
		Hosts []string
		Text  string
	}
	const skipped client.Broadcast[map[string]bool] = "skipped"
	count := client.Define("count-words", func(ctx context.Context, s shard) (map[string]int, error) {
		skip, err := skipped.Get(ctx)
		counts := map[string]int{}
		for word := range strings.FieldsSeq(s.Text) {
			if !skip[word] {
				counts[word]++
			}
		}
		return counts, err
	}).Prefer(func(s shard) []string { return s.Hosts })

	ctx := context.Background()
	c, err := client.Open(ctx, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	shards := []shard{{[]string{"h1", "h2"}, "the tide and the moon"}, {[]string{"h3"}, "the moon and the sun"}}
	total := map[string]int{}
	for value, err := range client.AsCompleted(ctx, c, count.Given(skipped.Of(map[string]bool{"the": true, "and": true})), slices.Values(shards)) {
		if err := errors.Join(err, value.Err); err != nil {
			log.Fatal(err)
		}
		for word, n := range value.Out {
			total[word] += n
		}
	}
	for _, word := range slices.Sorted(maps.Keys(total)) {
		fmt.Println(word, total[word])
	}
	// Output:
	// moon 2
	// sun 1
	// tide 1
}

var errDiverged = errors.New("diverged")

// Sweep a parameter, in order, and go on past the settings that fail.
func Example_sweep() {
	descend := client.Define("descend", func(_ context.Context, rate float64) (steps int, err error) {
		for x := 1.0; math.Abs(x) > 1e-6; steps++ {
			if x -= rate * 2 * x; math.Abs(x) > 1e6 {
				return 0, fmt.Errorf("after %d steps: %w", steps, errDiverged)
			}
		}
		return steps, nil
	}).With(client.JobOptions{Name: "sweep", MaxRunning: 2})

	ctx := context.Background()
	c, err := client.Open(ctx, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	rates, next := []float64{0.1, 0.4, 1.5, 0.6}, 0
	for steps, err := range client.Stream(ctx, c, descend, slices.Values(rates)) {
		switch {
		case errors.Is(err, errDiverged):
			fmt.Println(rates[next], "diverges")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println(rates[next], "takes", steps, "steps")
		}
		next++
	}
	// Output:
	// 0.1 takes 62 steps
	// 0.4 takes 9 steps
	// 1.5 diverges
	// 0.6 takes 9 steps
}

func ExampleClient_Submit() {
	ctx := context.Background()
	c, err := client.Open(ctx, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	job, err := c.Submit(ctx, client.Command{Words: []string{"echo {/.}"}}, client.Args("in/a.txt", "in/b c.txt"), client.JobOptions{Attempts: 2})
	if err != nil {
		log.Fatal(err)
	}
	for result, err := range job.Results(ctx, client.ResultOptions{Ordered: true}) {
		if err != nil {
			log.Fatal(err)
		}
		if err := result.Stdout.CopyTo(ctx, os.Stdout); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// a
	// b c
}
