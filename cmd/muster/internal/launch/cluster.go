// Package launch holds what the launchers share: the driver that their executors are to join.
package launch

import (
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/actors/node"
)

const (
	// probeTimeout bounds a question to an address of this machine.
	probeTimeout = 2 * time.Second
	dialTimeout  = 10 * time.Second
)

// Cluster is a driver as this machine knows it.
type Cluster struct {
	// Driver is the address that the user gave, which may be a list.
	Driver string
	// SecretFile is an absolute path.
	SecretFile string
	Secret     node.Secret

	drivers *node.Drivers
}

// Find fills in an address and a secret file that are empty, as every command does.
func Find(driver, secretFile string) (Cluster, error) {
	cfg := executor.Config{Driver: driver, SecretFile: secretFile}
	if err := cfg.Locate(); err != nil {
		return Cluster{}, err
	}
	drivers, err := node.NewDrivers(cfg.Driver, cfg.Secret)
	if err != nil {
		return Cluster{}, err
	}
	path, err := filepath.Abs(cfg.SecretFile)
	return Cluster{Driver: cfg.Driver, SecretFile: path, Secret: cfg.Secret, drivers: drivers}, err
}

// Follow finds the leader, and keeps up with it and its standbys until ctx ends.
func (c Cluster) Follow(ctx context.Context) error {
	conn, err := c.drivers.Connect()
	if err != nil {
		return err
	}
	go func() {
		defer conn.Close()
		for state := conn.GetState(); ; state = conn.GetState() {
			if conn.Connect(); !conn.WaitForStateChange(ctx, state) {
				return
			}
		}
	}()
	if found, err := c.DialLeader(); err == nil { // a leader that is away just now is found later
		_ = found.Close()
	}
	return nil
}

// Leader is the address at which a driver answered last.
func (c Cluster) Leader() string { return c.drivers.Addresses()[0] }

// DialLeader opens a TCP connection to the driver that leads.
func (c Cluster) DialLeader() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	return c.drivers.Dial(ctx)
}

// WithStandbys adds the other drivers that are known by now to an executor's --driver. The one that
// it names may have been replaced by the time that the executor starts.
func (c Cluster) WithStandbys(driver string) string {
	list, known := strings.Split(driver, ","), c.drivers.Addresses()
	if len(known) == 1 {
		return driver
	}
	for _, address := range known {
		host, _, _ := net.SplitHostPort(address)
		if host != "localhost" && !net.ParseIP(host).IsLoopback() && !slices.Contains(list, address) {
			list = append(list, address)
		}
	}
	return strings.Join(list, ",")
}

// OutwardAddresses lists the addresses at which other hosts may find the leader, the likeliest first.
// There are none if it listens only on loopback.
func (c Cluster) OutwardAddresses(ctx context.Context) (addresses []string) {
	leader := c.Leader()
	host, port, _ := net.SplitHostPort(leader) // Find has checked it
	if len(outward(ctx, host)) > 0 {
		return []string{leader}
	}
	// A driver that listens on every interface is known on its own host by a loopback address.
	own, _ := net.InterfaceAddrs() // with none, there is no way out
	var answering []netip.Addr
	for _, address := range own {
		prefix, err := netip.ParsePrefix(address.String())
		if err != nil || !prefix.Addr().IsGlobalUnicast() {
			continue
		}
		if candidate := net.JoinHostPort(prefix.Addr().String(), port); c.answersAt(ctx, candidate) {
			addresses, answering = append(addresses, candidate), append(answering, prefix.Addr())
		}
	}
	if len(addresses) == 0 {
		return nil
	}
	// On a cluster, the host's name leads each node to the right one of several networks.
	name, _ := os.Hostname()
	if slices.ContainsFunc(outward(ctx, name), func(ip netip.Addr) bool { return slices.Contains(answering, ip) }) {
		addresses = slices.Insert(addresses, 0, net.JoinHostPort(name, port))
	}
	return addresses
}

// outward resolves a host to those of its addresses that mean the same on other hosts.
func outward(ctx context.Context, host string) (ips []netip.Addr) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	all, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a name that does not resolve has none
	for _, ip := range all {
		if ip.IsGlobalUnicast() {
			ips = append(ips, ip.Unmap())
		}
	}
	return ips
}

func (c Cluster) answersAt(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	connected, err := client.Connect(ctx, client.Config{Driver: address, SecretFile: c.SecretFile})
	return err == nil && connected.Close() == nil
}
