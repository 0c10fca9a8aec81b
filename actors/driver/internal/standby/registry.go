// Package standby has both ends of a standby's connection to the leader. The state folder's lock
// decides who leads; the connection only lets the leader tell its members where to look next.
package standby

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/actors/internal/leader"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// Describe is the status of this process, from now on.
func Describe(role string, addresses []string) *messages.DriverStatus {
	host, _ := os.Hostname() // it is only shown
	return &messages.DriverStatus{Role: role, Host: host, PID: int32(os.Getpid()), Addresses: addresses, Since: time.Now().UTC()}
}

// Registry is the leader's list of drivers. It is safe for concurrent use.
type Registry struct {
	onStandby func()

	mu      sync.Mutex
	drivers []*messages.DriverStatus
	// changed is closed and replaced at each change.
	changed chan struct{}
}

// NewRegistry lists the leader alone. It calls onStandby whenever a standby connects.
func NewRegistry(self *messages.DriverStatus, onStandby func()) *Registry {
	return &Registry{onStandby: onStandby, drivers: []*messages.DriverStatus{self}, changed: make(chan struct{})}
}

// List has the leader, and then the standbys in the order in which they connected.
func (r *Registry) List() []messages.DriverStatus {
	list, _ := r.snapshot()
	return list
}

func (r *Registry) snapshot() (list []messages.DriverStatus, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, driver := range r.drivers {
		list = append(list, *driver)
	}
	return list, r.changed
}

// replace takes out the drivers that match, and adds others.
func (r *Registry) replace(matches func(*messages.DriverStatus) bool, added ...*messages.DriverStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drivers = append(slices.DeleteFunc(r.drivers, matches), added...)
	close(r.changed)
	r.changed = make(chan struct{})
}

// Serve is the handler of leader.Drivers.
func (r *Registry) Serve(ctx context.Context, stream rpc.ServerStream[messages.DriversRequest, messages.DriversReply]) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	if joining := request.Standby; joining != nil {
		joining.Role = leader.RoleStandby
		// After a partition it may be back before its last stream is seen to have ended.
		r.replace(func(d *messages.DriverStatus) bool { return d.Host == joining.Host && d.Since.Equal(joining.Since) }, joining)
		defer r.replace(func(d *messages.DriverStatus) bool { return d == joining })
		r.onStandby()
	}
	for {
		list, changed := r.snapshot()
		if err := stream.Send(&messages.DriversReply{Drivers: list}); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
