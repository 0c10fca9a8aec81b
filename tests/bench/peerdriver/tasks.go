package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/client"
)

// Each task returns its process id, which shows how many executors ran the job.
var (
	noop = client.Define("noop", func(context.Context, int) (int, error) { return os.Getpid(), nil })

	spawn = client.Define("spawn", func(context.Context, int) (int, error) {
		pid, err := syscall.ForkExec("/bin/true", []string{"true"}, &syscall.ProcAttr{Files: []uintptr{0, 1, 2}})
		if err != nil {
			return 0, err
		}
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(pid, &status, 0, nil); err != nil || status != 0 {
			return 0, fmt.Errorf("/bin/true ended with wait status %d: %w", status, err)
		}
		return os.Getpid(), nil
	})

	spin = client.Define("spin", func(_ context.Context, micros int) (int, error) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for end := threadTime() + time.Duration(micros)*time.Microsecond; threadTime() < end; {
			continue
		}
		return os.Getpid(), nil
	})
)

// tally is the result of a task of a graph: how many tasks it has taken, and their process ids.
type tally struct {
	_     struct{} `cbor:",toarray"`
	Tasks int
	PIDs  []int
}

var (
	link = client.Define("link", func(_ context.Context, before tally) (tally, error) { return sum(before), nil })
	join = client.Define("join", func(_ context.Context, parts []tally) (tally, error) { return sum(parts...), nil })

	ownPID = os.Getpid()
)

func sum(parts ...tally) tally {
	total := tally{Tasks: 1, PIDs: append(make([]int, 0, executors), ownPID)}
	for _, part := range parts {
		total.Tasks += part.Tasks
		for _, pid := range part.PIDs {
			if !slices.Contains(total.PIDs, pid) {
				total.PIDs = append(total.PIDs, pid)
			}
		}
	}
	return total
}

func threadTime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
		panic(err)
	}
	return time.Duration(now.Nano())
}
