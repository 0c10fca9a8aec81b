package web

import (
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/muster/muster/tests/harness"
)

func TestThePageOfACluster(t *testing.T) {
	t.Parallel()
	follow(t,
		step{"starts empty", startsEmpty},
		step{"shows failures, a straggler and a lost executor", showsTrouble},
		step{"works by pointer", worksByPointer},
		step{"works by keyboard", worksByKeyboard},
		step{"shows markup and escapes as text", showsText},
		step{"fits a narrow screen", fitsANarrowScreen},
		step{"has two themes", hasTwoThemes},
		step{"serves a local run, and outlives it", servesALocalRun},
	)
}

func startsEmpty(c *harness.Cluster, b *browser) {
	b.sees("main", "The cluster has no executor", "--secret-file "+c.SecretFile(), "No jobs yet")
	if address := evaluate[string](b, "location.href + document.cookie"); strings.Contains(address, "token") || strings.Contains(address, "muster") {
		b.t.Errorf("scripts and the history can see the token: %s", address)
	}
	b.visit("/jobs/9")
	b.sees("main", "there is no job 9")
}

func showsTrouble(c *harness.Cluster, b *browser) {
	c.Write("work", `#!/bin/sh
[ $MUSTER_HOST = doomed ] && exec sleep 600
[ $1 = 5 ] && { echo "disk on fire" >&2; exit 3; }
[ $1 = 7 ] && exec sleep 600
sleep 0.05; echo "did $1"`)
	doomed := c.StartExecutor("doomed", "--cpus", "1", "--rack", "r2")
	args := []string{"--name", "render", "--retries", "2", "./work", ":::"}
	for i := range 12 {
		args = append(args, strconv.Itoa(i+1))
	}
	c.Submit(args...)
	b.visit("/jobs/1")
	b.sees("#why", "11 tasks want 1 cpu")
	b.awaitPaint("doomed", "running")

	c.StartExecutor("steady", "--cpus", "3", "--rack", "r1")
	doomed.Kill()
	b.sees("#summary", "Succeeded 10 of 12 Failed 1 Running 1")
	b.sees("#failures", "2× exit 3 1 task failed for good; 1 was queued for a retry; only on steady. See task 5 disk on fire",
		"1× its executor was lost 1 was queued for a retry; only on doomed", "doomed 100% 1 of 1")
	b.await(`[...document.querySelectorAll("#durations li")].some(row => /7 7\s+steady\s+running.*straggler/s.test(row.innerText))`)
	b.offers("muster requeue 1 --tasks 7")
	b.awaitPaint("doomed", "lost")
	for _, state := range []string{"succeeded", "failed", "straggler"} {
		b.awaitPaint("steady", state)
	}
	b.visit("/executors")
	b.sees("#executors tbody tr:nth-child(1)", "steady", "active 1 / 3 r1")
	b.sees("#executors tbody tr:nth-child(2)", "doomed", "lost 0 / 1 r2")
	b.visit("/")
	b.sees("main", "1 of 3 on 1 executor", "1 render running 91%", "default 1 1 1")
}

func worksByPointer(_ *harness.Cluster, b *browser) {
	b.visit("/jobs/1")
	x, y := b.awaitPaint("doomed", "lost")
	b.do(chromedp.MouseEvent("mouseMoved", x, y))
	b.sees("#tip", "Task 1 executor lost")
	b.do(chromedp.MouseEvent("mousePressed", x, y, chromedp.ButtonLeft), chromedp.MouseEvent("mouseReleased", x+40, y, chromedp.ButtonLeft))
	b.await(`location.hash.includes("from=") && document.querySelector("[aria-label='Zoom out'][href]")`)
	b.do(chromedp.MouseClickXY(b.awaitPaint("doomed", "lost")))
	b.sees("main", "Task 1 succeeded", "Attempt 2 succeeded steady", "did 1", "Attempt 1 lost its executor was lost doomed")
}

