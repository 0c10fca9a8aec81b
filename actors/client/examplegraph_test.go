package client_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/muster/muster/actors/client"
)

var (
	countWords = client.Define("count", func(_ context.Context, text string) (map[string]int, error) {
		counts := map[string]int{}
		for word := range strings.FieldsSeq(text) {
			counts[word]++
		}
		return counts, nil
	})

	addCounts = client.Define("add-counts", func(_ context.Context, parts []map[string]int) (map[string]int, error) {
		total := map[string]int{}
		for _, counts := range parts {
			for word, count := range counts {
				total[word] += count
			}
		}
		return total, nil
	})
)

// Count words in two stages. The counts of each text go straight to the call that adds them up.
func ExampleNewGraph() {
	client.ServeIfExecutor(countWords, addCounts)
	ctx := context.Background()
	c, err := client.Open(ctx, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	g, err := client.NewGraph(ctx, c, client.JobOptions{Name: "words"})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	var parts []client.Future[map[string]int]
	for _, text := range []string{"to be or", "not to be", "to do"} {
		parts = append(parts, countWords.Call(g, text))
	}
	fmt.Println(addCounts.CallOn(g, client.All(parts...)).Get(ctx))
	// Output: map[be:2 do:1 not:1 or:1 to:3] <nil>
}

var merge = client.Define("merge", func(_ context.Context, halves client.Pair[[]int, []int]) ([]int, error) {
	var merged []int
	a, b := halves.First, halves.Second
	for len(a) > 0 && len(b) > 0 {
		if b[0] < a[0] {
			a, b = b, a
		}
		merged, a = append(merged, a[0]), a[1:]
	}
	return slices.Concat(merged, a, b), nil
})

var mergeSort = client.DefineGraph("sort",
	func(_ context.Context, g *client.Graph, self client.Func[[]int, []int], numbers []int) (client.Future[[]int], error) {
		if len(numbers) <= 2 {
			slices.Sort(numbers)
			return client.Ready(numbers), nil
		}
		half := len(numbers) / 2
		return merge.CallOn(g, client.Both(self.Call(g, numbers[:half]), self.Call(g, numbers[half:]))), nil
	}, merge)

// Sort by divide and conquer. A call of mergeSort ends as soon as it has added the calls for its
// halves, so the recursion needs only one core, however deep it goes.
func ExampleDefineGraph() {
	client.ServeIfExecutor(mergeSort) // which serves merge too
	ctx := context.Background()
	c, err := client.Open(ctx, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	g, err := client.NewGraph(ctx, c, client.JobOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	fmt.Println(mergeSort.Call(g, []int{5, 3, 8, 1, 9, 2, 7, 4, 6, 0}).Get(ctx))
	// Output: [0 1 2 3 4 5 6 7 8 9] <nil>
}
