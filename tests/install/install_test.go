//go:build install && linux

// Package install_test checks the two ways to install muster. .ci/package builds the package and runs it.
package install_test

import (
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

const module = "github.com/muster/muster"

// mainJob compresses some files on this machine, and then unpacks them through a driver.
const mainJob = `
seq 20 | muster run 'echo {} >{}.log'
find . -name '*.log' | muster run gzip
muster run -k zcat ::: {1..20}.log.gz | cmp - <(seq 20)
until muster executors --json 2>/dev/null | grep -q active; do sleep 0.1; done
muster logs "$(job=$(muster submit zcat ::: {1..20}.log.gz) && muster wait "$job" && echo "$job")" | cmp - <(seq 20)
`

// isolated runs a script in a folder outside the checkout, with its own network, mounts and processes.
func isolated(t *testing.T, script string, env ...string) string {
	t.Helper()
	if os.Getuid() != 0 {
		harness.Unable(t, "namespaces need root")
	}
	s := &harness.Shell{T: t, Dir: t.TempDir(), Env: append(env, "HOME="+t.TempDir(), "PATH=/usr/sbin:/usr/bin:/sbin:/bin")}
	result := s.Spawn(s.Program(harness.Need(t, "unshare"), "--net", "--pid", "--fork", "--kill-child", "--mount-proc",
		"bash", "-euxo", "pipefail", "-c", "ip link set lo up\n"+script)).Wait()
	if result.Exit != 0 {
		t.Fatalf("exit %d after\n%s", result.Exit, result.Stdout)
	}
	return result.Stdout
}

func TestThePackageInstallsAndItsServicesRunTheMainJob(t *testing.T) {
	t.Parallel()
	deb := os.Getenv("MUSTER_TEST_PACKAGE")
	if deb == "" {
		harness.Unable(t, "MUSTER_TEST_PACKAGE names no package; run .ci/package")
	}
	harness.Need(t, "systemd-analyze")
	harness.Need(t, "man")
	// The system's folders are overlaid, so that the installation leaves no trace.
	isolated(t, `
mount -t tmpfs tmpfs /run
for dir in usr etc var; do
	mkdir -p /run/$dir/{upper,work}
	mount -t overlay overlay -o lowerdir=/$dir,upperdir=/run/$dir/upper,workdir=/run/$dir/work /$dir
done
mount -t tmpfs tmpfs /mnt && cp "$DEB" /mnt/muster.deb && cd /mnt
rm -f /etc/dpkg/dpkg.cfg.d/* # small images leave out man pages
dpkg --no-triggers --install muster.deb

version=$(dpkg-query --show --showformat '${Version}' muster | tr '~' -)
[[ $(muster version) = "muster v$version "* ]]
[[ $(muster __complete launch s 2>&1) = *slurm* ]]
(source /usr/share/bash-completion/completions/muster && complete -p muster)
test -s /usr/share/zsh/vendor-completions/_muster -a -s /usr/share/fish/vendor_completions.d/muster.fish
for page in muster muster-run muster-launch-slurm; do
	[[ $(man --warnings $page 2>warnings) = *--log-level* && ! -s warnings ]]
done

for unit in /usr/lib/systemd/system/muster-{driver,executor}.service; do
	[[ -z $(systemd-analyze verify $unit 2>&1 | grep muster) ]]
	(set -a; source /etc/default/muster; eval "setpriv --reuid muster --regid muster --clear-groups $(sed -n 's/^ExecStart=//p' $unit)") &
done
export MUSTER_SECRET_FILE=/var/lib/muster/secret
`+mainJob+`
dpkg --no-triggers --remove muster
test ! -e /usr/bin/muster -a -s /var/lib/muster/secret
`, "DEB="+deb)
}

func TestGoInstallGivesABinaryThatKnowsItsVersion(t *testing.T) {
	t.Parallel()
	harness.Need(t, "git")
	// The version is new for each commit, since Go keeps what it has fetched.
	s := &harness.Shell{T: t, Dir: t.TempDir(), Env: append(os.Environ(), "ROOT="+harness.Root(), "MODULE="+module, "MUSTER_CONFIG=off")}
	install := s.Program("bash", "-euc", `
git init --quiet --bare origin && git -C origin fetch --quiet --update-shallow "$ROOT" HEAD
version=v0.0.1-g$(git -C origin rev-parse --short=12 FETCH_HEAD)
git -C origin tag "$version" FETCH_HEAD
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$PWD/origin.insteadOf" GIT_CONFIG_VALUE_0="https://$MODULE"
GOPRIVATE=$MODULE GOBIN=$PWD go install "$MODULE/cmd/muster@$version"
printf %s "$version"`)
	var complaints strings.Builder
	install.Stderr = &complaints
	version, err := install.Output()
	if err != nil {
		t.Fatalf("go install: %v\n%s", err, &complaints)
	}
	said := isolated(t, "PATH=$BIN:$PATH\nmuster version\nmuster driver &\nmuster executor &"+mainJob, "BIN="+s.Dir)
	if !strings.HasPrefix(said, "muster "+string(version)+" ") {
		t.Errorf("want version %s, got %s", version, said)
	}
}
