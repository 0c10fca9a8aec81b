package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestTasksAreToldTheirCores(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		const show = "echo $MUSTER_CPUS ${OMP_NUM_THREADS-none} ${MKL_NUM_THREADS-none} # {}"
		for options, want := range map[string]string{
			"":                                 "1 none none\n",
			"--cpus 2":                         "2 2 2\n",
			"--cpus 1 --env MKL_NUM_THREADS=5": "1 1 5\n",
			"--cpus 2 --env OMP_NUM_THREADS=1": "2 1 none\n",
		} {
			expect(t, s.Script("muster run "+options+" '"+show+"' ::: a"), 0, want)
		}
	})
}

func TestClusterTaskAndItsScriptHaveTheSubmittersUmaskAndCores(t *testing.T) {
	c := harness.StartCluster(t)
	c.StartExecutor("h", "--cpus", "2")
	const list = "; ls -ld out out/a made | cut -c1-10; cat out/a; rm -r out made"
	for mask, want := range map[string]string{"077": "-rw-------\ndrwx------\n-rw-------\n2 2\n", "002": "-rw-rw-r--\ndrwxrwxr-x\n-rw-rw-r--\n2 2\n"} {
		submit := "umask " + mask + "; muster run --name j" + mask + " --cpus 2 --stdout out/{} 'touch made; echo $MUSTER_CPUS $OMP_NUM_THREADS # {}' ::: a"
		expect(t, c.Script(submit+list), 0, want)
		expect(t, c.Script("muster show j"+mask+" 1 --script | bash"+list), 0, want)
	}
}

func TestHiddenGPUsAreSeenOnlyByTasksThatAsk(t *testing.T) {
	c := harness.StartCluster(t)
	c.StartExecutor("h", "--gpu-ids", "4", "--hide-gpus")
	const show = `echo "[${CUDA_VISIBLE_DEVICES-unset}]" # {}`
	expect(t, c.Run("run", show, ":::", "a"), 0, "[]\n")
	expect(t, c.Run("run", "--gpus", "1", show, ":::", "a"), 0, "[4]\n")
	if listing := c.Must("executors"); !strings.Contains(listing, " sampling ") {
		t.Errorf("got %s", listing)
	}
}

func TestRecipeUsesACondaEnvironment(t *testing.T) {
	environment := harness.Fixture(t, "conda")
	harness.Need(t, "micromamba")
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		if err := os.Symlink(environment, s.Path("env")); err != nil {
			t.Fatal(err)
		}
		s.Write("data/a b.csv", "")
		s.Write("fit.py", "import os, sys\nprint(os.path.samefile(sys.prefix, 'env'), os.path.samefile(os.environ['CONDA_PREFIX'], 'env'), sys.argv[1])\n")
		expect(t, s.Script(recipeIn(t, "containment.md", "A conda environment")), 0, "True True data/a b.csv\n")
	})
}

func TestRecipeUsesAContainer(t *testing.T) {
	harness.Need(t, "busybox")
	if got := harness.NewShell(t).Script("bwrap --ro-bind / / --unshare-pid --proc /proc true && ! ldd $(type -P busybox)"); got.Exit != 0 {
		harness.Unable(t, "it needs a working bubblewrap and a static busybox: "+got.Stderr)
	}
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		s.Write("data/a b.csv", "input\n")
		s.Write("image/bin/analyse", "#!/bin/busybox sh\nbusybox cat \"$1\"; echo $MUSTER_TASK /*\n")
		expect(t, s.Script("mkdir image/{dev,mnt,proc,tmp}; cp $(type -P busybox) image/bin"), 0, "")
		expect(t, s.Script(recipeIn(t, "containment.md", "A container")+"cat results/*"), 0, "input\n1 /bin /dev /mnt /proc /tmp\n")
	})
}
