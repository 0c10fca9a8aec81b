package locate

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxInterfaces bounds the IP addresses that are named for one driver, since members try them all.
const maxInterfaces = 4

var errNoLeader = errors.New("the state folder has no address of the leader that leads there from this host")

// FromOtherHosts lists where a listener of this host may be dialled. For a wildcard that is the
// host's name and then its IP addresses, since not every member can look the name up.
func FromOtherHosts(listen string) (addresses []string) {
	host, port, _ := net.SplitHostPort(listen)
	if !IsWildcard(host) {
		return []string{listen}
	}
	name, _ := os.Hostname()
	addresses = []string{net.JoinHostPort(cmp.Or(name, "localhost"), port)}
	own, _ := net.InterfaceAddrs() // with none, the name must do
	var ips []netip.Addr
	for _, address := range own {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			ips = append(ips, prefix.Addr())
		}
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	for _, ip := range ips[:min(len(ips), maxInterfaces)] {
		addresses = append(addresses, net.JoinHostPort(ip.String(), port))
	}
	return addresses
}

// Leader lists, with commas between them, the addresses at which this host may find the driver of a state folder.
func Leader(stateDir string) (string, error) {
	text, _ := os.ReadFile(filepath.Join(stateDir, leaderFile)) // an older driver writes none
	addresses := strings.Fields(string(text))
	if _, _, elsewhere := otherHost(stateDir); !elsewhere {
		addresses = append(addresses, RecordedAddress(stateDir))
	}
	addresses = slices.DeleteFunc(addresses, func(address string) bool { return !IsAddress(address) })
	if len(addresses) == 0 {
		return "", errNoLeader
	}
	return strings.Join(addresses, ","), nil
}

// LeaderListen is the address that the driver of a state folder has bound.
func LeaderListen(stateDir string) (string, error) {
	_, listen, _ := otherHost(stateDir)
	if recorded := RecordedAddress(stateDir); OnOwnHost(listen) != recorded { // an older driver rewrites only the address
		listen = recorded
	}
	if !IsAddress(listen) {
		return "", errNoLeader
	}
	return listen, nil
}

// MeansTheSameHere is false for a loopback address that a state folder's last driver knew on another host.
func MeansTheSameHere(stateDir, address string) bool {
	if host, _, _ := net.SplitHostPort(address); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return true
	}
	_, _, elsewhere := otherHost(stateDir)
	return !elsewhere
}
