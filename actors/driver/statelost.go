package driver

import (
	"fmt"
	"sync"
	"time"
)

// outOfReachSeconds is how long a leader that has had a standby may go without renewing its lease.
const outOfReachSeconds = 10

// stateLoss says that the state folder is no longer this driver's. err is set before done is closed.
type stateLoss struct {
	once sync.Once
	done chan struct{}
	err  error
}

// lose makes clients and executors see a lost connection, and look for the new driver.
func (d *Driver) lose(err error) {
	d.loss.once.Do(func() {
		d.loss.err = err
		close(d.loss.done)
	})
	_ = d.close() // it ends the connections, and may then wait for ever for a write
}

func (d *Driver) stopIfStateIsLost() { d.store.OnLost(d.lose) }

// stopIfStateIsOutOfReach is for a leader that has a standby. Cut off from the file server, it would write
// nothing, but would keep its executors from the standby. A driver without one does better to wait.
// The seconds are those that it has lived through, so a pause does not count.
func (d *Driver) stopIfStateIsOutOfReach() {
	go func() {
		for last, stuck := d.store.Renewals(), 0; stuck < outOfReachSeconds; stuck++ {
			select {
			case <-d.closed:
				return
			case <-time.After(time.Second):
			}
			if now := d.store.Renewals(); now != last {
				last, stuck = now, -1
			}
		}
		d.lose(fmt.Errorf("%s has been out of reach for %d s; this driver stops, so that its standby can take over", d.config.StateDir, outOfReachSeconds))
	}()
}

// Lost is closed when the driver stops by itself: its state folder was deleted, a driver on another host has
// taken it over, or it is out of reach while a standby waits. Close then returns the reason.
func (d *Driver) Lost() <-chan struct{} { return d.loss.done }

// closeUnlessLost does not wait for writes that will never be allowed.
func (d *Driver) closeUnlessLost() error {
	closed := make(chan error, 1)
	go func() { closed <- d.close() }()
	var err error
	select {
	case err = <-closed:
	case <-d.loss.done:
	}
	select {
	case <-d.loss.done:
		return d.loss.err
	default:
		return err
	}
}
