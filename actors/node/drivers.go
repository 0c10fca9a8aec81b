package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/muster/muster/actors/internal/leader"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

const (
	// takeoverPatience is how long a search among several drivers waits for one of them to take over.
	takeoverPatience = 2 * time.Second
	// maxLearned bounds the addresses that are remembered beside those that were given.
	maxLearned = 32
)

var (
	searchPauses = retry.Pauses{First: 25 * time.Millisecond, Longest: 150 * time.Millisecond}
	errNoAnswer  = errors.New("no answer in time")
)

// Drivers is the addresses at which a cluster's leader may be: those that were given, and those of
// the standbys that a leader has named. Only the leader listens, so whichever answers is the one.
// It is safe for concurrent use.
type Drivers struct {
	keys  *identity
	given []string

	mu sync.Mutex
	// leader is the address that answered last, and is empty until a search has found one.
	leader string
	// learned has the newest first. A standby that has left stays in it, since it may come back while no driver can say so.
	learned []string
}

// NewDrivers takes HOST:PORT, or several with commas between them. It dials nothing.
func NewDrivers(addresses string, secret Secret) (*Drivers, error) {
	given := strings.Split(addresses, ",")
	for _, address := range given {
		if _, err := parseDialable("driver", address); err != nil {
			return nil, err
		}
	}
	keys, err := newIdentity(secret, clientRole)
	if err != nil {
		return nil, err
	}
	return &Drivers{keys: keys, given: given}, nil
}

// Addresses lists all that are known. The first is the leader's, as far as that is known.
func (d *Drivers) Addresses() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return distinct([]string{cmp.Or(d.leader, d.given[0])}, d.given, d.learned)
}

func distinct(lists ...[]string) (all []string) {
	for _, item := range slices.Concat(lists...) {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// Connect returns a connection to whichever driver leads, for rpc.Remote. It connects on first use
// and again after a loss, and learns of standbys until it is closed.
func (d *Drivers) Connect() (*grpc.ClientConn, error) {
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return d.Dial(ctx) }
	conn, err := grpc.NewClient("passthrough:///"+driverRoute, dialOptions(d.keys, driverRole, dial)...)
	if err == nil {
		go d.follow(conn)
	}
	return conn, err
}

// Dial opens a plain TCP connection to the leader.
func (d *Drivers) Dial(ctx context.Context) (net.Conn, error) {
	address, err := d.findLeader(ctx)
	if err != nil {
		return nil, err
	}
	return dialTCP(ctx, address)
}

func (d *Drivers) findLeader(ctx context.Context) (string, error) {
	addresses := d.Addresses()
	if len(addresses) == 1 {
		return addresses[0], nil
	}
	return d.search(ctx, addresses)
}

// search returns the first address at which a driver of this cluster answers. It tries them all at
// once, and each again and again, so that a host that is down delays nothing.
func (d *Drivers) search(ctx context.Context, addresses []string) (string, error) {
	type answer struct {
		address string
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer)
	for _, address := range addresses {
		go searchPauses.While(ctx, func(error) bool { return true }, func() error { //nolint:errcheck // each error is sent
			err := d.probe(ctx, address)
			select {
			case answers <- answer{address, err}:
			case <-ctx.Done():
			}
			return err
		})
	}
	failures := map[string]error{}
	for began := time.Now(); len(failures) < len(addresses) || time.Since(began) < takeoverPatience; {
		select {
		case got := <-answers:
			if got.err == nil {
				d.mu.Lock()
				defer d.mu.Unlock()
				d.leader = got.address
				return got.address, nil
			}
			failures[got.address] = got.err
		case <-ctx.Done():
			return "", d.explain(addresses, failures)
		}
	}
	return "", d.explain(addresses, failures)
}

// probe takes a whole handshake, since the kernel accepts connections for a driver that is suspended.
func (d *Drivers) probe(ctx context.Context, address string) error {
	dialer := tls.Dialer{Config: d.keys.clientConfig(driverRole)}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return driverRole.explainHandshake(err)
	}
	_ = conn.Close()
	return nil
}

// explain chooses the failure to report. A stranger at one address is a mistake in the list until
// a driver has answered. After that it is a port that has changed hands, and no reason to give up.
func (d *Drivers) explain(addresses []string, failures map[string]error) error {
	var stranger, absent error
	for _, address := range addresses {
		if err := failures[address]; errors.Is(err, rpc.ErrWrongSecret) || errors.Is(err, rpc.ErrNotDriver) {
			stranger = cmp.Or(stranger, err)
		} else {
			absent = cmp.Or(absent, err, errNoAnswer)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.leader == "" {
		return cmp.Or(stranger, absent)
	}
	return cmp.Or(absent, stranger)
}

// follow learns from each driver that conn reaches, until conn is closed.
func (d *Drivers) follow(conn *grpc.ClientConn) {
	for connected := false; ; {
		state := conn.GetState()
		switch {
		case state == connectivity.Shutdown:
			return
		case state == connectivity.Ready:
			connected = true
			if err := leader.Watch(context.Background(), rpc.Remote(conn, ""), nil, d.learn); errors.Is(err, rpc.ErrUnreachable) {
				time.Sleep(redialPause) // conn may be ready again already
				continue
			}
		case state == connectivity.Idle && connected && len(d.Addresses()) > 1:
			conn.Connect() // a client that makes no call must still hear of the next leader's standbys
		}
		conn.WaitForStateChange(context.Background(), state)
	}
}

func (d *Drivers) learn(drivers []messages.DriverStatus) {
	var addresses []string
	for _, driver := range drivers {
		if driver.Role == leader.RoleStandby {
			addresses = append(addresses, driver.Addresses...)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leader = cmp.Or(d.leader, d.given[0]) // with one address there was no search
	d.learned = distinct(addresses, d.learned)
	d.learned = d.learned[:min(len(d.learned), maxLearned)]
}
