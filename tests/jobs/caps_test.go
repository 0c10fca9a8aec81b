package jobs

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

const printBytes = "head -c {} /dev/zero"

func TestTheCapsOnATaskFailOnlyThatTask(t *testing.T) {
	c := working(t, "--max-task-output", "100K", "--max-task-size", "1K")
	job := c.finish(1, printBytes, ":::", "102400", "102401", "10")
	mentions(t, c.Must("status", job), "passed the limit of 100KiB per task", "1 task (2)")
	same(t, "output kept", len(c.Must("logs", job)), 102410)
	job = c.finish(1, "true", ":::", "a", strings.Repeat("x", 2000))
	mentions(t, c.Must("status", job), "task 2 is 2003 bytes when serialized, over the limit of 1024")
}

func TestTheCapOnAJobsOutputFailsWhatDoesNotFit(t *testing.T) {
	c := working(t, "--max-job-output", "100K")
	job := c.finish(2, "-j", "1", printBytes, ":::", "90000", "90000", "20000", "10")
	mentions(t, c.Must("status", job), "--max-job-output", "2 tasks (2, 3)")
	same(t, "output kept", len(c.Must("logs", job)), 90010)
	c.finish(0, printBytes, ":::", "90000")
}

func TestTheCapOnTheStorePausesUntilAJobIsRemoved(t *testing.T) {
	c := working(t, "--max-state-size", "1M")
	first := c.finish(0, printBytes, ":::", "700000")
	second := c.Submit(printBytes, ":::", "700000")
	mentions(t, c.AwaitWhy(second, "launches are paused"), "--max-state-size", "muster rm")
	c.Must("rm", first)
	c.expect(0, "", "wait", second)
	same(t, "output", len(c.Must("logs", second)), 700000)
}

func TestAJobWhoseLastResultFindsNoRoomCanBeCancelled(t *testing.T) {
	c := working(t, "--max-state-size", "10K")
	job := c.Submit(printBytes, ":::", "20000")
	c.AwaitWhy(job, "its last results cannot be written")
	c.Must("cancel", job)
	same(t, "cancelled tasks", c.Status(job).Cancelled, 1)
	c.finish(0, "true", ":::", "a")
}

func TestOutputThatCouldNeverFitTheStoreFailsItsTask(t *testing.T) {
	c := working(t, "--max-state-size", "1M")
	mentions(t, c.Must("status", c.finish(1, printBytes, ":::", "2000000", "10")), "--max-state-size", "1 task (1)")
}

// onSmallDisk is working, with the state on a disk that can be filled.
func onSmallDisk(t *testing.T) (*cluster, *harness.Disk) {
	t.Parallel()
	shell := harness.NewShell(t)
	disk := shell.NewDisk("8m")
	c := &cluster{Cluster: shell.StartCluster(filepath.Join(disk.Dir, "state"), "--executor-timeout", "5s")}
	return c.staffed(), disk
}

func TestAFullDiskPausesLaunchesUntilThereIsRoom(t *testing.T) {
	for _, size := range []int{10_000, 200_000} { // within a result, and as a blob
		t.Run(fmt.Sprint(size, " bytes of output"), func(t *testing.T) {
			c, disk := onSmallDisk(t)
			job := c.Submit("-j", "1", fmt.Sprintf("%s; head -c %d /dev/zero", gated, size), ":::", "a", "b", "c")
			c.awaitStarts(1)
			disk.Fill()
			c.open("a")
			said := c.AwaitWhy(job, "launches are paused")
			mentions(t, said, "no space left on device")
			same(t, "times that the way forward is given", strings.Count(said, "muster rm"), 1)
			// A few jobs may still fit into logs that were made ahead.
			for tries := 0; tries < 16 && c.Run("submit", "echo", ":::", "spare").Exit == 0; tries++ {
				continue
			}
			c.refused("no room is left", "submit", "echo", ":::", "refused")
			c.restart()
			c.AwaitWhy(job, "launches are paused")
			c.open("b", "c")
			disk.Free()
			c.expect(0, "", "wait", job)
			same(t, "output", len(c.Must("logs", job)), 3*(size+2))
			same(t, "starts", c.Read("ran"), "a\nb\nc\n")
		})
	}
}

func TestAJobThatFilledTheDiskCanBeCancelledAndRemoved(t *testing.T) {
	c, _ := onSmallDisk(t)
	bystander := c.Submit(gated, ":::", "a")
	c.Pipe(strings.Repeat("30000\n", 1000), "submit", "--name", "greedy", printBytes)
	c.AwaitWhy("greedy", "launches are paused")
	c.open("a")
	c.Must("cancel", "greedy")
	same(t, "state", c.Status("greedy").State, client.Cancelled)
	c.Must("rm", "greedy")
	c.expect(0, "", "wait", bystander)
	c.finish(0, printBytes, ":::", "1000000")
}

func TestAnExecutorThatJoinedOnAFullDiskIsAwaitedAfterARestart(t *testing.T) {
	c, disk := onSmallDisk(t)
	disk.Fill()
	c.StartExecutor("beta")
	disk.Free()
	harness.Eventually(t, "the driver has noted the executor", func() bool {
		return strings.Contains(c.Script("cat "+c.StateDir+"/executors").Stdout, "beta-")
	})
}

func TestASubmissionThatFindsNoRoomSaysSoAndGoesOnLater(t *testing.T) {
	c := working(t, "--max-state-size", "1M")
	first := c.finish(0, printBytes, ":::", "900000")
	c.Write("list", numbers(1, 50000))
	submit := c.Start("submit", gated, "::::", "list")
	awaitOutput(t, submit.Stderr, "job 2 waits: no room is left")
	c.Must("rm", first)
	same(t, "stdout", submit.Wait().Stdout, "2\n")
	same(t, "tasks", c.Status("2").Tasks, 50000)
}
