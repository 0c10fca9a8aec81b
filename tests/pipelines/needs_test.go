package pipelines

import (
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestATaskRunsAgainWithTheNextLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		expect(s, "muster run --timeout 0.5,60 'echo {} >>ran; sleep {}' ::: 0.6", 0)
		same(t, "the attempts", takeRan(s), "0.6 0.6")
		expect(s, "muster run --timeout 0.05,0.1 sleep ::: 100", 1, "the limit is 100ms", "--timeout 1s")
		s.Write("g", `{"id": "slow", "command": "sleep 100", "timeout": [0.05, "100ms"]}`)
		expect(s, "muster run --timeout 1h --graph g", 1, "the limit is 100ms", `try "timeout": "1s"`)
	})
}

func TestABadCellIsNamedWithItsRow(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		// Only the placeholder in --cpus tells which line is the header.
		s.Write("sheet", "Samples of May\n\nname,threads\na,1.0\nb,\nc,many\n")
		expect(s, "muster run --csv --header : --cpus {threads} true :::: sheet", ownError, `task 3 (c many): --cpus is "many"`)
		expect(s, "muster run --dry-run --csv --header : --cpus {threads} true :::: sheet", 1, "task 3 (c many)")
		expect(s, "muster run --csv --header : --cpus {thread} true {name} :::: sheet", ownError, "--cpus", "{thread}")
		expect(s, "muster run --cpus {threads} true ::: a", ownError, "no named columns", "--header :")
		expect(s, "muster run --mem 2G,1G true ::: a", ownError, "above the one before")
	})
}

func TestJobsBoundsLocalTasksWhateverTheirCores(t *testing.T) {
	t.Parallel()
	// Each task holds a folder of two while it runs, and the first two wait for each other.
	const task = `mkdir 1 && d=1 || { mkdir 2 && d=2; } || exit; echo >>ran; until [ $(wc -l <ran) -ge 2 ]; do sleep 0.02; done; sleep 0.05; rmdir $d # {}`
	expect(harness.NewShell(t), "muster run -j2 --cpus {} '"+task+"' ::: 5000 1 1 1 300 1", 0)
}

func TestRetryTakesListsAndShowGivesATasksOwnLimits(t *testing.T) {
	s := newCluster(t).Shell
	expect(s, "muster wait $(muster submit --mem {2} --timeout {3} sleep {1} ::: 0.3 ::: 1G ::: 0.1)", 1, "the limit is 100ms")
	expect(s, "muster show 1 1; muster status 1", 0, "1GiB of memory, timeout 100ms", "--mem {2} --timeout {3}")
	expect(s, "muster retry 1 --timeout 0.15,1m --cpus 2 && muster wait 1 && muster show 1 1", 0, "2 cores, 1GiB of memory, timeout 1m0s")
}
