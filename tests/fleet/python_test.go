//go:build linux

package fleet_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/muster/muster/tests/harness"
)

const hostsProgram = `
import muster, os, time
with muster.Executor(driver="127.0.0.1:7077") as pool:
    hosts = set()
    while len(hosts) < %d:
        hosts.update(pool.map(lambda _: time.sleep(0.01) or os.environ["MUSTER_HOST"], range(10)))
    print(pool.submit(lambda data: len(data), pool.submit(bytes, 1 << 20)).result())
`

// runPython runs calls until so many hosts have had some.
func (m *machine) runPython(t *testing.T, hosts int) {
	t.Helper()
	m.Write("hosts.py", fmt.Sprintf(hostsProgram, hosts))
	python, source := filepath.Join(harness.Fixture(t, "python"), "bin", "python"), filepath.Join(harness.Root(), "actors", "client", "python")
	if got := m.run(fmt.Sprintf("PYTHONPATH=%s %s hosts.py", source, python)); got.Stdout != "1048576\n" {
		t.Fatalf("got %+v", got)
	}
}

func TestExecutorsOverSSHServePython(t *testing.T) {
	l := newLab(t, 2)
	l.startDriver("")
	l.start("exec muster launch ssh 1/n1,1/n2")
	l.runPython(t, 2)
}

func TestPythonCallsBringAllocations(t *testing.T) {
	m, _ := newSlurm(t, everywhere)
	m.start("exec muster launch slurm --max-workers 1 -- -c 1 --mem 300M")
	m.runPython(t, 1)
}
