package pipelines

import (
	"strings"
	"testing"
)

func TestAnAppendCannotMakeTwoTasksWriteOneFile(t *testing.T) {
	s := newCluster(t).Shell
	expect(s, "muster run --name a --output {/}.a 'echo {} >{/}.a' ::: 1/x.u", 0)
	expect(s, "muster submit --append a ::: 2/x.u", ownError, `tasks 1 and 2 both write "x.u.a"`)
	expect(s, "muster run --name b --after-each a true && muster run --name c --after-each b --stdout {/.}.c echo", 0)
	expect(s, "muster submit --append a ::: 2/x.v", ownError, "job 3 takes these inputs too", `tasks 1 and 2 both write "x.c"`)
	same(t, "the files", expect(s, "muster submit --append a ::: 2/y.v >&2 && muster wait c && cat x.u.a x.c y.c", 0), "1/x.u 1/x.u 2/y.v")
}

func TestAnUpdateChecksTheCellsThatItNames(t *testing.T) {
	s := newCluster(t).Shell
	expect(s, "muster submit --cpus 99 --mem {} true ::: 100M 200M", 0)
	expect(s, "muster update 1 --mem {}G", ownError, `task 1 (100M): --mem is "100MG"`)
	expect(s, "muster update 1 --cpus 1 && muster wait 1", 0)
	expect(s, "muster run true ::: 100M lots && muster retry 2 --tasks 2 --mem {}", ownError, `task 2 (lots)`)
	expect(s, "muster retry 2 --tasks 1 --mem {} && muster wait 2", 0)
}

func TestAnAppendKnowsTheFilesOfOneThatOvertookIt(t *testing.T) {
	c := newCluster(t)
	expect(c.Shell, "muster run --stdout {/}.out echo ::: 1/x && mkfifo slow", 0)
	slow := c.Spawn(c.Program("bash", "-c", "muster submit --append 1 <slow"))
	// The first append holds the job's input open, and the second waits for its turn.
	expect(c.Shell, `exec 3>slow; echo 1/w >&3; until [ -e w.out ]; do sleep 0.05; done
		muster submit --append 1 ::: 2/y 3>&- & echo 1/y >&3; exec 3>&-; wait $!`, ownError, `both write "y.out"`)
	slow.Wait()
	same(t, "the file", expect(c.Shell, "muster wait 1; cat y.out", 0), "1/y")
}

func TestALimitIsAdvisedOnlyIfItLowersNoOtherTasks(t *testing.T) {
	s := newCluster(t).Shell
	const slow = `{"id": "slow", "command": "test -e go || sleep 100", "timeout": 0.1}` + "\n"
	s.Write("alone", slow)
	s.Write("chain", slow+`{"command": "true", "after": "slow", "timeout": "1h"}`)
	expect(s, "muster run --graph alone", 1, "muster retry 1 --timeout 1s")
	if said := expect(s, "muster run --graph chain 2>&1", 1, `"timeout": "1s" in the graph's file`); strings.Contains(said, "--timeout") {
		t.Errorf("the advice would lower the limit of the task that was held back:\n%s", said)
	}
	expect(s, "touch go; muster retry 2 --timeout 1m && muster wait 2", 0, "also replaces the value of each task")
}

func TestATaskThatIsHeldBackHasNoResult(t *testing.T) {
	s := newCluster(t).Shell
	s.Write("g", `{"id": "a", "command": "test ! -e bad"}`+"\n"+`{"id": "b", "command": "echo old", "after": "a"}`)
	expect(s, "muster run --graph g && touch bad && muster retry 1 --tasks a --downstream && muster wait 1", 1)
	expect(s, "muster results 1", 0, "2,b,,echo old,cancelled,false,,,,,old")
	expect(s, "muster retry 1 --tasks b", ownError, "a task that is held back runs once `muster retry 1`")
	expect(s, "rm bad; muster retry 1 && muster wait 1", 0)
}

func TestAFollowerOfAJobThatHaltedWithSuccessIsToldTheWaysOut(t *testing.T) {
	c := newCluster(t)
	expect(c.Shell, "muster run -j1 --halt now,success=1 'test {} = 1 -o -e go || sleep 100' ::: 1 2 3; muster submit --after-each 1 true", 0)
	awaitSaid(t, c.Start("wait", "2"), "`muster retry 1 --tasks LIST` runs those")
	expect(c.Shell, "until muster why 2 | grep 'muster cancel 2 --waiting'; do sleep 0.05; done", 0)
	expect(c.Shell, "touch go; muster retry 1 --tasks 2-3 && muster wait 2", 0)
}
