package launch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

const (
	// DriverPoll is how often a launcher asks the driver what waits.
	DriverPoll    = 500 * time.Millisecond
	driverTimeout = 10 * time.Second
)

// Demand asks the driver for its part of a view: the executors and the jobs.
func Demand(ctx context.Context, driver *client.Client) (view sizing.View, err error) {
	ctx, cancel := context.WithTimeout(ctx, driverTimeout)
	defer cancel()
	// In this order, an executor that joins in between makes too little demand for a moment, not too much.
	if view.Executors, err = driver.Executors(ctx); err == nil {
		view.Jobs, err = driver.Unfinished(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the driver has not answered in %v", driverTimeout)
	}
	return view, err
}
