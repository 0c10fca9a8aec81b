// Package launch holds what the launchers share: the driver that their executors are to join.
package launch

import (
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/actors/node"
)

// probeTimeout bounds a question to an address of this machine.
const probeTimeout = 2 * time.Second

// Cluster is a driver as this machine knows it.
type Cluster struct {
	Driver string
	// SecretFile is an absolute path.
	SecretFile string
	Secret     node.Secret
}

// Find fills in an address and a secret file that are empty, as every command does.
func Find(driver, secretFile string) (Cluster, error) {
	cfg := executor.Config{Driver: driver, SecretFile: secretFile}
	if err := cfg.Locate(); err != nil {
		return Cluster{}, err
	}
	path, err := filepath.Abs(cfg.SecretFile)
	return Cluster{Driver: cfg.Driver, SecretFile: path, Secret: cfg.Secret}, err
}

// OutwardAddresses lists the addresses at which other hosts may find the driver, the likeliest first.
// There are none if it listens only on loopback.
func (c Cluster) OutwardAddresses(ctx context.Context) (addresses []string) {
	host, port, _ := net.SplitHostPort(c.Driver) // Find has checked it
	if len(outward(ctx, host)) > 0 {
		return []string{c.Driver}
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
