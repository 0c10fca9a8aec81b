package client

import (
	"context"
	"errors"

	"github.com/muster/muster/actors/internal/leader"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// DriverStatus is a driver that leads or stands by.
type DriverStatus = messages.DriverStatus

// Drivers lists the leader, and then the standbys that are in touch with it.
func (c *Client) Drivers(ctx context.Context) (drivers []DriverStatus, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err = leader.Watch(ctx, c.conn, nil, func(list []DriverStatus) {
		drivers = list
		cancel()
	})
	switch {
	case drivers != nil:
		return drivers, nil
	case errors.Is(err, rpc.ErrProtocol):
		return nil, errors.New("the driver is an older muster that does not support standbys; upgrade the driver")
	}
	return nil, c.explain(err)
}