func worksByKeyboard(_ *harness.Cluster, b *browser) {
	b.visit("/jobs/1")
	b.sees("#tasks", "failed 1")
	b.tabTo("Locality")
	b.do(chromedp.KeyEvent("\r"))
	b.awaitPaint("steady", "none")
	if focus := evaluate[string](b, "document.activeElement.innerText"); focus != "Locality" {
		b.t.Errorf("a refresh moved the focus to %.40q", focus)
	}
	b.tabTo("failed 1")
	b.do(chromedp.KeyEvent("\r"))
	b.sees("#tasks tbody tr", "5 5 failed steady 2", "exit 3")
	b.tabTo("Go to task")
	b.do(chromedp.KeyEvent("5\r"))
	b.sees("#attempt-1", "Attempt 2 failed exit 3", "disk on fire")
}

const (
	hostile = "<img src=x onerror=alert(1)></code><b id=injected>\x1b[31m\u202e"
	asText  = `<img src=x onerror=alert(1)></code><b id=injected>\x1b[31m\u202e`
)

var hostilePages = map[string]int{"/": 2, "/jobs/2": 7, "/jobs/2/tasks/1": 5, "/executors": 2}

func showsText(c *harness.Cluster, b *browser) {
	c.StartExecutor(hostile, "--cpus", "1", "--rack", hostile, "--resource", "odd=1")
	c.Submit("--name", hostile, "--pool", hostile, "--resource", "odd=1", "echo {}; echo {} >&2; [ {#} = 2 ] && sleep 600", ":::", hostile, "x")
	for address, places := range hostilePages {
		b.visit(address)
		b.await(`document.title.startsWith(%q) && document.querySelector("main").innerText.split(%q).length > %d`, titleOf(address), asText, places)
		if evaluate[bool](b, `!!document.querySelector("main img, #injected") || /[\x1b\u202e]/.test(document.title + document.body.innerText)`) {
			b.t.Errorf("%s interprets a user's text", address)
		}
	}
}

func titleOf(address string) string {
	return map[string]string{"/": "Overview", "/jobs/2": "Job 2", "/jobs/2/tasks/1": "Task 1", "/executors": "Executors"}[address]
}

func fitsANarrowScreen(_ *harness.Cluster, b *browser) {
	b.do(chromedp.EmulateViewport(360, 700))
	defer b.do(chromedp.ResetViewport())
	for address := range hostilePages {
		b.visit(address)
		b.await("document.title.startsWith(%q)", titleOf(address))
		if width := evaluate[int](b, "document.documentElement.scrollWidth"); width > 360 {
			b.t.Errorf("%s is %d pixels wide", address, width)
		}
	}
}

func hasTwoThemes(_ *harness.Cluster, b *browser) {
	const isDark = `(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128)`
	b.visit("/jobs/1")
	b.prefer("light")
	b.await("!" + isDark)
	b.prefer("dark")
	b.await(isDark)
	b.awaitPaint("doomed", "lost")
	// The chosen theme must be in force before there is anything to paint.
	const noteFirstTheme = `new MutationObserver(() => document.body && (window.firstTheme ??= document.documentElement.dataset.theme ?? "none"))
		.observe(document, {childList: true, subtree: true})`
	_, err := chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: noteFirstTheme})
	check(b.t, err)
	b.do(chromedp.Click(chromedp.CSS("#theme")), chromedp.Reload())
	b.await(`window.firstTheme === "light"`)
	b.sees("#connection", "live")
	b.await("!" + isDark)
}

func servesALocalRun(_ *harness.Cluster, b *browser) {
	shell := harness.NewShell(b.t)
	run := shell.Start("run", "--http", "127.0.0.1:0", "-j", "2", "until [ -e {} ]; do sleep 0.05; done; [ {} = . ] || ! echo broken", ":::", ".", "gate")
	b.do(chromedp.Navigate(siteOf(b.t, run).link + "#/jobs/1"))
	b.sees("#summary", "Succeeded 1 of 2 Failed 0 Running 1")
	b.visit("/jobs/1/tasks/2")
	b.sees("main", "Its output appears here when it ends")
	b.lacks("main", "muster logs")
	b.visit("/")
	b.sees("#jobs", "running 50%")
	shell.Write("gate", "")
	if result := run.Wait(); result.Exit != 1 || result.Stdout != "broken\n" {
		b.t.Errorf("%+v", result)
	}
	b.sees("#notice", "The run has ended")
	b.sees("#jobs", "failed 100%", "took")
	b.sees("#jobs .bad", "1")
	b.click("#jobs tbody", "until")
	b.click("#failures li", "2")
	b.sees("main", "Task 2 failed", "broken")
}
