package web

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/muster/muster/tests/harness"
)

func TestThingsCanBeFoundAndRead(t *testing.T) {
	t.Parallel()
	follow(t,
		step{"jobs are searched, filtered and paged", findsJobs},
		step{"focus and scrolling stay where they were", keepsThePlace},
		step{"tasks are paged both ways", pagesTasks},
		step{"hosts are told apart", findsHosts},
		step{"text is exact", showsExactText},
		step{"long names can be read at any width", showsLongNames},
	)
}

func numbers(from, to int) (words []string) {
	for n := from; n <= to; n++ {
		words = append(words, strconv.Itoa(n))
	}
	return words
}

func findsJobs(c *harness.Cluster, b *browser) {
	for i := 1; i <= 43; i++ {
		c.Submit("--name", fmt.Sprint("batch-", i), "--pool", map[bool]string{true: "night", false: "day"}[i%20 == 0], "true", ":::", "x")
	}
	c.Must("cancel", "40")
	b.sees("#jobs", "1–20 of 43")
	b.click("#jobs", "Next")
	b.sees("#jobs", "21–40 of 43")
	b.click("#jobs", "Next")
	b.lists("#jobs", "3 2 1")
	if focus := evaluate[string](b, "document.activeElement.innerText"); focus != "Next" {
		b.t.Errorf("the last page took the focus to %.40q", focus)
	}
	b.click("#jobs", "Previous")
	b.sees("#jobs", "21–40 of 43")

	const box = `document.querySelector("#jobs input").value`
	b.do(chromedp.Click(chromedp.CSS("#jobs input")), chromedp.KeyEvent("NIGHT batch"))
	b.lists("#jobs", "40 20")
	b.do(chromedp.Click(chromedp.CSS("h1")), chromedp.Focus(chromedp.CSS(`select[aria-label="Any state"]`)), chromedp.KeyEvent("c"))
	b.lists("#jobs", "40")
	b.await(box + ` === "NIGHT batch"`)
	b.do(chromedp.Focus(chromedp.CSS("#jobs input")))
	evaluate[bool](b, "history.go(-2), true")
	b.sees("#jobs", "21–40 of 43")
	b.await(box + ` === "" && document.querySelector("#jobs select").value === ""`)
	b.do(chromedp.KeyEvent("no such"))
	b.sees("#jobs", "No job matches")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.sees("#jobs", "1–20 of 43")

	b.visit("/?user=nobody")
	b.await(`document.querySelector('select[aria-label="Any user"]').value === "nobody"`)
	b.sees("#jobs", "No job matches")
}

func keepsThePlace(c *harness.Cluster, b *browser) {
	b.visit("/")
	b.sees("#jobs", "1–20 of 43")
	b.do(chromedp.Focus(chromedp.CSS(`#jobs a[href="#/jobs/26"]`)))
	c.Submit("--name", "newcomer", "true", ":::", "x")
	b.sees("#jobs", "newcomer")
	scrolled := evaluate[int](b, "scrollTo(0, 150), scrollY")
	b.do(chromedp.KeyEvent("\r"))
	b.sees("h1", "Job 26")
	b.click("main", "Workload")
	b.sees("#toast", "nothing to simulate yet")
	evaluate[bool](b, "history.back(), true")
	b.await(`document.querySelector("#jobs") && scrollY > 0 && scrollY === %d`, scrolled)
	c.Must(append([]string{"cancel", "41", "42", "43", "44"}, numbers(1, 39)...)...)
}

func pagesTasks(c *harness.Cluster, b *browser) {
	c.StartExecutor("node1", "--cpus", "1")
	c.StartExecutor("node10", "--cpus", "1")
	c.Run("wait", c.Submit(append([]string{"--name", "odd", "--require", "node1", "exit $(( {} % 2 * ({} % 16) ))", ":::"}, numbers(1, 70)...)...))
	b.visit("/jobs/odd?state=failed")
	b.sees("#tasks", "tasks 1–29")
	b.click("#tasks", "Next")
	b.sees("#tasks", "tasks 31–59")
	b.click("#tasks", "Next")
	b.lists("#tasks", "61 63 65 67 69")
	b.click("#tasks", "Previous")
	b.sees("#tasks", "tasks 31–59")
	b.click("#tasks", "Previous")
	b.sees("#tasks", "tasks 1–29")

	b.click("#failures", "Show all 8 causes")
	b.await(`[...document.querySelectorAll("#failures li")].filter(cause => cause.querySelector("a")).length === 8`)
	b.visit("/jobs/odd?state=running") // an ended job has no such button
	b.sees("#tasks [aria-current]", "running")
}

