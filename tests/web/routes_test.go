package web

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/muster/muster/tests/harness"
)

// finishedJob runs five tasks on two hosts. "twice" succeeds on its second attempt, "=bad" never, and "long" prints a megabyte.
func finishedJob(t *testing.T) (*harness.Cluster, *site) {
	t.Helper()
	c := harness.StartCluster(t, "--http", "127.0.0.1:0")
	c.StartExecutor("a", "--cpus", "2", "--rack", "r1")
	c.StartExecutor("b", "--cpus", "2", "--rack", "r2")
	const script = `case {} in twice) [ $MUSTER_ATTEMPT = 2 ];; =bad) exit 4;; long) seq 170000;; esac`
	job := c.Submit("--name", "mixed", "--pool", "night", "--retries", "2", "--prefer", "a", "--locality-wait", "0", script, ":::", "x", "twice", "=bad", "long", "y")
	if result := c.Run("wait", job); result.Exit != 1 {
		t.Fatalf("%+v", result)
	}
	return c, siteOf(t, c.Driver)
}

func TestAFinishedJob(t *testing.T) {
	t.Parallel()
	c, s := finishedJob(t)
	for name, test := range map[string]func(*testing.T, *harness.Cluster, *site){
		"routes give what --json prints":   sameAsCommands,
		"bad requests name their cause":    badRequests,
		"long output is cut but reachable": longOutput,
		"metrics count its tasks":          metrics,
		"exports as a trace":               exportTrace,
		"exports as a table":               exportTable,
		"exports as a workload":            exportWorkload,
	} {
		t.Run(name, func(t *testing.T) {
			c.T, s.t = t, t
			test(t, c, s)
		})
	}
	c.T = t
	c.Driver.Kill()
	c.StartDriver()
	if s = siteOf(t, c.Driver); !strings.Contains(s.get("/api/v1/jobs/1/analysis"), `"tasks_read":5,"attempts":7,"retries":2`) {
		t.Errorf("after a restart: %s", s.get("/api/v1/jobs/1/analysis"))
	}
}

func sameAsCommands(t *testing.T, c *harness.Cluster, s *site) {
	for route, command := range map[string]string{"jobs": "status", "jobs/mixed": "status 1", "executors": "executors", "pools": "pools"} {
		served, printed := s.get("/api/v1/"+route), c.Must(strings.Fields(command+" --json")...)
		if !reflect.DeepEqual(parse[any](t, served), parse[any](t, printed)) {
			t.Errorf("%s serves %s\n%s prints %s", route, served, command, printed)
		}
	}
}

func badRequests(t *testing.T, c *harness.Cluster, s *site) {
	for route, want := range map[string]string{
		"jobs/9":                        "404 there is no job 9",
		"jobs/1/tasks/6":                "404 job 1 has no task",
		"jobs/1/tasks/0":                "404 job 1 has no task",
		"jobs/1/tasks/1/stdin":          "404 there is no stream",
		"jobs?limit=-1":                 "400 limit is",
		"jobs?state=asleep":             "400 state is",
		"jobs/1/tasks?after=1&before=3": "400 before is",
		"usage?by=host":                 "400 usage cannot be listed",
		"jobs/1/tasks?state=asleep":     "400 there is no state",
		"jobs/1/timeline?from=NaN":      "400 from is",
		"jobs/1/timeline?order=size":    "400 order is",
		"fleet?state=asleep":            "400 state is",
		"jobs/1/export?format=xml":      "400 there is no format",
		"job":                           "404 there is no such route",
	} {
		r := s.request(http.MethodGet, "/api/v1/"+route, s.bearer())
		mustContain(t, fmt.Sprint(r.status, " ", parse[struct{ Error string }](t, r.body).Error), want)
	}
	if r := c.Run("export", "1", "--format", "xml"); r.Exit != 255 || r.Stdout != "" || !strings.Contains(r.Stderr, "trace, csv or workload") {
		t.Errorf("%+v", r)
	}
	unstarted := c.Submit("--pool", "night", "--cpus", "99", "true", ":::", "x")
	c.Must("cancel", unstarted)
	mustContain(t, c.Run("export", unstarted, "--format", "workload").Stderr, "nothing to simulate")
	c.Must("rm", unstarted)
}

