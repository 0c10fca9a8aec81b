package executor

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/node"
)

const (
	// allocationMargin is how long before its allocation ends an executor stops its tasks and leaves.
	allocationMargin = 10 * time.Second
	squeueTimeout    = 10 * time.Second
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
	go func() {
		_, _ = io.Copy(io.Discard, input) // however it ends, the supervisor is gone
		cancel()
	}()
	return ctx, secret, nil
}

func inAllocation() bool { return os.Getenv("SLURM_JOB_ID") != "" }

// allocationLifetime is how long an executor may stay in its Slurm allocation, or 0 for no limit.
func allocationLifetime(ctx context.Context, log zerolog.Logger) time.Duration {
	if !inAllocation() {
		return 0
	}
	end := os.Getenv("SLURM_JOB_END_TIME") // since Slurm 23.02
	if end == "" {
		ctx, cancel := context.WithTimeout(ctx, squeueTimeout)
		defer cancel()
		squeue := exec.CommandContext(ctx, "squeue", "--noheader", "--jobs", os.Getenv("SLURM_JOB_ID"), "--format", "%e")
		squeue.Env = append(os.Environ(), "SLURM_TIME_FORMAT=%s")
		printed, err := squeue.Output()
		if err != nil {
			log.Warn().Msgf("squeue does not say when this allocation ends (%v); give --lifetime", err)
			return 0
		}
		end, _, _ = strings.Cut(strings.TrimSpace(string(printed)), "\n")
	}
	seconds, err := strconv.ParseInt(end, 10, 64)
	left := time.Until(time.Unix(seconds, 0))
	if err != nil || left <= 0 { // it has no time limit, or is allowed to overrun it
		return 0
	}
	return left - min(allocationMargin, left/2)
}
