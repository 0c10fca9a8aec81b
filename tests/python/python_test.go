// Package python runs the tests of the Python package, which are the .py files beside it, against the built binary.
package python

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var (
	tests  = filepath.Join(harness.Root(), "tests", "python")
	source = filepath.Join(harness.Root(), "actors", "client", "python")
)

// interpreter is that of one of the environments that .ci/run installs.
func interpreter(t *testing.T, environment string) string {
	return filepath.Join(harness.Fixture(t, environment), "bin", "python")
}

// fromCheckout returns a shell in which Python imports the package from this tree.
func fromCheckout(t *testing.T) *harness.Shell {
	s := harness.NewShell(t)
	s.Env = append(s.Env, "PYTHONPATH="+source, "MUSTER_BINARY="+harness.Binary(t))
	return s
}

func succeed(s *harness.Shell, program string, args ...string) string {
	s.T.Helper()
	output, err := s.Program(program, args...).CombinedOutput()
	if err != nil {
		s.T.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
}

func pytest(t *testing.T, environment, file string) {
	t.Parallel()
	s := fromCheckout(t)
	s.Env = append(s.Env, "OTHER_PYTHON="+interpreter(t, "python-oldest"))
	succeed(s, interpreter(t, environment), "-m", "pytest", "-q", "-p", "no:cacheprovider", "-W", "error", "--basetemp", s.Path("tmp"), file)
}

func TestPackage(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob(filepath.Join(tests, "test_*.py"))
	if len(files) == 0 {
		t.Fatal("there are no Python tests")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) { pytest(t, "python", file) })
	}
}

func TestOldestPythonAndCloudpickle(t *testing.T) {
	pytest(t, "python-oldest", filepath.Join(tests, "test_executor.py"))
}

func TestCPythonsOwnExecutorTests(t *testing.T) {
	t.Parallel()
	const system = "/usr/bin/python3"
	s := fromCheckout(t)
	if s.Program(system, "-c", "import cloudpickle, test.test_concurrent_futures").Run() != nil {
		harness.Unable(t, system+" lacks cloudpickle or CPython's tests; Debian has them in python3-cloudpickle and libpython3-testsuite")
	}
	// The suites spend their time asleep, so they all run at once, whatever -parallel says.
	var suites sync.WaitGroup
	for _, suite := range []string{"test_process_pool", "test_shutdown", "test_wait", "test_as_completed", "test_init", "test_deadlock"} {
		suites.Go(func() {
			t.Run(suite, func(t *testing.T) { succeed(fromCheckout(t), system, filepath.Join(tests, "cpython.py"), suite) })
		})
	}
	suites.Wait()
}
