package driver

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/actors/driver/internal/roster"
	"github.com/muster/muster/actors/internal/locate"
)

// Address is where the driver listens.
func (d *Driver) Address() string { return d.world.node.Address() }

// JoinAddress is the address to give executors and clients: Config.Advertise, or else Address, with
// this host's name for a wildcard.
func (d *Driver) JoinAddress() string { return d.config.memberAddresses(d.Address())[0] }

// memberAddresses is where members may find a driver that listens on an address.
func (c *Config) memberAddresses(listen string) []string {
	if c.Advertise == "" {
		return locate.FromOtherHosts(listen)
	}
	if _, _, err := net.SplitHostPort(c.Advertise); err == nil {
		return []string{c.Advertise}
	}
	_, port, _ := net.SplitHostPort(listen)
	return []string{net.JoinHostPort(strings.Trim(c.Advertise, "[]"), port)}
}

func (c *Config) checkAdvertise() error {
	if c.Advertise == "" {
		return nil
	}
	address := c.memberAddresses(locate.DefaultAddress)[0]
	if host, _, _ := net.SplitHostPort(address); !locate.IsAddress(address) || locate.IsWildcard(host) {
		return fmt.Errorf("the advertised address %q is not a HOST or HOST:PORT that members can dial", c.Advertise)
	}
	return nil
}

// recordAddress tells commands and standbys that share the state folder, on this host or another, where to find the driver.
func (d *Driver) recordAddress() {
	for name, content := range locate.AddressFiles(d.Address(), d.JoinAddress()) {
		path := filepath.Join(d.config.StateDir, name)
		if old, _ := os.ReadFile(path); string(old) == content {
			continue
		}
		d.store.AwaitLease()
		if err := roster.ReplaceFile(path, content); err != nil {
			d.config.Log.Warn().Err(err).Msg("cannot record the driver's address; name it with --driver")
			return
		}
	}
}
