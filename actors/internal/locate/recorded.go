package locate

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// addressFile has the driver's address as its own host dials it.
	addressFile = "address"
	// hostFile has the name of the driver's host and the address that it listens on. Other hosts need them
	// if they share the state folder, as the login nodes of a cluster do.
	hostFile = "host"
	// leaderFile has each address at which a standby may find the driver, one on a line.
	leaderFile = "leader"

	lookupTimeout = 3 * time.Second
)

// AddressFiles is what a driver that listens on an address writes to its state folder, by file name.
func AddressFiles(listen, advertised string) map[string]string {
	host, _ := os.Hostname() // with no name, other hosts cannot find it
	all := slices.Compact(append([]string{advertised}, FromOtherHosts(listen)...))
	return map[string]string{addressFile: OnOwnHost(listen) + "\n", hostFile: host + " " + listen + "\n", leaderFile: strings.Join(all, "\n") + "\n"}
}

// OnOwnHost turns a wildcard into loopback.
func OnOwnHost(listen string) string {
	if host, port, _ := net.SplitHostPort(listen); IsWildcard(host) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return listen
}

// IsWildcard reports whether a listener's host stands for all interfaces.
func IsWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// RecordedAddress is where the last driver of a state folder was dialled on its own host, or empty.
func RecordedAddress(stateDir string) string {
	text, _ := os.ReadFile(filepath.Join(stateDir, addressFile)) // absent until a driver has run
	return strings.TrimSpace(string(text))
}

// otherHost returns the host of a state folder's last driver and where it listened, unless that is this host.
func otherHost(stateDir string) (host, listen string, found bool) {
	text, _ := os.ReadFile(filepath.Join(stateDir, hostFile))
	host, listen, _ = strings.Cut(strings.TrimSpace(string(text)), " ")
	own, _ := os.Hostname()
	// An older driver rewrites only the address.
	return host, listen, listen != "" && host != own && OnOwnHost(listen) == RecordedAddress(stateDir)
}

// addressFromHere is where this host dials the last driver of a state folder, or empty. A name that leads to no
// other host may be one that this machine had earlier, so loopback is tried then.
func addressFromHere(stateDir string) string {
	if host, listen, found := otherHost(stateDir); found {
		if bound, port, _ := net.SplitHostPort(listen); IsWildcard(bound) && resolves(host) {
			return net.JoinHostPort(host, port)
		}
	}
	return RecordedAddress(stateDir)
}

func resolves(host string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupIPAddr(ctx, host)
	return slices.ContainsFunc(addresses, func(a net.IPAddr) bool { return !a.IP.IsLoopback() })
}

// Explain adds to the error of dialling a loopback address that this user's driver was started on another host.
func Explain(address string, err error) error {
	dir := DefaultStateDir()
	host, listen, found := otherHost(dir)
	dialled, _, _ := net.SplitHostPort(address)
	if !found || address != RecordedAddress(dir) || !net.ParseIP(dialled).IsLoopback() {
		return err
	}
	advice := "it listens only on loopback, so work on that host, or start it again with --listen :" + DefaultPort
	if bound, port, _ := net.SplitHostPort(listen); IsWildcard(bound) {
		advice = "that name does not resolve here, so give --driver ADDRESS:" + port
	}
	return &elsewhereError{err, fmt.Sprintf("no driver of yours answers at %s: the driver of %s was started on host %q; %s", address, dir, host, advice)}
}

// elsewhereError replaces its cause's message, whose advice would be to start a driver.
type elsewhereError struct {
	cause error
	text  string
}

func (e *elsewhereError) Error() string { return e.text }
func (e *elsewhereError) Unwrap() error { return e.cause }
