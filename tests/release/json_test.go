package release

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

// addTypes notes the type of each member, such as "status[].id is a float64". A list's elements
// share one path, because their order and number may differ from run to run.
func (f facts) addTypes(path string, value any) {
	f[fmt.Sprintf("%s (%T)", path, value)] = true
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			f.addTypes(path+"."+name, member)
		}
	case []any:
		for _, element := range value {
			f.addTypes(path+"[]", element)
		}
	}
}

var printedLink = regexp.MustCompile(`web page: (http://127\.0\.0\.1:\d+)/\?token=(\w+)\n`)

// get returns what the driver's web server answers, which must have the given status.
func (c *cluster) get(path string, status int) string {
	c.t.Helper()
	link := c.awaitDriverSays(printedLink)
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, link[1]+path, nil)
	check(c.t, err)
	request.Header.Set("Authorization", "Bearer "+link[2])
	response, err := http.DefaultClient.Do(request)
	check(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(c.t, err)
	same(c.t, "the status of "+path, response.StatusCode, status)
	return string(body)
}

// members gives a cluster jobs that fill in the optional members too, and notes what every command and route prints.
func members(t *testing.T, versions mix) facts {
	c := startCluster(t, versions)
	script := fmt.Sprintf(`sleep 0.02; case {} in twice) [ $MUSTER_ATTEMPT = 2 ];; bad) echo why >&2; exit 4;; killed) kill -9 $$;; long) seq %d;; *) printf '\377';; esac`, longLines)
	c.submit("ended", "--retries", "2", "--prefer", "alpha", script, ":::", "twice", "bad", "killed", "long", "\377")
	c.submit("halted", "-j1", "--halt", "now,fail=1", "exit {}", ":::", "3", "0")
	c.submit("running", "--pool", "night", "-j1", "--mem", "1G", "--gpus", "0.5", "--resource", "licence=1", "--estimate", "1m", "--require", "alpha", gated, ":::", "a", "b")
	c.submit("blocked", "--after", "running", "--gang", "true", ":::", "x")
	c.expect(2, "wait", "ended")
	c.expect(3, "wait", "halted")
	c.awaitStarts("a")
	c.awaitCounts("running", 0, 1)

	found := facts{}
	note := func(name, text string) {
		values := parseValues(t, text)
		if len(values) == 0 {
			t.Fatalf("%s printed nothing", name)
		}
		for _, value := range values {
			found.addTypes(name+": ", value)
		}
	}
	for _, command := range []string{
		"status --json", "status ended --json", "status ended --tasks --json", "status running --tasks --json", "why running --json",
		"why blocked --json", "logs ended --json", "executors --json", "pools --json", "export ended", "export ended --format workload",
	} {
		note(command, c.must(strings.Fields(command)...))
	}
	note("wait --json", c.expect(2, "wait", "ended", "--json").Stdout)
	for _, route := range []string{
		"jobs", "jobs/ended", "jobs/running/why", "jobs/ended/tasks", "jobs/ended/tasks/2", "jobs/ended/tasks/4", "jobs/running/tasks/1",
		"jobs/ended/analysis", "jobs/ended/timeline", "jobs/running/timeline", "jobs/ended/export", "executors", "pools", "fleet", "overview",
	} {
		note(route, c.get("/api/v1/"+route, http.StatusOK))
	}
	note("jobs/99", c.get("/api/v1/jobs/99", http.StatusNotFound))
	same(t, "the route for output", c.get("/api/v1/jobs/ended/tasks/4/stdout", http.StatusOK), numbers(longLines))
	found.addTypes("export ended --format csv: ", parseTable(t, c.must("export", "ended", "--format", "csv"))[0])
	for _, metric := range regexp.MustCompile(`(?m)^# TYPE (muster_.*)$`).FindAllStringSubmatch(c.get("/metrics", http.StatusOK), -1) {
		found["/metrics: "+metric[1]] = true
	}
	note("run --json", c.must("run", "--json", "echo", ":::", "x"))
	return found
}

func TestJSONKeepsItsMembersAndTheirTypes(t *testing.T) {
	t.Parallel()
	want := members(t, mix{released, released, released})
	t.Logf("the release prints %d members", len(want))
	for _, versions := range append([]mix{{current, current, current}}, mixes...) {
		t.Run(versions.String(), func(t *testing.T) {
			t.Parallel()
			for _, missing := range want.missingFrom(members(t, versions)) {
				t.Error(missing)
			}
		})
	}
}
