package driver

// stateLoss says that the state folder is no longer this driver's. err is set before done is closed.
type stateLoss struct {
	done chan struct{}
	err  error
}

// stopIfStateIsLost makes clients and executors see a lost connection, and look for the new driver.
func (d *Driver) stopIfStateIsLost() {
	d.loss.done = make(chan struct{})
	d.store.OnLost(func(err error) {
		d.loss.err = err
		close(d.loss.done)
		_ = d.close() // it ends the connections, and may then wait for ever for a write
	})
}

// Lost is closed when the driver stops by itself, because its state folder was deleted or a driver on another
// host has taken it over. It writes no job from then on, and Close returns the reason.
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
