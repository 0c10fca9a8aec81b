package jobs

import (
	"testing"

	"github.com/muster/muster/actors/client"
)

func TestAMistakeAmongSeveralJobsChangesNone(t *testing.T) {
	c := idle(t)
	job := c.Submit("echo", ":::", "a")
	c.Submit("--name", "twin", "echo", ":::", "a")
	c.Submit("--name", "twin", "echo", ":::", "b")
	for mistake, said := range map[string]string{
		"5000-10000": `there is no job named "5000-10000"`, "twin": "ambiguous", "4": "there is no job 4;", "0": "there is no job 0;",
	} {
		c.refused(said, "cancel", job, mistake)
		c.refused("no job was changed", "cancel", mistake, job)
	}
	same(t, "state", c.Status(job).State, client.Waiting)
}

func TestARemovedJobDoesNotStopTheOthers(t *testing.T) {
	c := idle(t)
	kept, gone := c.Submit("--name", "kept", "echo", ":::", "a"), c.Submit("echo", ":::", "b")
	c.Must("cancel", gone)
	c.Must("rm", gone)
	c.restart()
	c.expect(ownError, "there is no job 2: it was removed or has expired", "cancel", gone, kept)
	same(t, "state", c.Status(kept).State, client.Cancelled)
	c.Must("rm", kept, "kept", kept) // a second removal would fail
}
