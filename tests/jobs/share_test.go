package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

const poolFile = `<allocations>
  <pool name="spare"><schedulingMode>FAIR</schedulingMode><preemptible>true</preemptible></pool>
  <pool name="small"><maxShare>1</maxShare></pool>
</allocations>`

// pooled has the pools of poolFile, and one executor of four cores, two GPUs and 1 GiB.
func pooled(t *testing.T) *cluster {
	t.Parallel()
	shell := harness.NewShell(t)
	shell.Write("pools.xml", poolFile)
	c := &cluster{Cluster: shell.StartCluster(t.TempDir(), "--pool-file", "pools.xml")}
	c.executor = c.StartExecutor("alpha", "--cpus", "4", "--gpu-ids", "0,1", "--mem", "1G")
	return c
}

// checkpointing is a task that notes a TERM, and then exits as if it had succeeded.
const checkpointing = "trap 'echo {} >>warned; echo partial; exit 0' TERM; " + numbered

func TestAPreemptedAttemptCostsNothingAndPublishesNothing(t *testing.T) {
	for name, story := range map[string]struct {
		filler, urgent string
		holds          uint64
		// uid is that of the urgent job's user, if it is another.
		uid int
	}{
		"priority": {filler: "--preemptible --cpus 2", urgent: "--priority 1", holds: 2},
		"user":     {filler: "--preemptible", holds: 4, uid: 60001},
		"pool":     {filler: "--pool spare", holds: 4},
		"gpus":     {filler: "--preemptible --gpus 1", urgent: "--gpus 1", holds: 2},
		"memory":   {filler: "--preemptible --mem 900M", urgent: "--priority 1 --mem 500M", holds: 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := pooled(t)
			tasks := []string{"a", "b", "c", "d"}[:story.holds]
			filler := c.Submit(append(append(strings.Fields(story.filler), "--stdout", "{}.out", checkpointing, ":::"), tasks...)...)
			c.awaitStarts(len(tasks))
			if urgent := append(strings.Fields(story.urgent), gated, ":::", "urgent"); story.uid != 0 {
				c.submitAs(story.uid, urgent...)
			} else {
				c.Submit(urgent...)
			}
			c.awaitStarts(len(tasks) + 1)
			victim := strings.TrimSpace(c.Read("warned"))
			same(t, "attempts that got TERM", len(strings.Fields(victim)), 1)
			same(t, "a file is published", c.exists(victim+".out"), false)
			c.AwaitWhy(filler, "the room is held by job 2")
			same(t, "why suggests preempting the urgent job", strings.Contains(c.Must("why", filler), "--preemptible"), false)
			c.open(append(tasks, "urgent")...)
			c.Must("wait", filler, "2")
			same(t, "the victim's file", c.Read(victim+".out"), victim+"2\n")
			mentions(t, c.Must("show", filler, fmt.Sprint(victim[0]-'a'+1)), "stopped: preempted for job 2")
		})
	}
}

func TestTheYoungestAttemptHasItsGraceAndIsCharged(t *testing.T) {
	c := working(t)
	const grace = time.Second
	filler := c.Submit("-j", "1", "--preemptible", "--grace", grace.String(), "trap '' TERM; "+numbered, ":::", "old", "young")
	c.awaitStarts(1)
	c.Must("update", filler, "-j", "2")
	c.awaitStarts(2)
	urgent := c.finish(0, "--priority", "1", "--once", "true")
	if waited := c.detail(urgent, "1").Attempts[0].Started.Sub(c.Status(urgent).Submitted); waited < grace || waited > grace+time.Second {
		t.Errorf("the urgent task started after %v, with a grace of %v", waited, grace)
	}
	c.open("old", "young")
	c.Must("wait", filler)
	same(t, "logs", c.Must("logs", filler), "old1\nyoung2\n")
	ran := 0.0
	for _, task := range [][2]string{{filler, "1"}, {filler, "2"}, {urgent, "1"}} {
		for _, attempt := range c.detail(task[0], task[1]).Attempts {
			ran += attempt.Seconds
		}
	}
	near(t, "core seconds", c.coreSeconds(), ran)
}

func TestWhyNamesWhoHoldsTheRoomAndHowToGetIt(t *testing.T) {
	c := working(t)
	filler := c.Submit("--name", "filler", gated, ":::", "a", "b", "c")
	c.awaitStarts(2)
	c.submitAs(60001, "--name", "urgent", "--once", "true")
	held := fmt.Sprintf("the room is held by job 1 filler of %s (2 cores)", c.Status(filler).User)
	c.followAdvice("urgent", held)
	c.Must("wait", "urgent")
}

func TestAUsersManyJobsGetNoMoreThanAnothersOne(t *testing.T) {
	c := idle(t)
	for range 3 {
		c.Submit(gated, ":::", "many", "many", "many")
	}
	c.submitAs(60001, gated, ":::", "one", "one", "one")
	c.StartExecutor("alpha", "--cpus", "4")
	c.awaitStarts(4)
	sameWords(t, "starts", c.Read("ran"), "many many one one")
}

func TestAPoolKeepsToItsMaxShareAndAnUnknownOneDrawsAWarning(t *testing.T) {
	c := pooled(t)
	job := c.Submit("--pool", "small", gated, ":::", "a", "b")
	c.AwaitWhy(job, "pool small holds 1 core and has a maxShare of 1")
	c.settle()
	same(t, "states", c.states(job), "running waiting")
	c.expect(0, "wants 2 cpus; pool small has a maxShare of 1", "update", job, "--cpus", "2")
	const warning = `the driver's pool file has no pool "smal"`
	c.expect(0, warning, "update", job, "--pool", "smal")
	c.AwaitRunning(job, 2)
	c.expect(0, warning, "submit", "--pool", "smal", "--once", "true")
	same(t, "stderr with a known pool", c.Run("submit", "--pool", "spare", "--once", "true").Stderr, "")
}
