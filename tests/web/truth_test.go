package web

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/muster/muster/tests/harness"
)

func TestThePageTellsTheTruthThroughTrouble(t *testing.T) {
	t.Parallel()
	follow(t,
		step{"no percentage without a total", showsOpenAndEmptyJobs},
		step{"time left is the same everywhere", showsTimeLeft},
		step{"a restart keeps start times, and shows who died meanwhile", outlastsARestart},
		step{"lost attempts are no stragglers", showsTheLossOfEveryExecutor},
		step{"a frozen driver is soon stale", noticesAFrozenDriver},
		step{"a sick host", showsASickHost},
		step{"which driver leads", showsTheLeader},
		step{"a browser without the token is told what to do", asksForTheToken},
	)
}

func showsOpenAndEmptyJobs(c *harness.Cluster, b *browser) {
	c.Submit("--name", "empty", "true", "::::", os.DevNull)
	command := c.Command("submit", "--name", "open", "true")
	input, err := command.StdinPipe()
	check(b.t, err)
	submitter := c.Spawn(command)
	_, err = input.Write([]byte("x\n"))
	check(b.t, err)
	b.sees("#jobs", "open waiting input open 1+", "empty succeeded no tasks")
	check(b.t, input.Close())
	submitter.Wait()
	c.Must("cancel", "open")
}

// executors has the processes that the steps share, by host.
var executors = map[string]*harness.Process{}

func showsTimeLeft(c *harness.Cluster, b *browser) {
	for _, host := range []string{"stays", "dies"} {
		executors[host] = c.StartExecutor(host, "--cpus", "1")
	}
	c.AwaitRunning(c.Submit("--name", "long", "--estimate", "1h", "sleep", ":::", "600", "600", "600", "600"), 2)
	b.sees("#jobs", "2 h left")
	mustContain(b.t, c.Must("status", "long"), "\nleft       2h0m\n")
	mustContain(b.t, c.Must("status"), " LEFT ", " 2h0m ")
	c.Must("pause", "long")
	b.click("#jobs", "why it waits")
	b.sees("#summary", "Time left – paused", "the job is paused")
	mustContain(b.t, c.Must("status", "long"), "\nleft       unknown: the job is paused")
	c.Must("resume", "long")
}

func outlastsARestart(c *harness.Cluster, b *browser) {
	startOn := func(host string) (started time.Time) {
		type attempt struct {
			Host    string
			Started time.Time
		}
		harness.Eventually(b.t, "a task runs on "+host, func() bool {
			for _, task := range []string{"1", "2"} {
				attempts := parse[struct{ Attempts []attempt }](b.t, siteOf(b.t, c.Driver).get("/api/v1/jobs/long/tasks/"+task)).Attempts
				if at := slices.IndexFunc(attempts, func(a attempt) bool { return a.Host == host }); at >= 0 {
					started = attempts[at].Started
				}
			}
			return !started.IsZero()
		})
		return started
	}
	before := startOn("stays")
	c.Driver.Kill()
	killed := time.Now()
	executors["dies"].Kill()
	b.sees("#notice", "No answer from the driver", "What you see is from")
	b.click("nav", "Executors")
	b.sees("main", "cannot be loaded until the driver answers")
	c.StartDriver()
	if after := startOn("stays"); after.Sub(before) > killed.Sub(before)/2 {
		b.t.Errorf("a task that started at %v has started at %v since the restart", before, after)
	}
	b.sees("#executors", "dies", "Gone since before the driver started", "lost")
	b.visit("/jobs/long")
	b.sees("#summary", "Time left 4 h")
	b.visit("/")
	b.sees("#trouble", "lost dies")
	b.offers("muster executor --driver " + c.Address + " --secret-file " + c.SecretFile())
	executors["dies"] = c.StartExecutor("dies", "--cpus", "1")
	b.await(`!document.querySelector("#trouble")`)
	c.Must("cancel", "long")
}