func findsHosts(c *harness.Cluster, b *browser) {
	c.Run("wait", c.Submit("--name", "both", "--require", "{}", "false", ":::", "node1", "node10"))
	b.visit("/jobs/both")
	b.await(`document.querySelectorAll("lane-plot").length === 2`)
	b.do(chromedp.EmulateViewport(1280, 300))
	defer b.do(chromedp.ResetViewport())
	b.click("#failures table", "node1")
	b.await(`document.querySelectorAll("lane-plot").length === 1 && Math.abs(document.querySelector("#timeline").getBoundingClientRect().top) < 50`)
	b.click("#timeline", "host node1 ×")
	b.await(`document.querySelectorAll("lane-plot").length === 2`)
	id := c.Executors()[0].ID
	b.visit("/executors?match=" + id[len(id)-4:])
	b.sees("#executors", "No executor matches")
}

func showsExactText(c *harness.Cluster, b *browser) {
	const script = "# a comment\nprintf '%s\\n' {}  >/dev/null\nyes 漢字 | head -n 9000 >&2; printf '10%%\\r50%%\\r100%%\\nthe \\377 end\\n' >&2; [ $MUSTER_ATTEMPT = 2 ]"
	c.Must("wait", c.Submit("--name", "exact", "--retries", "2", script, ":::", "a  b", "tab\tline\n\xff"))
	b.visit("/jobs/exact")
	b.await(`document.querySelector("#summary .command")?.innerText === %q`, script)
	b.await(`[...document.querySelectorAll("#tasks td code")].map(e => e.innerText).join("|") === %q`, `'a  b'|$'tab\tline\n\xff'`)
	b.visit("/jobs/exact/tasks/1")
	b.await(`document.querySelector("#input .copyable code")?.innerText.startsWith(%q)`, "# a comment\nprintf '%s\\n' 'a  b'  >/dev/null\n")
	b.sees("#attempt-1", "stderr · 61.5 KiB, the end shown")
	b.sees("#attempt-0", "Attempt 1 failed", "stderr · 61.5 KiB, only the end kept")
	b.await(`[...document.querySelectorAll(".output")].every(e => /^[漢字\n]+100%%\nthe \\xff end\n$/.test(e.textContent))`)
	b.await(`(e => e.scrollHeight > e.clientHeight && e.firstChild.getBoundingClientRect().bottom <= e.getBoundingClientRect().bottom)(document.querySelector(".output"))`)
}

func showsLongNames(c *harness.Cluster, b *browser) {
	const (
		host = "computehighmemoryrack12node0001.genomics.example.ac.uk"
		name = "nightly_whole_genome_alignment_of_the_2026_cohort"
		path = "/data/projects/cohort_2026/raw/sequencing_run_0412/S007_L001_R1.fq.gz"
	)
	c.StartExecutor(host, "--cpus", "1", "--rack", host)
	job := c.Submit("--name", name, "--pool", name, "--require", host, "false", ":::", path)
	c.Run("wait", job)
	// hidden lists the elements that clip their text or reach past the window, and the buttons that are too low for a finger.
	const hidden = `[...document.querySelectorAll("body > :is(header, main) *")].filter(e => !e.closest("svg, .axis") && e.checkVisibility() && (
		e.getBoundingClientRect().right > innerWidth ||
		getComputedStyle(e).overflowX !== "visible" && (e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight + 1) ||
		innerWidth < 800 && e.matches(".choices a, button, input, select") && e.offsetHeight < 36)).map(e => e.tagName + " " + e.textContent.slice(0, 40))`
	defer b.do(chromedp.ResetViewport())
	for address, text := range map[string]string{"/": name, "/executors": host, "/jobs/" + job: path, "/jobs/" + job + "/tasks/1": host, "/usage?by=pool": name} {
		b.visit(address)
		b.await(`location.hash === "#" + %q && document.querySelector("main").innerText.includes(%q)`, address, text)
		for _, width := range []int64{320, 390, 768, 1280} {
			b.do(chromedp.EmulateViewport(width, 800))
			var found []string
			func() {
				defer func() { b.t.Logf("%s at %d px hides %q", address, width, found) }()
				harness.Eventually(b.t, "all can be read", func() bool {
					found = evaluate[[]string](b, "%s", hidden)
					return len(found) == 0
				})
			}()
		}
	}
}
