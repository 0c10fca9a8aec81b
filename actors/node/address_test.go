package node

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
)

func TestExecutorBindingFillsTheGaps(t *testing.T) {
	for _, c := range []struct {
		listen, advertise string
		want              binding
	}{
		{"", "", binding{listen: hostPort{"127.0.0.1", 0}}},
		{"10.0.0.2:9000", "", binding{listen: hostPort{"10.0.0.2", 9000}}},
		{":9000", "", binding{hostPort{"", 9000}, hostPort{"127.0.0.1", 0}}},
		{"[::]:0", "", binding{hostPort{"::", 0}, hostPort{"127.0.0.1", 0}}},
		{"", "gateway:9000", binding{hostPort{"", 9000}, hostPort{"gateway", 9000}}},
		{"", "127.0.0.1:9000", binding{hostPort{"127.0.0.1", 9000}, hostPort{"127.0.0.1", 9000}}},
		{"", "node7", binding{hostPort{"", 0}, hostPort{"node7", 0}}},
		{"", "fd00::7", binding{hostPort{"", 0}, hostPort{"fd00::7", 0}}},
		{"", "[fd00::7]", binding{hostPort{"", 0}, hostPort{"fd00::7", 0}}},
		{"10.0.0.2:1", "gateway:2", binding{hostPort{"10.0.0.2", 1}, hostPort{"gateway", 2}}},
	} {
		got, err := executorBinding(Config{Listen: c.listen, Advertise: c.advertise}, "127.0.0.1:7077")
		if err != nil || got != c.want {
			t.Errorf("listen %q, advertise %q: got %+v, %v, want %+v", c.listen, c.advertise, got, err, c.want)
		}
	}
}

func TestBadConfigurationNamesItsCause(t *testing.T) {
	const driver = "127.0.0.1:7077"
	for want, config := range map[string]Config{
		`driver address "" is not HOST:PORT`:           {},
		`driver address "head" is not HOST:PORT`:       {Driver: "head"},
		`driver address "::1:7077" is not HOST:PORT`:   {Driver: "::1:7077"},
		`driver address "http://head:7077" is not`:     {Driver: "http://head:7077"},
		`driver address "head:70777" is not HOST:PORT`: {Driver: "head:70777"},
		`driver address "head:0" has port 0`:           {Driver: "head:0"},
		`listen address "9000" is not HOST:PORT`:       {Driver: driver, Listen: "9000", Secret: testSecret},
		`"0.0.0.0:9000" names no host`:                 {Driver: driver, Advertise: "0.0.0.0:9000", Secret: testSecret},
		`no secret`:                                    {Driver: driver},
	} {
		if _, err := StartExecutor(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTakenPortIsAnError(t *testing.T) {
	taken := serve(t, func(net.Conn) {})
	for _, start := range []func(Config) (*Node, error){StartDriver, StartExecutor} {
		_, err := start(Config{Listen: taken, Driver: taken, Secret: testSecret})
		if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), taken) {
			t.Errorf("got %v, want EADDRINUSE with the address", err)
		}
	}
}

func TestAddressesMayBeSpelledByName(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	byName := strings.Replace(driver.Address(), "127.0.0.1", "localhost", 1)
	executor := startNode(t, StartExecutor, Config{Driver: byName, Listen: "127.0.0.1:0", Advertise: "localhost"})
	p := newPair(t, driver, executor)
	p.exchange(t, 1)

	byIP := strings.Replace(executor.Address(), "localhost", "127.0.0.1", 1)
	driver.System().Root.Send(driver.ExecutorAt(byIP), beat(2))
	expectBeat(t, p.atExecutor, 2)
}

func TestIPv6(t *testing.T) {
	if _, err := tryListen(hostPort{host: "::1"}); err != nil {
		t.Skip("no IPv6 loopback:", err)
	}
	driver := startNode(t, StartDriver, Config{Listen: "[::1]:0"})
	p := newPair(t, driver, startNode(t, StartExecutor, Config{Driver: driver.Address()}))
	p.exchange(t, 1)
	check(t, driver.Reach(t.Context(), p.executor.Address()))

	driver.Admit(Member{"e", p.executor.Address()}, nil)
	expect[TopologyChanged](t, p.atDriver)
	driver.Evict("e")
	expect[TopologyChanged](t, p.atDriver)
	if open := driver.links.count(); open != 0 {
		t.Errorf("%d connections are open after the eviction", open)
	}
}

func TestBothDirectionsMayGoThroughTunnels(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	listen := vacated(t)
	up, down := startTunnel(t, driver.Address()), startTunnel(t, listen)
	p := newPair(t, driver, startNode(t, StartExecutor, Config{Driver: up.address, Listen: listen, Advertise: down.address}))
	p.exchange(t, 1)

	// A reply to the sender takes the tunnel too, whatever the driver calls itself.
	driver.System().Root.RequestWithCustomSender(driver.ExecutorAt(down.address), beat(2), p.atDriver.pid)
	sender := p.atExecutor.next(t).Sender
	p.executor.System().Root.Send(sender, beat(3))
	expectBeat(t, p.atDriver, 3)
	if !sender.Equal(p.executor.Driver()) || up.dials() != 1 || down.dials() != 1 {
		t.Errorf("sender %v, with %d and %d dials; want the driver, with one each", sender, up.dials(), down.dials())
	}
}

// Tunnels on two machines can use the same port number.
func TestExecutorMayAdvertiseTheAddressThatItDials(t *testing.T) {
	driver := startNode(t, StartDriver, Config{})
	p := newPair(t, driver, startNode(t, StartExecutor, Config{Driver: driver.Address(), Listen: "127.0.0.1:0", Advertise: driver.Address()}))
	p.up(beat(1))
	expectBeat(t, p.atDriver, 1)
}