func longOutput(t *testing.T, c *harness.Cluster, s *site) {
	task := s.get("/api/v1/jobs/1/tasks/4")
	if mustContain(t, task, `170000\n","cut":true`); len(task) > 64<<10 {
		t.Errorf("the task takes %d bytes", len(task))
	}
	if whole := s.get("/api/v1/jobs/1/tasks/4/stdout"); whole != c.Must("logs", "1", "--task", "4") {
		t.Errorf("the whole output has %d bytes and differs from the log", len(whole))
	}
}

func metrics(t *testing.T, c *harness.Cluster, s *site) {
	waiting := c.Submit("--pool", "day", "--cpus", "99", "true", ":::", "x", "y")
	defer c.Must("cancel", waiting)
	harness.Eventually(t, "a commit is timed", func() bool { return !strings.Contains(s.get("/metrics"), "muster_commit_seconds_count 0\n") })
	text := s.get("/metrics")
	mustContain(t, text,
		`muster_tasks_ended_total{pool="night",state="succeeded"} 4`+"\n", `muster_tasks_ended_total{pool="night",state="failed"} 1`+"\n",
		`muster_tasks{pool="day",state="waiting"} 2`+"\n", `muster_executors{state="active"} 2`+"\n", "muster_cores 4\n",
		"muster_scheduling_delay_seconds_count 7\n", "muster_commit_seconds_count")
	placed := 0
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "muster_attempts_placed_total{") {
			placed += parse[int](t, strings.Fields(line)[1])
		}
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 || placed != 7 {
		t.Errorf("%d attempts have a locality; lint: %v, %v", placed, problems, err)
	}
}

func exportTrace(t *testing.T, c *harness.Cluster, s *site) {
	text := c.Must("export", "mixed")
	if text != s.get("/api/v1/jobs/1/export") {
		t.Error("the route and the command differ")
	}
	type event struct {
		Name, Ph, Cat string
		Ts, Dur       float64
		Pid, Tid      int
	}
	events := parse[struct{ TraceEvents []event }](t, text).TraceEvents
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.Ts, b.Ts) })
	var attempts []string
	named, ends := map[[2]int]bool{}, map[int]float64{}
	for _, e := range events {
		if e.Ph == "M" {
			named[[2]int{e.Pid, e.Tid}] = true
			continue
		}
		if e.Ph != "X" || e.Dur <= 0 || !named[[2]int{e.Pid, 0}] || !named[[2]int{e.Pid, e.Tid}] || e.Ts < ends[e.Tid] {
			t.Errorf("bad event %+v", e)
		}
		ends[e.Tid], attempts = e.Ts+e.Dur, append(attempts, e.Name+" "+e.Cat)
	}
	sameSet(t, attempts, "task 1 succeeded", "task 2 failed", "task 2 succeeded", "task 3 failed", "task 3 failed", "task 4 succeeded", "task 5 succeeded")
}

