package web

import (
	"github.com/chromedp/chromedp"

	"github.com/muster/muster/tests/harness"
)

// offersOnlyCuresThatWork follows the steps that leave jobs 5 and 6 unfinished, on an executor with two cores.
func offersOnlyCuresThatWork(c *harness.Cluster, b *browser) {
	c.Must("cancel", "5", "6")

	holder := c.Submit("--name", "`muster retry 1`", "sleep", ":::", "600", "600")
	c.AwaitRunning(holder, 2)
	gang := c.Submit("--gang", "test -e mended -a {}", ":::", "x", "y")
	b.visit("/jobs/" + gang)
	b.sees("#why", "the room is held by job "+holder+" 'muster retry 1'")
	c.Must("cancel", holder)

	b.visit("/jobs/" + gang + "?state=failed")
	b.click("#tasks tbody", "")
	b.sees("main", "To run its gang again")
	c.Write("mended", "")
	c.Must(b.offers("muster retry " + gang)...)
	c.Must("wait", gang)

	command := c.Command("submit", "--name", "cut", "false")
	input, err := command.StdinPipe()
	check(b.t, err)
	submitter := c.Spawn(command)
	_, err = input.Write([]byte("x\n"))
	check(b.t, err)
	b.visit("/jobs/cut")
	b.sees("#summary", "Failed 1", "Why it has not ended")
	c.Must("cancel", "cut")
	b.sees("#summary", "cancelled by")
	b.lacks("main", "muster retry")
	b.visit("/jobs/cut/tasks/1")
	b.sees("main", "To try it by hand")
	b.lacks("main", "muster retry")
	check(b.t, input.Close())
	submitter.Wait()

	run := harness.NewShell(b.t).Start("run", "--http", "127.0.0.1:0", "--delay", "1h", "seq 20000 >&2; echo last words >&2; false", ":::", "x", "y")
	b.do(chromedp.Navigate(siteOf(b.t, run).link + "#/jobs/1"))
	b.sees("#why", "as --delay asks")
	b.lacks("#why", "muster")
	b.visit("/jobs/1/tasks/1")
	b.sees("#attempt-0", "only the end kept", "20000 last words")
}
