//go:build linux

package fleet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// privateAddress is where every desktop listens.
const privateAddress = "192.168.1.2:7100"

// cable joins two machines on a network such as 10.0.1. The first gets the address .1 on the named
// device, and the second .2 on eth0, with the first as its gateway.
func cable(first, second *machine, device, network string) {
	first.T.Helper()
	// Only outside the machines do their first processes have ids.
	plug := first.Program("ip", "link", "add", device, "netns", first.init, "type", "veth", "peer", "name", "eth0", "netns", second.init)
	if plugged := first.Spawn(plug).Wait(); plugged.Exit != 0 {
		first.T.Fatalf("laying a cable: %+v", plugged)
	}
	first.must(fmt.Sprintf("ip addr add %s.1/24 dev %s && ip link set %[2]s up", network, device))
	second.must(fmt.Sprintf("ip addr add %[1]s.2/24 dev eth0 && ip link set eth0 up && ip route add default via %[1]s.1", network))
}

// desktopBehindNAT returns a machine whose router, 10.0.N.2, gives this verdict on connections from outside.
func desktopBehindNAT(t *testing.T, head *machine, n int, verdict string) *machine {
	harness.Need(t, "nft")
	desktop, router := newMachine(t), newMachine(t)
	cable(head, router, fmt.Sprint("wan", n), fmt.Sprint("10.0.", n))
	cable(router, desktop, "lan", "192.168.1")
	router.must(`echo 1 >/proc/sys/net/ipv4/ip_forward && nft 'add table ip nat
add chain ip nat out { type nat hook postrouting priority 100; }; add rule ip nat out oifname eth0 masquerade
add chain ip nat through { type filter hook forward priority 0; }; add rule ip nat through iifname eth0 tcp flags == syn ` + verdict + `'`)
	return desktop
}

func (m *machine) joinFromPrivateAddress(head *machine, host, driver string) *harness.Process {
	m.Write("secret", head.secret())
	return m.start(fmt.Sprintf("exec muster executor --host %s --cpus 1 --driver %s --secret-file secret --listen %s", host, driver, privateAddress))
}

func TestExecutorsWithOnePrivateAddressJoinFromBehindTheirNATs(t *testing.T) {
	for name, verdict := range map[string]string{"dropped": "drop", "refused": "reject with tcp reset"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			head := newMachine(t)
			first := desktopBehindNAT(t, head, 1, verdict)
			second := desktopBehindNAT(t, head, 2, verdict)
			head.must("ip route add 192.168.1.0/24 via 10.0.1.2")
			driver := head.startDriver(everywhere)
			first.joinFromPrivateAddress(head, "first", "10.0.1.1:7077")
			leaving := second.joinFromPrivateAddress(head, "second", "10.0.2.1:7077")
			members := head.awaitExecutors(2)
			if members[0].Address == members[1].Address {
				t.Errorf("both go by %s", members[0].Address)
			}
			if open := first.must("ss -Hltn not src 127.0.0.1"); open != "" {
				t.Errorf("an executor that nobody dials keeps a port open: %s", open)
			}

			// The tasks outlast the driver. The next one must not take a refusal for their executors' end.
			task := fmt.Sprintf("echo {} >>%s; touch %s; until [ -e %s ]; do sleep 0.02; done; seq 100000 | tail -c 200000; echo $MUSTER_HOST", head.Path("ran"), head.Path("on-{}"), head.Path("gate"))
			job := head.must("muster submit --require {} '" + task + "' ::: first second")
			head.awaitFiles("on-*", 2)
			head.signal("KILL", driverLine)
			driver.Wait()
			driver = head.startDriver(everywhere)
			head.awaitExecutors(2)
			head.Write("gate", "")
			head.must("muster wait " + job)
			if logs := head.must("muster logs " + job); len(logs) < 400000 || !strings.Contains(logs, "\nfirst\n") || !strings.HasSuffix(logs, "\nsecond") {
				t.Errorf("the job printed %d bytes, ending in %q", len(logs), logs[max(0, len(logs)-20):])
			}
			if ran := strings.Fields(head.Read("ran")); len(ran) != 2 || strings.Contains(driver.Stderr(), "did not return") {
				t.Errorf("these tasks ran: %v; the driver said:\n%s", ran, driver.Stderr())
			}

			head.must("muster drain second")
			if result := leaving.Wait(); result.Exit != 0 {
				t.Errorf("the drained executor ended with %+v", result)
			}
			first.signal("KILL", "^muster executor")
			harness.Eventually(t, "neither is active", func() bool { return len(head.executors()) == 0 })
		})
	}
}

func TestAnExecutorBehindANATIsNotTakenForTheDriversNeighbour(t *testing.T) {
	t.Parallel()
	head, neighbour := newMachine(t), newMachine(t)
	cable(head, neighbour, "lan", "192.168.1")
	desktop := desktopBehindNAT(t, head, 1, "drop")
	head.startDriver(everywhere)
	neighbour.joinFromPrivateAddress(head, "neighbour", "192.168.1.1:7077")
	head.awaitExecutors(1)
	desktop.joinFromPrivateAddress(head, "desktop", "10.0.1.1:7077")
	members := head.awaitExecutors(2)
	if slices.ContainsFunc(members, func(e client.ExecutorStatus) bool { return (e.Address == privateAddress) != (e.Host == "neighbour") }) {
		t.Errorf("only the neighbour should be dialled: %+v", members)
	}
	if got := head.must("muster run -k --driver 127.0.0.1 --require {} 'echo $MUSTER_HOST; : {}' ::: neighbour desktop"); got != "neighbour\ndesktop" {
		t.Errorf("the tasks ran on %q", got)
	}
}