func sameSet(t *testing.T, got []string, want ...string) {
	t.Helper()
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func exportTable(t *testing.T, c *harness.Cluster, _ *site) {
	rows, err := csv.NewReader(strings.NewReader(c.Must("export", "1", "--format", "CSV"))).ReadAll()
	check(t, err)
	var got []string
	for _, row := range rows[1:] {
		var cells []string
		for _, column := range []string{"task", "attempt", "final", "exit_code", "args"} {
			cells = append(cells, row[slices.Index(rows[0], column)])
		}
		got = append(got, strings.Join(cells, " "))
	}
	sameSet(t, got, "1 1 true 0 x", "2 1 false 1 twice", "2 2 true 0 twice", "3 1 false 4 '=bad", "3 2 true 4 '=bad", "4 1 true 0 long", "5 1 true 0 y")
}

func exportWorkload(t *testing.T, c *harness.Cluster, _ *site) {
	workload := c.Must("export", "1", "--format", "workload")
	mustContain(t, workload, `{"name":"a","rack":"r1","cpus":2,"speed":1}`, `"name":"mixed"`, `"prefer":["a"]`)
	result := c.Pipe(workload, "simulate", "-", "--policy", "muster", "--json")
	if got := parse[struct{ Jobs, Attempts int }](t, result.Stdout); got.Jobs != 1 || got.Attempts != 5 {
		t.Errorf("%+v", result)
	}
}

func TestARetryCountsItsAttemptsAndNotItsWait(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--http", "127.0.0.1:0")
	c.StartExecutor("a", "--cpus", "1")
	job := c.Submit("test -e", ":::", "mended")
	c.Run("wait", job)
	first := c.Status(job)
	c.Write("mended", "")
	retried := time.Now()
	c.Must("retry", job)
	c.Must("wait", job)
	c.Driver.Kill()
	c.StartDriver()
	status := c.Status(job)
	analysis := parse[struct {
		Retries int
		Elapsed float64 `json:"elapsed_seconds"`
	}](t, siteOf(t, c.Driver).get("/api/v1/jobs/1/analysis"))
	most := first.Ended.Sub(first.Submitted) + status.Ended.Sub(retried)
	if analysis.Retries != 1 || analysis.Elapsed <= 0 || analysis.Elapsed > most.Seconds() {
		t.Errorf("%+v, but the two runs took at most %v", analysis, most)
	}
	rows := table(t, c.Must("export", job, "--format", "csv"))
	sameSet(t, []string{rows[0]["attempt"] + rows[0]["outcome"], rows[1]["attempt"] + rows[1]["outcome"]}, "1failed", "2succeeded")
}

func TestExportsHaveArgumentsForAttemptsThatWereNoResult(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--http", "off")
	c.StartExecutor("a", "--cpus", "2")
	c.StartExecutor("b", "--cpus", "2")
	raced := c.Submit(append([]string{"--speculate", "[ {} = 1 ] && mkdir taken && exec sleep 600; sleep 0.05", ":::"}, numbers(1, 12)...)...)
	c.Must("wait", raced)
	waiting := c.Submit("--retries", "2", "--retry-delay", "1h", "false", ":::", "1")
	for job, attempts := range map[string]int{raced: 13, waiting: 1} {
		var rows []map[string]string
		harness.Eventually(t, "all attempts are recorded", func() bool {
			rows = table(t, c.Must("export", job, "--format", "csv"))
			return len(rows) >= attempts
		})
		for _, row := range rows {
			if row["args"] != row["task"] {
				t.Errorf("job %s: %v", job, row)
			}
		}
		if trace := c.Must("export", job); strings.Count(trace, `"args":["`) != strings.Count(trace, `"ph":"X"`) {
			t.Errorf("job %s: %s", job, trace)
		}
	}
}

func TestJobsAreFilteredOnTheServer(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--http", "127.0.0.1:0")
	c.StartExecutor("a", "--cpus", "1")
	c.Must("wait", c.Submit("--name", "Align", "--pool", "night", "echo", ":::", "x"))
	c.Run("wait", c.Submit("--name", "align-2", "false", ":::", "x"))
	c.AwaitRunning(c.Submit("--pool", "night", "sleep", ":::", "600"), 1)
	c.Must("pause", c.Submit("true", ":::", "x"))
	finds := func(cases map[string]string) {
		t.Helper()
		for query, want := range cases {
			if got := fmt.Sprint(parse[[]struct{ ID int }](t, siteOf(t, c.Driver).get("/api/v1/jobs?"+query))); got != want {
				t.Errorf("%s finds %s, want %s", query, got, want)
			}
		}
	}
	finds(map[string]string{
		"search=ALIGN": "[{2} {1}]", "search=align&before=2": "[{1}]", "search=align&limit=1": "[{2}]", "search=night+sleep": "[{3}]", "search=4": "[{4}]",
		"name=Align": "[{1}]", "pool=night": "[{3} {1}]", "pool=night&unfinished=true": "[{3}]", "user=" + c.Status("1").User + "&state=failed": "[{2}]",
		"user=nobody": "[]", "state=running": "[{3}]", "state=waiting": "[{4}]", "state=paused": "[{4}]", "state=unfinished": "[{4} {3}]",
	})
	c.Must("retry", "2")
	c.Must("update", "4", "--pool", "night")
	c.Must("rm", "1")
	finds(map[string]string{"state=failed": "[]", "state=waiting": "[{4} {2}]", "pool=night": "[{4} {3}]"})
}