func showsTheLossOfEveryExecutor(c *harness.Cluster, b *browser) {
	job := c.Submit(append([]string{"sleep 0.2; :", ":::"}, numbers(1, 500)...)...)
	harness.Eventually(b.t, "tasks have ended", func() bool { return c.Status(job).Succeeded >= 2 })
	b.visit("/jobs/" + job)
	killed := time.Now()
	for _, executor := range executors {
		executor.Kill()
	}
	dead := time.Now()
	harness.Eventually(b.t, "why tells of the loss", func() bool {
		said := c.Must("why", job)
		if strings.Contains(said, "draining") || strings.Contains(said, "has joined") {
			b.t.Fatalf("why says: %s", said)
		}
		return strings.Contains(said, "no executor is left: the driver has lost 2 of them")
	})
	b.sees("main", "stalled", "Time left – cannot move", "no executor is left", "its executor was lost")
	b.lacks("#durations", "lost")
	for _, row := range table(b.t, c.Must("export", job, "--format", "csv")) {
		started, _ := time.Parse(time.RFC3339, row["started"])
		length, _ := time.ParseDuration(row["seconds"] + "s")
		// The driver gives an executor up 0.9 s after its connection has broken.
		if row["outcome"] == "lost" && started.Add(length).After(dead.Add(800*time.Millisecond)) {
			b.t.Errorf("an attempt that was killed at %v is said to have lasted: %v", killed, row)
		}
	}
	b.visit("/")
	b.sees("main", "Every executor has been lost", "why it waits")
	c.Must("cancel", job)
}

func noticesAFrozenDriver(c *harness.Cluster, b *browser) {
	c.Driver.Signal(syscall.SIGSTOP)
	b.sees("#connection", "disconnected")
	b.sees("#jobs", "long")
	c.Driver.Signal(syscall.SIGCONT)
	b.sees("#connection", "live")
}

func showsASickHost(c *harness.Cluster, b *browser) {
	temp := c.Path("temp")
	check(b.t, os.Mkdir(temp, 0o700))
	c.Env = append(c.Env, "TMPDIR="+temp)
	c.StartExecutor("ailing", "--cpus", "1")
	c.Env = c.Env[:len(c.Env)-1]
	check(b.t, os.RemoveAll(temp))
	c.Write("temp", "")
	c.Write("input", "")
	c.Submit("--transferfile", "{}", "cat", ":::", "input")
	b.sees("#trouble", "sick ailing", temp)
	c.Must(b.offers("muster drain ailing-")...)
	b.await(`!document.querySelector("#trouble").innerText.includes("ailing")`)
}

func showsTheLeader(c *harness.Cluster, b *browser) {
	b.sees("#driver", "("+c.Address+") has led since", "no standby")
	page := strings.TrimPrefix(siteOf(b.t, c.Driver).root, "http://")
	c.Start("driver", "--standby", "--state", c.StateDir, "--listen", harness.OwnLoopback()+":0", "--http", page)
	b.sees("#driver", "Standing by")
	drivers, err := c.Client().Drivers(b.t.Context())
	check(b.t, err)
	c.Driver.Kill()
	b.sees("#driver", "("+drivers[1].Addresses[0]+") has led since", "no standby")
}

func asksForTheToken(_ *harness.Cluster, b *browser) {
	other := siteOf(b.t, harness.StartCluster(b.t, "--http", "127.0.0.1:0").Driver)
	b.do(chromedp.Navigate(other.root))
	b.sees("main", "This page needs its token")
	b.await(`getComputedStyle(document.querySelector("main")).maxWidth !== "none"`)
	b.do(chromedp.Focus(chromedp.CSS("input")), chromedp.KeyEvent(other.token+"\r"))
	harness.Eventually(b.t, "the page opens", func() bool { // a script fails while the browser is between pages
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		return err == nil && strings.Contains(text, "No jobs yet")
	})
}
