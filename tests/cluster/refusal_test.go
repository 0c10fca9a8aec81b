package cluster

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/tests/harness"
)

func TestBadInputGetsOneLineWithTheCause(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.Write("other", node.NewSecret().Text())
	c.Write("password", "hunter2\n")
	c.Write("trace.jsonl", "{\"mode\": \n")
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	nobody := harness.FreeAddress(t)
	_, port, _ := net.SplitHostPort(c.Address)

	for name, test := range map[string]struct{ line, words string }{
		"a client with the wrong secret":    {"run --secret-file other true ::: x", "secret --secret-file"},
		"an executor with the wrong secret": {"executor --secret-file other", "secret --secret-file"},
		"a password for a secret":           {"executors --secret-file password", "password secret"},
		"a missing secret":                  {"executors --secret-file absent", "absent --secret-file"},
		"an unreachable driver":             {"run --driver " + nobody + " true ::: x", nobody + " driver"},
		"something else at the address":     {"executors --driver " + web.Listener.Addr().String(), "not muster"},
		"a malformed address":               {"executors --driver a:b:c", "a:b:c HOST:PORT"},
		"a taken port":                      {"driver --state new --listen " + c.Address, port + " --listen"},
		"a taken port on an executor":       {"executor --listen " + c.Address, port},
		"a wildcard to advertise":           {"executor --advertise 0.0.0.0:7100", "0.0.0.0:7100 host"},
		"a malformed trace":                 {"replay trace.jsonl", "trace.jsonl line"},
		"a missing trace":                   {"replay absent.jsonl", "absent.jsonl"},
		"a missing list":                    {"run echo :::: absent.txt", "absent.txt"},
		"a missing pool file":               {"driver --state new --pool-file absent.xml", "absent.xml"},
		"an executor with no core":          {"executor --cpus 0", "--cpus"},
		"a repeated GPU":                    {"executor --gpu-ids 1,1", "1,1 repeated"},
		"a mistyped command":                {"exectors", "executors"},
		"a mistyped flag":                   {"executors --jsno", "--json"},
		"a missing argument":                {"why", "job"},
	} {
		t.Run(name, func(t *testing.T) {
			shell := *c.Shell
			shell.T = t
			expectRefusal(t, shell.Run(strings.Fields(test.line)...), strings.Fields(test.words)...)
		})
	}
}

func TestATaskThatFitsNoExecutor(t *testing.T) {
	t.Parallel()
	expectRefusal(t, harness.NewShell(t).Run("run", "--gpu-ids", "0", "--gpus", "2", "true", ":::", "x"), "2 gpus", "1")

	c := harness.StartCluster(t)
	c.StartExecutor("small", "--gpus", "1")
	submitted := c.Run(over(140, "submit", "--gpus", "2", "true")...)
	if submitted.Exit != 0 || strings.Count(submitted.Stderr, "\n") != 1 || !strings.Contains(submitted.Stderr, "2 gpus; the largest executor has 1") {
		t.Fatalf("%+v", submitted)
	}
	c.AwaitWhy("1", "140 tasks want 2 gpus; the largest executor has 1")
	c.StartExecutor("large", "--gpus", "2")
	c.Must("wait", "1")
}

func TestAnOversizedTaskFailsAloneWithItsNumberAndSize(t *testing.T) {
	t.Parallel()
	got := harness.NewShell(t).Pipe("a\n"+strings.Repeat("x", 200_000)+"\nc\n", "run", "-k", "echo")
	if got.Exit != 1 || got.Stdout != "a\nc\n" || !strings.Contains(got.Stderr, "task 2 is 200004 bytes") {
		t.Fatalf("%.500v", got)
	}
}

func TestAMissingFolderFailsATaskNamingHostAndPath(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("far")
	got := c.Run("run", "--workdir", "/no/such/folder", "true", ":::", "x")
	if got.Exit != 1 || !strings.Contains(got.Stderr, "far") || !strings.Contains(got.Stderr, "/no/such/folder") {
		t.Fatalf("%+v", got)
	}
}
