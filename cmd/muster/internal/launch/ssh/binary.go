package ssh

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/muster/muster/cmd/muster/internal/shell"
)

// AgentCommand is the hidden command of `muster launch` that calls RunAgent.
const AgentCommand = "agent"

// survey begins the line in which a host describes itself.
const survey = "muster-host"

// bootstrap runs on the host, given the binary's digest and size. It describes the host, reads what
// to do, and becomes the agent. Joined into one line without ' \ or !, it passes any login shell.
//
// Hosts may share the folder, and on NFS replacing a file kills the hosts that run it. So a copy gets its name
// with ln, which keeps one that is there. mv is for a file that cannot run, or a disk without hard links.
const bootstrap = `d="${XDG_CACHE_HOME:-$HOME/.cache}/muster/bin"; f="$d/muster-%[1]x";
echo; echo "` + survey + `|$(uname -sm)|$(test -x "$f" && echo cached)|$(muster version 2>/dev/null </dev/null | head -n 1)";
read -r plan || exit 1;
case $plan in
installed) f=muster;;
cached) touch "$f" 2>/dev/null;;
copy) mkdir -p "$d" && t=$(mktemp "$d/muster-part.XXXXXX") || exit 1;
if chmod 755 "$t" && test -x "$t"; then :; else rm -f "$t";
echo "no program can run from $d (is it mounted noexec?); set XDG_CACHE_HOME on the host to another disk, or install this version of muster on its PATH" >&2; exit 1; fi;
if head -c %[2]d >"$t" && test $(wc -c <"$t") -eq %[2]d && { ln "$t" "$f" 2>/dev/null || test -x "$f" || mv -f "$t" "$f"; };
then rm -f "$t"; find "$d" -name "muster-*" -mtime +30 -exec rm -f {} + 2>/dev/null;
else rm -f "$t"; echo "cannot copy muster to $d" >&2; exit 1; fi;;
esac;
exec "$f" launch ` + AgentCommand

// keepCopy marks a copied binary as used each day. Otherwise a host that shares the folder would remove it after
// 30 days, which on NFS kills the hosts that run it.
func keepCopy(ctx context.Context) {
	path, err := os.Executable()
	if err != nil || filepath.Base(filepath.Dir(filepath.Dir(path))) != "muster" || !strings.HasPrefix(filepath.Base(path), "muster-") {
		return
	}
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(24 * time.Hour):
			_ = os.Chtimes(path, now, now) // tomorrow may do
		}
	}
}

// binary is this program, held open so that an upgrade on disk does not change what hosts get.
type binary struct {
	file *os.File
	size int64
	// script is the command that starts it on a host.
	script string
}

func openBinary() (*binary, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	b := new(binary)
	if b.file, err = os.Open(path); err != nil {
		return nil, err
	}
	digest := sha256.New()
	if b.size, err = io.Copy(digest, b.file); err != nil {
		_ = b.file.Close()
		return nil, err
	}
	b.script = "exec sh -c '" + strings.ReplaceAll(fmt.Sprintf(bootstrap, digest.Sum(nil)[:8], b.size), "\n", " ") + "'"
	return b, nil
}

// provide answers the bootstrap script, calling copying first if the binary has to be sent.
func (b *binary) provide(from *bufio.Reader, to io.Writer, copying func()) error {
	line, err := skipTo(from, survey+"|")
	if err != nil {
		return err
	}
	plan, err := choosePlan(line, shell.Version(), runtime.GOOS+"/"+runtime.GOARCH)
	if err != nil {
		return err
	}
	if _, err = fmt.Fprintln(to, plan); err == nil && plan == "copy" {
		copying()
		_, err = io.Copy(to, io.NewSectionReader(b.file, 0, b.size))
	}
	return err
}

// refusal is a fault that the launcher has found itself, so the host's own words add nothing.
type refusal string

func (r refusal) Error() string { return string(r) }

// choosePlan picks the binary that a host runs, from its answer to the survey.
func choosePlan(answer, version, platform string) (string, error) {
	uname, answer, _ := strings.Cut(answer, "|")
	cached, installed, _ := strings.Cut(answer, "|")
	theirs := strings.NewReplacer(" ", "/", "x86_64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(uname))
	sameVersion := strings.HasPrefix(installed, "muster "+version+" ")
	// Builds from a working tree share their version, whatever is in them.
	exact := !strings.Contains(version, "devel") && !strings.Contains(version, "dirty")
	switch {
	case sameVersion && (exact || theirs != platform):
		return "installed", nil
	case theirs != platform:
		return "", refusal(fmt.Sprintf("it is %s and this binary is for %s; install muster %s on its PATH", theirs, platform, version))
	case cached != "":
		return "cached", nil
	}
	return "copy", nil
}

// skipTo passes over what login scripts print, and returns the rest of the line that has the marker.
func skipTo(from *bufio.Reader, marker string) (string, error) {
	for {
		line, _, err := from.ReadLine()
		if err != nil {
			return "", err
		}
		if _, rest, found := strings.Cut(string(line), marker); found {
			return rest, nil
		}
	}
}
