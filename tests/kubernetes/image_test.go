//go:build linux

package kubernetes_test

import (
	"debug/elf"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

var withKubelet = flag.Bool("kubelet", false, "build the image, and run it on a real node in a virtual machine; this takes minutes")

// registry is an image registry on loopback. It starts with the image "base", which has only busybox.
type registry struct {
	*harness.Shell
	address string
}

func startRegistry(t *testing.T) *registry {
	t.Helper()
	r := &registry{Shell: harness.NewShell(t), address: "127.0.0.1:" + freePort(t, "127.0.0.1")}
	daemon(r.Shell, "crane", "registry", "serve", "--address", r.address)
	harness.Eventually(t, "the registry answers", func() bool {
		response, err := http.Get("http://" + r.address + "/v2/")
		return err == nil && response.Body.Close() == nil
	})
	harness.Need(t, "busybox")
	if result := r.Script(`set -e; mkdir -p root/bin; mkdir -m 1777 root/tmp; cp "$(command -v busybox)" root/bin
		for name in $(busybox --list | grep -vx busybox); do ln -s busybox "root/bin/$name"; done; tar -C root -cf base.tar bin tmp`); result.Exit != 0 {
		t.Fatalf("%+v", result)
	}
	base := r.address + "/base"
	run(r.Shell, "crane", "append", "--oci-empty-base", "--new_layer", "base.tar", "--new_tag", base+":bare")
	for _, arch := range []string{"amd64", "arm64"} { // only the first is ever run, also as the node's pause image
		run(r.Shell, "crane", "mutate", base+":bare", "--set-platform", "linux/"+arch, "--env", "PATH=/usr/local/bin:/bin", "--cmd", "sleep,1000000", "--tag", base+":"+arch)
	}
	run(r.Shell, "crane", "index", "append", "--manifest", base+":amd64,"+base+":arm64", "--tag", base+":latest")
	return r
}

// build runs the script with this process's environment, for Go's caches, but without the user's logins to registries.
func (r *registry) build(base, image string, architectures ...string) (output string, err error) {
	command := exec.Command(filepath.Join(harness.Root(), ".packaging", "image"), append([]string{r.address + "/" + base, r.address + "/" + image}, architectures...)...)
	r.Write("docker/config.json", "{}")
	command.Env = append(os.Environ(), "DOCKER_CONFIG="+r.Path("docker"), "VERSION=v1.2.3", "PATH="+os.Getenv("PATH")+":"+filepath.Dir(tool(r.T, "crane")))
	printed, err := command.CombinedOutput()
	return string(printed), err
}

func TestImage(t *testing.T) {
	if !*withKubelet {
		t.Skip("it compiles muster for a second platform; give -kubelet")
	}
	t.Parallel()
	r := startRegistry(t)
	if output, err := r.build("base:amd64", "muster:1"); err == nil || !strings.Contains(output, "not an image for arm64") {
		t.Errorf("from a base for one platform: %v: %s", err, output)
	}
	if output, err := r.build("base", "muster:1"); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	image := r.address + "/muster:1"
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		var config struct {
			Architecture string
			Config       struct{ Entrypoint, Cmd, Env []string }
		}
		must(t, json.Unmarshal([]byte(run(r.Shell, "crane", "config", "--platform", "linux/"+arch, image)), &config))
		if c := config.Config; config.Architecture != arch || !slices.Equal(c.Entrypoint, []string{"/usr/local/bin/muster"}) || len(c.Cmd) > 0 || len(c.Env) != 1 {
			t.Errorf("the image for %s has %+v", arch, config)
		}
		run(r.Shell, "crane", "export", "--platform", "linux/"+arch, image, arch+".tar")
		if result := r.Script("mkdir " + arch + " && tar -C " + arch + " -xf " + arch + ".tar bin/busybox usr/local/bin/muster"); result.Exit != 0 {
			t.Fatalf("%+v", result)
		}
		binary, err := elf.Open(r.Path(arch + "/usr/local/bin/muster"))
		must(t, err)
		if binary.Machine != machine || binary.Section(".interp") != nil {
			t.Errorf("the binary for %s is for %v, or is not static", arch, binary.Machine)
		}
		must(t, binary.Close())
	}
	if result := r.Script(runtime.GOARCH + "/usr/local/bin/muster version"); !strings.Contains(result.Stdout, "v1.2.3") {
		t.Errorf("muster version: %+v", result)
	}
}
