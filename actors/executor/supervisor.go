package executor

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/muster/muster/actors/node"
)

// supervise reads the secret from the input, and returns a context that ends when the input does.
func supervise(ctx context.Context, input io.Reader) (context.Context, node.Secret, error) {
	lines := bufio.NewScanner(input)
	lines.Scan()
	secret, err := node.ParseSecret(lines.Text())
	if err != nil {
		return nil, secret, fmt.Errorf("--supervised expects the secret on standard input: %w", err)
	}
	// Standard error may have gone with the supervisor, and a last warning must not cut the exit short.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, cancel := context.WithCancel(ctx)
	endedBySlurm := watchForSlurmsTerm()
	go func() {
		_, _ = io.Copy(io.Discard, input) // however it ends, the supervisor is gone
		if !endedBySlurm() {
			cancel()
		}
	}()
	return ctx, secret, nil
}
