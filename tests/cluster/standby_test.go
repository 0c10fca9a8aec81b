package cluster

import (
	"net"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/tests/harness"
)

func awaitSaid(t *testing.T, p *harness.Process, text string) {
	t.Helper()
	harness.Eventually(t, "it says "+text, func() bool {
		ended, said := p.Ended(), strings.Contains(p.Stderr(), text)
		if ended && !said {
			t.Fatalf("it ended without saying %q:\n%s", text, p.Stderr())
		}
		return said
	})
}

// startStandby returns once the leader lists the standby.
func startStandby(t *testing.T, c *harness.Cluster, args ...string) (standby *harness.Process, address string) {
	t.Helper()
	standby = c.Start(append([]string{"driver", "--standby", "--state", c.StateDir}, args...)...)
	awaitSaid(t, standby, "standing by")
	return standby, regexp.MustCompile(`take over at (\S+)`).FindStringSubmatch(standby.Stderr())[1]
}

func roles(drivers []client.DriverStatus) (lines []string) {
	for _, d := range drivers {
		lines = append(lines, d.Role+" "+d.Addresses[0])
	}
	return lines
}

func TestMembersFollowFromLeaderToLeaderThoughTheyWereGivenOneAddress(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("dialled", "--cpus", "1")
	c.StartExecutor("behind", "--cpus", "1", "--listen", "127.0.0.1:0", "--advertise", harness.FreeAddress(t))
	// Long output needs a connection that the executors have not made yet.
	run := c.Start(over(6, "run", "-k", "echo {} >>ran; "+await("gate{}")+"; seq 20000; echo {}")...)
	idle := c.Client()

	leader, address := c.Driver, c.Address
	for round, end := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL} {
		awaitLines(c.Shell, "ran", 2*round+2)
		standby, next := startStandby(t, c, "--listen", harness.OwnLoopback()+":0")
		// Members hear of it just after the standby itself does.
		listed := decode[[]client.DriverStatus](t, c.Must("drivers", "--json", "--driver", next+","+address))
		if want := []string{"leader " + address, "standby " + next}; !slices.Equal(roles(listed), want) || int(listed[1].PID) != standby.Cmd.Process.Pid {
			t.Fatalf("got %+v, want %q", listed, want)
		}
		leader.Signal(end)
		// A command with a list outlasts the takeover.
		harness.Eventually(t, "the standby leads", func() bool {
			return strings.Contains(c.Run("drivers", "--driver", address+","+next).Stdout, "leader  "+listed[1].Host) && strings.Contains(standby.Stderr(), "listening")
		})
		leader.Wait()
		leader, address = standby, next
		for _, task := range numbers(2*round + 2) {
			c.Write("gate"+task, "")
		}
	}
	if got := run.Wait(); got.Exit != 0 || strings.Count(got.Stdout, "\n") != 6*20001 || !strings.HasSuffix(got.Stdout, "\n20000\n6\n") {
		t.Errorf("the run printed %d lines, and ended with %d: %s", strings.Count(got.Stdout, "\n"), got.Exit, got.Stderr)
	}
	expectLines(t, c.Read("ran"), numbers(6)...)
	if drivers, err := idle.Drivers(t.Context()); err != nil || !slices.Equal(roles(drivers), []string{"leader " + address}) {
		t.Errorf("a client that had made no call got %+v, %v", drivers, err)
	}
}

func TestAStandbyWithNoAddressTakesTheLeadersAndItsPoolsAsTheyAreThen(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	pools := func(name string) { c.Write("pools.xml", `<allocations><pool name="`+name+`"/></allocations>`) }
	pools("before")
	standby, address := startStandby(t, c, "--pool-file", "pools.xml")
	job := c.Submit("true", ":::", "x")
	pools("after")
	c.Driver.Kill()
	awaitSaid(t, standby, "listening on "+c.Address)
	if listed := c.Must("pools"); address != c.Address || c.Status(job).Tasks != 1 || !strings.Contains(listed, "after") {
		t.Errorf("the standby was to take over at %s, and has these pools:\n%s", address, listed)
	}
}

func TestOneOfSeveralStandbysTakesOverAndNoneFromAPausedLeader(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	c := s.StartCluster(t.TempDir(), "--standby") // with no leader it leads
	var standbys []*harness.Process
	list := c.Address
	for range 3 {
		standby, address := startStandby(t, c, "--listen", harness.OwnLoopback()+":0")
		standbys, list = append(standbys, standby), list+","+address
	}
	listed := func(count int) func() bool {
		return func() bool { return strings.Count(c.Run("drivers", "--driver", list).Stdout, "\n") == 1+count }
	}
	standbys[0].Signal(syscall.SIGTERM)
	if result := standbys[0].Wait(); result.Exit != 0 {
		t.Errorf("a standby that was stopped ended with %+v", result)
	}
	harness.Eventually(t, "it is off the list", listed(3))

	leading := func(p *harness.Process) bool { return strings.Contains(p.Stderr(), "listening") }
	c.Driver.Signal(syscall.SIGSTOP)
	expectRefusal(t, c.Run("driver", "--state", c.StateDir), "another driver is using", "on host", "--standby")
	// This gives up only after the time that a takeover may take.
	expectRefusal(t, c.Run("drivers", "--driver", strings.TrimPrefix(list, c.Address+",")), "cannot reach the driver")
	if slices.ContainsFunc(standbys, leading) {
		t.Fatal("a paused leader was replaced")
	}
	c.Driver.Kill()
	harness.Eventually(t, "one leads and the other stands by", listed(2))
	harness.Eventually(t, "one says that it leads", func() bool { return leading(standbys[1]) != leading(standbys[2]) })
}

func TestAStandbyThatCouldNotTakeOverSaysSoAtOnce(t *testing.T) {
	t.Parallel()
	c, other := harness.StartCluster(t), harness.StartCluster(t)
	c.Write("other", node.NewSecret().Text())
	_, port, _ := net.SplitHostPort(c.Address)
	samePort := harness.StartCluster(t, "--listen", harness.OwnLoopback()+":"+port).Address
	for name, test := range map[string]struct{ flags, words string }{
		"another secret":        {"--secret-file other", "leader's secret other"},
		"no secret":             {"--secret-file absent", "leader's secret absent"},
		"a taken port":          {"--listen " + other.Address, other.Address + " --listen"},
		"a stranger's port":     {"--listen " + samePort, samePort + " --listen"},
		"a malformed address":   {"--listen 7077", "7077 HOST:PORT"},
		"no host to advertise":  {"--advertise :7077", ":7077 HOST"},
		"a missing certificate": {"--http-cert absent --http-key absent", "--http-cert absent"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shell := *c.Shell
			shell.T = t
			expectRefusal(t, shell.Run(append([]string{"driver", "--standby", "--state", c.StateDir}, strings.Fields(test.flags)...)...), strings.Fields(test.words)...)
		})
	}
}

func TestAListOfDriversMayHoldStrangers(t *testing.T) {
	t.Parallel()
	c, other := harness.StartCluster(t), harness.StartCluster(t)
	absent := harness.FreeAddress(t)
	c.Env = append(c.Env, "MUSTER_DRIVER="+absent+", "+other.Address+","+c.Address)
	c.StartExecutor("alpha")
	if got := c.Must("run", "echo", ":::", "x"); got != "x\n" {
		t.Errorf("got %q", got)
	}
	expectRefusal(t, c.Run("executor", "--driver", absent+","+other.Address), "wrong secret")
	expectRefusal(t, c.Run("status", "--driver", c.Address+",,"), "empty address")
}
