package python

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

const firstProgram = `
import importlib.resources, muster
assert importlib.resources.files("muster").joinpath("py.typed").is_file()
with muster.Executor() as pool:
    print(pool.submit(sum, [pool.submit(lambda x: x * x, n) for n in range(4)]).result(), muster.__file__)
`

func TestPipGivesThePackageAndTheCommand(t *testing.T) {
	t.Parallel()
	python, git := interpreter(t, "python"), harness.Need(t, "git")
	s := harness.NewShell(t)
	for line := range strings.Lines(succeed(&harness.Shell{T: t}, harness.Need(t, "go"), "env", "-changed")) {
		s.Env = append(s.Env, strings.ReplaceAll(strings.TrimSpace(line), "'", ""))
	}
	for _, name := range []string{"GOCACHE", "GOMODCACHE"} { // the shell has a home of its own
		s.Env = append(s.Env, name+"="+strings.TrimSpace(succeed(&harness.Shell{T: t}, "go", "env", name)))
	}
	succeed(s, python, "-m", "pip", "wheel", "-q", "--no-index", "--no-deps", "-w", "wheels", source)
	wheels, _ := filepath.Glob(s.Path("wheels/muster-*.whl"))
	if len(wheels) != 1 {
		t.Fatalf("pip has built %v", wheels)
	}
	origins := map[string]string{"wheel": wheels[0]}
	if s.Program(git, "-C", harness.Root(), "cat-file", "-e", "HEAD:actors/client/python/pyproject.toml").Run() == nil {
		origins["git"] = "git+file://" + harness.Root() + "#subdirectory=actors/client/python"
	} else {
		harness.Unable(t, "this tree is not a git checkout")
	}
	cloudpickle := strings.TrimSpace(succeed(s, python, "-c", "import cloudpickle; print(cloudpickle.__path__[0])"))
	for name, origin := range origins {
		bin := s.Path(name + "/bin")
		succeed(s, python, "-m", "venv", "--without-pip", name)
		// There is no package index here, so the one dependency is copied in.
		succeed(s, "sh", "-c", `cp -r "$0" "$1"/lib/python3*/site-packages/`, cloudpickle, name)
		succeed(s, python, "-m", "pip", "--python", bin+"/python", "install", "-q", "--no-index", "--no-deps", origin)
		if got := succeed(s, bin+"/python", "-c", firstProgram); !strings.HasPrefix(got, "14 "+s.Path(name)) {
			t.Errorf("from the %s, a program printed %q", name, got)
		}
		if got := succeed(s, bin+"/muster", "run", "echo", ":::", "command"); got != "command\n" {
			t.Errorf("from the %s, the command printed %q", name, got)
		}
	}
}
