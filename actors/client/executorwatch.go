package client

import (
	"context"
	"fmt"
	"log"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/actors/internal/build"
)

const (
	// The time between two looks at the executors of a running job grows from the first of these to the second.
	firstLook, slowestLook = time.Second, 15 * time.Second
	// lookTimeout bounds what a look adds to a call while the driver is slow.
	lookTimeout = time.Second
)

// advise gives a warning without which a program would hang, or compute with stale code, for no visible
// reason. Like net/http, it falls back on the standard log package if the caller has set no logger.
func (c *Client) advise(format string, args ...any) {
	if reflect.ValueOf(c.log).IsZero() {
		log.Printf("muster: "+format, args...)
	} else {
		c.log.Warn().Msgf(format, args...)
	}
}

// executorWatch says when the job of a function has no executor.
type executorWatch struct {
	client   *Client
	function string

	mu sync.Mutex
	// said is set from a warning until an executor is seen to serve the function.
	said bool
}

// waits says why the job cannot run, once for each time that it comes to a halt.
func (w *executorWatch) waits(job uint64, why string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.said {
		w.said = true
		w.client.advise("job %d waits: %s (the function is %s)", job, why, w.function)
	}
}

// follow looks at the executors now and then until stop, since they come and go while a job runs.
func (w *executorWatch) follow(ctx context.Context, job *Job) (stop func()) {
	watching, cancel := context.WithCancel(ctx)
	go func() {
		for pause := firstLook; ; pause = min(2*pause, slowestLook) {
			select {
			case <-time.After(pause):
				w.look(watching, job)
			case <-watching.Done():
				return
			}
		}
	}()
	return func() {
		cancel()
		w.client.checkBuilds(ctx, w.function) // the first executor may have joined since the last look
	}
}

func (w *executorWatch) look(ctx context.Context, job *Job) {
	serving, err := w.client.serving(ctx, w.function)
	if err != nil {
		return // whoever reads the results hears of a lost driver
	}
	if len(serving) > 0 {
		w.mu.Lock()
		w.said = false
		w.mu.Unlock()
	} else if status, err := job.Status(ctx); err == nil && status.Ended == nil {
		w.waits(status.ID, "no executor has the function any longer; start one that has it")
	}
}

// buildChecks keeps a client from asking or warning about builds at every call.
type buildChecks struct {
	mu sync.Mutex
	// checked has when the executors of each function were last seen.
	checked map[string]time.Time
	// reported has the builds that have been warned of.
	reported map[string]bool
}

// checkBuilds warns of a function's executors that were built from other code, unless it has just looked.
func (c *Client) checkBuilds(ctx context.Context, function string) {
	c.builds.mu.Lock()
	last, seen := c.builds.checked[function]
	c.builds.mu.Unlock()
	if !seen || time.Since(last) >= slowestLook {
		_, _ = c.serving(ctx, function) // a job does not fail for lack of advice
	}
}

// serving lists the executors that have a function, and warns once of each other build among them.
func (c *Client) serving(ctx context.Context, function string) ([]ExecutorStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	all, err := c.Executors(ctx)
	serving := slices.DeleteFunc(all, func(e ExecutorStatus) bool { return !slices.Contains(e.Functions, function) })
	if len(serving) == 0 {
		return nil, err
	}
	b := &c.builds
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.checked == nil {
		b.checked, b.reported = map[string]time.Time{}, map[string]bool{}
	}
	b.checked[function] = time.Now()
	var others []string
	var builds []string
	for i := range serving {
		if e := &serving[i]; !b.reported[e.Build] && build.Differ(e.Build, build.ID()) {
			others, builds = append(others, e.ID), append(builds, e.Build)
		}
	}
	for _, id := range builds {
		b.reported[id] = true
	}
	if len(others) > 0 {
		who := fmt.Sprintf("executor %q was", others[0])
		if len(others) > 1 {
			who = fmt.Sprintf("executor %q and %d more were", others[0], len(others)-1)
		}
		c.advise("%s built from other code than this program, so the function %s may differ there; "+
			"restart the executors from this build, or give the function a new Version", who, function)
	}
	return serving, nil
}
