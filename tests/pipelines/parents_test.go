package pipelines

import (
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestATaskCatchesUpWithAParentThatRanWithoutIt(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		const parent = `{"id": "a", "command": "echo a >>ran; cp in a; touch z", "inputs": ["in"], "outputs": ["z", "./a"]}` + "\n"
		s.Write("cut", parent)
		s.Write("whole", parent+`{"id": "b", "command": "echo b >>ran; cp a b", "after": ["a"], "outputs": ["b"]}`)
		expect(s, "echo old >in; muster run --graph whole && muster run --graph whole", 0, "skipped 2 of 2")
		same(t, "the first two runs", takeRan(s), "a b")

		expect(s, "echo newer >in; muster run --graph cut", 0)
		expect(s, "muster run --dry-run --graph whole", 0, "1 of 2 tasks would run", "a task before it has run since")
		same(t, "the result", expect(s, "muster run --graph whole && muster run --graph whole && cat b", 0), "newer")
		same(t, "the later runs", takeRan(s), "a b")
	})
}

func TestAFollowerRunsOnceForEachRunOfItsLeader(t *testing.T) {
	s := newCluster(t).Shell
	const lead = "muster run --name lead --workdir sub -I @ --input @ --stdout @.1 cat @ ::: x y"
	const follow = "muster run --after-each lead --output {}.2 'echo {} >>ran; cp sub/{}.1 {}.2'"
	expect(s, "mkdir sub; echo old | tee sub/x >sub/y; "+lead+" && "+follow, 0)
	same(t, "the first run", takeRan(s), "x y")
	expect(s, follow, 0, "skipped 2 of 2")

	expect(s, "echo newer >sub/y; "+lead+" && "+lead, 0, "skipped 2 of 2")
	expect(s, "muster run --dry-run --after-each lead --output {}.2 'echo {} >>ran; cp sub/{}.1 {}.2'", 0, "1 of 2 tasks would run")
	same(t, "the result", expect(s, follow+" && cat y.2", 0), "newer")
	same(t, "after a run of the leader alone", takeRan(s), "y")

	expect(s, "rm sub/x.1; echo edited >>sub/y.1; "+follow, 0)
	same(t, "after changes to the leader's outputs", takeRan(s), "y")

	expect(s, "muster run --name lead touch sub/{}.1 ::: x y && "+follow, 0)
	same(t, "after a leader with no outputs", takeRan(s), "x y")
}
