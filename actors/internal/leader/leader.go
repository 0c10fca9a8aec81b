// Package leader has the call through which members and standbys hear of a cluster's drivers. It
// stands apart from package api because package node makes the call too.
package leader

import (
	"context"

	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// Drivers is a stream with one request, and a reply at once and after each change. A driver of the first release lacks it.
const Drivers rpc.Method[messages.DriversRequest, messages.DriversReply] = "Drivers"

// The values of DriverStatus.Role.
const (
	RoleLeader  = "leader"
	RoleStandby = "standby"
)

// Watch calls heard with each list of drivers, until the stream ends. A standby names itself; others pass nil.
func Watch(ctx context.Context, conn rpc.Conn, standby *messages.DriverStatus, heard func([]messages.DriverStatus)) error {
	stream, err := rpc.Open(ctx, conn, Drivers)
	if err != nil {
		return err
	}
	defer stream.Close()
	_ = stream.Send(&messages.DriversRequest{Standby: standby}) // Recv gives the reason for a failure
	for {
		reply, err := stream.Recv()
		if err != nil {
			return err
		}
		heard(reply.Drivers)
	}
}
