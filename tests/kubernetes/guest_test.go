//go:build linux

package kubernetes_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

const (
	// hostFromGuest is where QEMU shows the guest the host's loopback. Nothing can dial back, so the guest is behind a NAT.
	hostFromGuest = "10.0.2.2"
	isolatedMark  = "MUSTER_TEST_ISOLATED"
)

// isolate runs the test again in network and process namespaces of its own, and reports whether this is that run.
// The guest can then reach nothing but the test's servers, and those may take well-known ports.
func isolate(t *testing.T) (inside bool) {
	if os.Getenv(isolatedMark) != "" {
		must(t, exec.Command("ip", "link", "set", "lo", "up").Run())
		return true
	}
	if os.Getuid() != 0 || runtime.GOARCH != "amd64" {
		harness.Unable(t, "the guest needs root for its namespaces, and runs this machine's programs as amd64")
	}
	for _, program := range []string{"ip", "nft", "busybox", "qemu-system-x86_64", "unshare"} {
		harness.Need(t, program)
	}
	harness.Fixture(t, "node")
	tool(t, "kubelet")
	self, err := os.Executable()
	must(t, err)
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	again := exec.CommandContext(t.Context(), "unshare", "--net", "--pid", "--mount-proc", "--kill-child", self, "-test.v", "-test.run=^"+t.Name()+"$/"+subtests, "-kubelet")
	again.Env = append(os.Environ(), isolatedMark+"=1", "MUSTER_TEST_BINARY="+harness.Binary(t))
	again.Stdout, again.Stderr, again.SysProcAttr = t.Output(), t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, again.Run())
	return false
}

// bootNode starts a virtual machine that joins a control plane as the node "localhost". Under that name, the API server
// finds the kubelet's port, which QEMU forwards.
func bootNode(t *testing.T, p *plane, r *registry) {
	t.Helper()
	s := harness.NewShell(t)
	fromGuest := strings.NewReplacer("127.0.0.1", hostFromGuest)
	s.Write("tree/root/etc/kubeconfig", p.kubeconfig(fromGuest.Replace(p.server), "default", object{"token": p.token}))
	s.Write("tree/root/etc/test.env", "registry="+fromGuest.Replace(r.address)+"\n")
	pack := s.Program(filepath.Join(harness.Root(), "tests/kubernetes/testdata/pack-node"), harness.Fixture(t, "node"), filepath.Dir(tool(t, "kubelet")))
	if result := s.Spawn(pack).Wait(); result.Exit != 0 {
		t.Fatalf("packing the guest: %+v", result)
	}
	kernels, _ := filepath.Glob(filepath.Join(harness.Fixture(t, "node"), "boot", "vmlinuz-*")) // QEMU complains if there is none
	qemu := s.Spawn(s.Program("qemu-system-x86_64", "-accel", "tcg", "-m", "3G", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-netdev", "user,id=net,ipv6=off,hostfwd=tcp:127.0.0.1:10250-:10250", "-device", "virtio-net-pci,netdev=net,romfile=",
		"-kernel", strings.Join(kernels, ""), "-initrd", "initramfs", "-append", "console=ttyS0 quiet loglevel=2 panic=-1 mitigations=off no_timer_check"))
	t.Cleanup(func() {
		if console := qemu.Stdout(); t.Failed() {
			t.Logf("the guest's console:\n%s", console[max(0, len(console)-12000):])
		}
	})
}
