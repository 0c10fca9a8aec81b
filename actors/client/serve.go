package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/actors/internal/call"
)

// ServeIfExecutor makes this program an executor of the given functions if its first argument is
// "executor". It then takes the flags of `muster executor`, serves until it is drained or stopped,
// and exits. Otherwise it returns at once. Call it first in main.
func ServeIfExecutor(functions ...Function) {
	if len(os.Args) < 2 || os.Args[1] != "executor" {
		return
	}
	log := zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr, NoColor: true, TimeFormat: time.TimeOnly})
	cfg := executor.Config{Log: log.Level(zerolog.WarnLevel).With().Timestamp().Logger()}
	flags := pflag.NewFlagSet(os.Args[0]+" executor", pflag.ExitOnError)
	cfg.AddFlags(flags)
	err := flags.Parse(os.Args[2:])
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("an executor takes only flags, not %q", flags.Arg(0))
	}
	if err == nil {
		cfg.Functions, err = register(functions)
	}
	if err == nil {
		err = executor.Run(context.Background(), cfg)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(255)
	}
	os.Exit(0)
}

// StartExecutor joins a cluster as an executor of commands and of the given functions, for a
// program that does other things as well.
func StartExecutor(ctx context.Context, cfg executor.Config, functions ...Function) (*executor.Executor, error) {
	var err error
	if cfg.Functions, err = register(functions); err != nil {
		return nil, err
	}
	return executor.Start(ctx, cfg)
}

// register serves functions, and those that they are declared to call.
func register(functions []Function) (*call.Registry, error) {
	registry, serials := new(call.Registry), map[string]uint64{}
	for i, queue := 0, slices.Clip(functions); i < len(queue); i++ {
		id, handler := queue[i].definition()
		serial, calls := queue[i].origin()
		earlier, seen := serials[id.Capability()]
		if seen && earlier == serial && i >= len(functions) {
			continue
		}
		if id.Name == "" && i >= len(functions) {
			return nil, errors.New("a function was named in DefineGraph before it was defined; name a pointer to its variable instead")
		}
		if id.Name == "" || seen {
			return nil, fmt.Errorf("the function name %q is empty or defined twice", id.Label())
		}
		serials[id.Capability()] = serial
		registry.Add(id, handler)
		queue = append(queue, calls...)
	}
	return registry, nil
}
