package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/muster/muster/actors/client"
)

type answer struct{ Square, Process int }

var square = client.Define("square", func(_ context.Context, n int) (answer, error) {
	return answer{n * n, os.Getpid()}, nil
})

func main() {
	client.ServeIfExecutor(square)
	ctx := context.Background()
	c, err := client.Open(ctx, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	answers, err := client.Map(ctx, c, square, []int{1, 2, 3})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println([]int{answers[0].Square, answers[1].Square, answers[2].Square}, "in this process:", answers[0].Process == os.Getpid())
}
