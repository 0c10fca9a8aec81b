package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// recipe is the script under a heading of the manual.
func recipe(t *testing.T, heading string) string { return recipeIn(t, "commands.md", heading) }

func recipeIn(t *testing.T, page, heading string) string {
	manual, err := os.ReadFile(filepath.Join(harness.Root(), "docs", page))
	match := regexp.MustCompile("(?s)### " + heading + "\n.*?```sh\n(.*?)```").FindSubmatch(manual)
	if match == nil {
		t.Fatalf("the manual has no recipe %q (%v)", heading, err)
	}
	return string(match[1])
}

func TestRecipeConvertsAFolderAndThenOnlyWhatIsNew(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		s.Write("texts/a b.txt", "one\n")
		s.Write("texts/deep/c.txt", "two\n")
		expect(t, s.Script(recipe(t, "Convert a folder")), 0, "")
		expect(t, s.Script("gzip -dc packed/*; rm packed/*"), 0, "one\ntwo\n")
		s.Write("texts/0.txt", "new\n")
		expect(t, s.Script(recipe(t, "Convert a folder")+"ls -A packed"), 0, "0.txt.gz\n")
	})
}

func TestRecipeSweepsOverGPUs(t *testing.T) {
	s := harness.NewShell(t)
	s.Write("sweep.csv", "Seed,LR\r\n1,0.1\r\n2,0.1\r\n1,0.2\r\n2,0.2\r\n")
	s.Write("train", "#!/bin/sh\necho $CUDA_VISIBLE_DEVICES >> used\nuntil [ $(wc -l < used) = 4 ]; do sleep 0.02; done\necho \"$@\"\n")
	expect(t, s.Script(recipe(t, "Sweep parameters from a CSV over GPUs")+"sort used"), 0,
		"lr=0.1\t--lr 0.1 --seed 1\nlr=0.1\t--lr 0.1 --seed 2\nlr=0.2\t--lr 0.2 --seed 1\nlr=0.2\t--lr 0.2 --seed 2\n0\n0\n1\n1\n")
}

func TestRecipeShardsATestSuite(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		s.Write("run-tests", "#!/bin/sh\nfor test; do sh $test || exit 9; done\necho passed $#\n")
		s.Write("tests/a_test.sh", "true")
		s.Write("tests/flaky_test.sh", "[ -e tried ] || { touch tried; false; }")
		s.Write("tests/z_test.sh", "true")
		expect(t, s.Script(recipe(t, "Shard a test suite")), 0, "passed 2\npassed 1\n")
		s.Write("tests/a_test.sh", "false")
		if got := s.Script(recipe(t, "Shard a test suite")); got.Exit != 9 {
			t.Errorf("with a broken test: %+v", got)
		}
	})
}
