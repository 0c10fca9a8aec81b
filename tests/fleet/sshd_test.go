//go:build linux

package fleet_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// lab is a laptop with a cable to each of some hosts, called n1, n2 and so on. Host N is 10.0.N.2,
// and sees the laptop as 10.0.N.1. Their servers allow no forwarding, and their logins are chatty.
type lab struct {
	*machine
	hosts []*machine
}

func newLab(t *testing.T, hosts int) *lab {
	t.Helper()
	t.Parallel()
	sshd, ssh := harness.Need(t, "sshd"), harness.Need(t, "ssh")
	l := &lab{machine: newMachine(t)}
	l.must("ssh-keygen -q -t ed25519 -N '' -f host && ssh-keygen -q -t ed25519 -N '' -f id")
	l.Write("known_hosts", "* "+l.Read("host.pub"))
	l.Write("login", "#!/bin/sh\nprintf 'Welcome!\\nno line end'\necho 'a notice' >&2\nexec sh -c \"$SSH_ORIGINAL_COMMAND\"\n")
	config := "Host dead\nHostName 127.0.0.1\nHost stranger\nHostName 10.0.1.2\nUser nobody-at-all\n"
	for n := 1; n <= hosts; n++ {
		h := newMachine(t)
		l.hosts = append(l.hosts, h)
		l.must(fmt.Sprintf("ip link add n%[1]d type veth peer name eth0 && ip addr add 10.0.%[1]d.1/24 dev n%[1]d && ip link set n%[1]d up", n))
		// Only outside the laptop does the host's first process have an id.
		if moved := l.Spawn(l.Program("nsenter", "--target", l.init, "--net", "ip", "link", "set", "eth0", "netns", h.init)).Wait(); moved.Exit != 0 {
			t.Fatalf("moving a cable: %+v", moved)
		}
		h.must(fmt.Sprintf("ip addr add 10.0.%d.2/24 dev eth0 && ip link set eth0 up && mkdir -m 755 /run/sshd", n))
		h.Write("sshd_config", strings.Join([]string{
			"HostKey " + l.Path("host"), "AuthorizedKeysFile " + l.Path("id.pub"), "ForceCommand " + l.Path("login"),
			fmt.Sprintf("SetEnv HOME=%[1]s TMPDIR=%[1]s PATH=%[1]s/bin:/usr/bin:/bin \"GORACE=%s\"", h.Dir, os.Getenv("GORACE")),
			"PidFile none", "UsePAM no", "PasswordAuthentication no", "KbdInteractiveAuthentication no", "StrictModes no", "DisableForwarding yes", "",
		}, "\n"))
		awaitSaid(t, h.start("exec "+sshd+" -D -e -f "+h.Path("sshd_config")), "Server listening")
		config += fmt.Sprintf("Host n%[1]d\nHostName 10.0.%[1]d.2\n", n)
	}
	l.Write("ssh_config", config+fmt.Sprintf("Host *\nKexAlgorithms curve25519-sha256\nIdentitiesOnly yes\nIdentityFile %s\nUserKnownHostsFile %s\n", l.Path("id"), l.Path("known_hosts")))
	// ssh finds the user's configuration by the account's home, not by HOME.
	l.Write("bin/ssh", fmt.Sprintf("#!/bin/sh\nexec %s -F %s \"$@\"\n", ssh, l.Path("ssh_config")))
	l.Env[0] = "PATH=" + l.Path("bin") + ":" + strings.TrimPrefix(l.Env[0], "PATH=")
	return l
}

// firewall makes a host drop the packets that match a rule, without a word, until it is lifted.
func firewall(h *machine, rule string) (lift func()) {
	h.T.Helper()
	harness.Need(h.T, "nft")
	h.must("nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; }; add rule ip wall in iifname eth0 " + rule + " drop'")
	return func() { h.must("nft delete table ip wall") }
}

// cut silences a host in both directions, until it is mended.
func cut(h *machine) (mend func()) {
	mend = firewall(h, "")
	h.must("nft 'add chain ip wall out { type filter hook output priority 0; }; add rule ip wall out oifname eth0 drop'")
	return mend
}
