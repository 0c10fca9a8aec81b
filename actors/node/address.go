package node

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/muster/muster/actors/internal/rpc"
)

// hostPort is a parsed address. An empty host is the wildcard, and port 0 is any free port.
type hostPort struct {
	host string
	port int
}

func parseAddress(what, address string) (hostPort, error) {
	host, digits, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if splitErr != nil || portErr != nil || strings.ContainsAny(host, "/ ") {
		return hostPort{}, fmt.Errorf("%s address %q is not HOST:PORT; write it like 10.0.0.5:7077 or [::1]:7077", what, address)
	}
	return hostPort{host, int(port)}, nil
}

func parseDialable(what, address string) (hostPort, error) {
	parsed, err := parseAddress(what, address)
	if err == nil && parsed.port == 0 {
		err = fmt.Errorf("%s address %q has port 0; give the port that it listens on", what, address)
	}
	return parsed, err
}

func (a hostPort) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

// libraryHost is the host as Proto.Actor needs it, which joins it to the port with a bare colon.
func (a hostPort) libraryHost() string {
	return strings.TrimSuffix(net.JoinHostPort(a.host, ""), ":")
}

func (a hostPort) wildcard() bool {
	ip, err := netip.ParseAddr(a.host)
	return a.host == "" || err == nil && ip.IsUnspecified()
}

func (a hostPort) loopback() bool {
	ip, err := netip.ParseAddr(a.host)
	return a.host == "localhost" || err == nil && ip.IsLoopback()
}

// binding is where a node listens and what it calls itself. With no advertised host it goes by the
// bound address, and with no advertised port by the bound port.
type binding struct{ listen, advertise hostPort }

// executorBinding fills in what an executor's configuration leaves open.
func executorBinding(config Config, driver string) (b binding, err error) {
	if isReverseAddress(config.Advertise) {
		config.Listen = "127.0.0.1:0" // nobody will dial it, but Proto.Actor must listen somewhere
	}
	if b.listen, err = parseAddress("listen", cmp.Or(config.Listen, ":0")); err != nil {
		return b, err
	}
	if config.Advertise != "" {
		if b.advertise, err = parseAdvertised(config.Advertise); err != nil {
			return b, err
		}
		if config.Listen == "" {
			// The advertised host may be a router's, which cannot be bound.
			b.listen.port = b.advertise.port
			if b.advertise.loopback() {
				b.listen.host = b.advertise.host
			}
		}
		return b, nil
	}
	switch {
	case config.Listen == "":
		b.listen.host, err = routeTo(driver)
	case b.listen.wildcard():
		b.advertise.host, err = routeTo(driver)
	}
	return b, err
}

// parseAdvertised also takes a host alone.
func parseAdvertised(address string) (hostPort, error) {
	bare := strings.Trim(address, "[]")
	if _, err := netip.ParseAddr(bare); err == nil || !strings.Contains(address, ":") {
		address = net.JoinHostPort(bare, "0")
	}
	parsed, err := parseAddress("advertised", address)
	if err == nil && parsed.wildcard() {
		err = fmt.Errorf("advertised address %q names no host; give one that the driver can dial", address)
	}
	return parsed, err
}

// routeTo returns the local IP that packets to the driver leave from. It sends nothing.
func routeTo(driver string) (string, error) {
	conn, err := net.Dial("udp", driver)
	if err != nil {
		return "", rpc.Errorf(rpc.ErrUnreachable, "cannot reach the driver at %s: %v; check that --driver is right", driver, rootCause(err))
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap().String(), nil
}

// tryListen binds an address for a moment, and returns the port that it got.
func tryListen(address hostPort) (int, error) {
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return 0, fmt.Errorf("cannot listen on %s: %w; choose another with --listen", address, rootCause(err))
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
