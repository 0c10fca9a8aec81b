// Package guest tests cgroups in a virtual machine, so that no test writes to those of the real one.
//
// The guest boots from memory into this machine's systemd, which runs this test binary again. It has no disk
// and no network, and is emulated in software, so it needs no privilege.
package guest

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

const (
	// guestMark is on the command line of the guest's kernel.
	guestMark = "muster.test-guest"
	systemd   = "/lib/systemd/systemd"
	// bootPatience is long because emulation is slow on a busy machine.
	bootPatience = 5 * time.Minute
)

func TestMain(m *testing.M) { harness.Main(m) }

func inGuest() bool {
	line, _ := os.ReadFile("/proc/cmdline")
	return slices.Contains(strings.Fields(string(line)), guestMark)
}

// guestFiles are the texts in the guest. systemd refuses to be process 1 of the first root, so init makes another.
var guestFiles = map[string]string{
	"init": `#!/root/usr/bin/busybox sh
PATH=/root/usr/bin
busybox mount --bind /root /root && cd /root && busybox mount --move . / && exec usr/bin/busybox chroot . /usr/bin/busybox sh /start
`,
	"root/start": `export PATH=/usr/bin
/usr/bin/busybox --install -s /usr/bin
mkdir /dev /proc /run /sys && mkdir -m 1777 /tmp && mount -t devtmpfs none /dev
exec ` + systemd + ` --unit=test.service --show-status=no --log-level=err --log-target=console --crash-action=reboot
`,
	"root/etc/passwd":     "root:x:0:0::/:/bin/sh\nmuster:x:900:900::/:/bin/sh\n",
	"root/etc/group":      "root:x:0:\nmuster:x:900:\n",
	"root/etc/os-release": "ID=test\n",
	"root/etc/machine-id": strings.Repeat("1", 32) + "\n",

	"root/etc/systemd/system/sysinit.target":                     "[Unit]\n",
	"root/etc/systemd/system/muster-executor.service.d/log.conf": "[Service]\nStandardOutput=append:/tmp/executor.log\n",
	"root/etc/systemd/system/test.service": `[Unit]
SuccessAction=reboot-immediate
FailureAction=reboot-immediate
[Service]
Environment=MUSTER_TEST_BINARY=/usr/bin/muster
# The pause lets the console print the last lines.
ExecStart=/bin/sh -c 'guest.test -test.v; sleep 0.2'
StandardOutput=tty
`,
}

// boot runs this package's tests in a guest, and fails if they do.
func boot(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		harness.Unable(t, "the guest is an amd64 machine, and runs this machine's programs")
	}
	qemu, kernel := harness.Need(t, "qemu-system-x86_64"), harness.Fixture(t, "vmlinuz")
	ctx, cancel := context.WithTimeout(t.Context(), bootPatience)
	defer cancel()
	console, err := exec.CommandContext(ctx, qemu, "-accel", "tcg", "-m", "768", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", kernel, "-initrd", buildImage(t), "-append", "console=ttyS0 quiet loglevel=2 panic=-1 mitigations=off no_timer_check "+guestMark).CombinedOutput()
	t.Logf("the guest's console:\n%s", console)
	if err != nil || !strings.Contains(string(console), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("the tests did not pass in the guest (QEMU's error: %v)", err)
	}
}

// buildImage returns the path of an initramfs.
func buildImage(t *testing.T) string {
	busybox := harness.Need(t, "busybox")
	if len(libraries(busybox)) > 0 {
		harness.Unable(t, "busybox is not the one of busybox-static")
	}
	self, err := os.Executable()
	must(t, err)
	copies := map[string]string{ // from a path in the guest to one here
		"/usr/bin/muster": harness.Binary(t), "/usr/bin/guest.test": self, systemd: harness.Need(t, systemd),
		"/etc/systemd/system/muster-executor.service": filepath.Join(harness.Root(), ".packaging", "muster-executor.service"),
	}
	for _, name := range []string{"busybox", "bash", "systemctl", "timeout"} {
		copies["/usr/bin/"+name] = harness.Need(t, name)
	}
	if helper, err := exec.LookPath(systemd + "-executor"); err == nil { // from systemd 255
		copies["/usr"+helper] = helper
	}
	tree := t.TempDir()
	put := func(path string, content []byte) {
		path = filepath.Join(tree, path)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o755)))
	}
	for path, text := range guestFiles {
		put(path, []byte(text))
	}
	for _, library := range libraries(slices.Collect(maps.Values(copies))...) {
		copies[library] = library
	}
	for path, source := range copies {
		content, err := os.ReadFile(source)
		must(t, err)
		put("root"+path, content)
	}
	must(t, os.Symlink("usr/bin", filepath.Join(tree, "root", "bin")))
	image := filepath.Join(t.TempDir(), "initramfs")
	pack := exec.Command("sh", "-c", `chmod -R a+rX . && find . | "$0" cpio -o -H newc -R 0:0 >"$1"`, busybox, image)
	pack.Dir = tree
	if output, err := pack.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return image
}

var libraryLine = regexp.MustCompile(`(/\S+) \(0x`)

// libraries lists the shared libraries that programs load.
func libraries(programs ...string) (paths []string) {
	listing, _ := exec.Command("ldd", programs...).Output() // it fails for a static program, but lists the others
	for _, match := range libraryLine.FindAllSubmatch(listing, -1) {
		paths = append(paths, string(match[1]))
	}
	return paths
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
