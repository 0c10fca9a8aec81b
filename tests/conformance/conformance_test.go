// Package conformance checks the scheduling core against decisions recorded from Spark.
package conformance

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/muster/muster/scheduler/sim"
)

var folder = flag.String("traces", "traces", "the folder of traces")

func parse(t *testing.T, text []byte) (lines []map[string]any) {
	t.Helper()
	for line := range bytes.Lines(text) {
		var members map[string]any
		if err := json.Unmarshal(line, &members); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, members)
	}
	return lines
}

func TestReplayDecidesAsSparkDid(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(*folder, "*.jsonl"))
	if len(paths) == 0 {
		t.Fatalf("no traces in %s", *folder)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var given, printed bytes.Buffer
			var expected []any
			for _, line := range parse(t, text) {
				expected = append(expected, line["expect"])
				delete(line, "expect")
				if err := json.NewEncoder(&given).Encode(line); err != nil {
					t.Fatal(err)
				}
			}
			if err := sim.Replay(&given, &printed); err != nil {
				t.Fatal(err)
			}
			outcomes := parse(t, printed.Bytes())
			if len(outcomes) != len(expected)-1 {
				t.Fatalf("%d outcomes for %d operations", len(outcomes), len(expected)-1)
			}
			for i, got := range outcomes {
				if want := expected[i+1]; !reflect.DeepEqual(got, want) {
					t.Fatalf("line %d:\n got %v\nwant %v", i+2, got, want)
				}
			}
		})
	}
}

const (
	config = `{"mode": "fifo", "cpus_per_task": 1, "max_failures": 1}` + "\n"
	submit = `{"at": 5, "op": "submit", "task_set": 1, "tasks": [{}]}` + "\n"
)

func offers(list string) string { return `{"at": 5, "op": "offers", "offers": [` + list + "]}\n" }

func TestMalformedTraceIsRefusedInOneLine(t *testing.T) {
	const offer = `{"executor": "e", "host": "h", "cores": 1}`
	for _, c := range []struct{ trace, want string }{
		{"", "the trace is empty"},
		{submit, `line 1: in the configuration that starts a trace: unknown member "at"`},
		{"{}", `"mode" is ""; give fifo or fair`},
		{`{"mode": "fair", "max_failures": 1}`, `"cpus_per_task" is missing or 0`},
		{`{"mode": "fair", "pools": [{"name": "p"}, {"name": "p"}]}`, `pool "p" is configured twice`},
		{config + "null", "line 2: each line must be one whole JSON object"},
		{config + submit[:20], "line 2: unexpected EOF"},
		{config + `{"at": 1, "op": "check_speculation"} {}`, "line 2: text follows the object"},
		{config + `{"op": "cancel"}`, `line 2: an operation needs "at"`},
		{config + `{"at": 1e30, "op": "cancel"}`, `line 2: "at" is 1e+30`},
		{config + `{"at": 1, "op": "jump"}`, `line 2: "op" is "jump"`},
		{config + `{"at": 1, "op": "finish"}`, `line 2: finish needs "task_id"`},
		{config + `{"at": 1, "op": "finish", "task_id": "0"}`, `line 2: "task_id" must be a whole number, not string`},
		{config + `{"at": 1, "op": "fail", "task_id": 0, "reason": "why"}`, `line 2: "reason" is "why"`},
		{config + `{"at": 1, "op": "submit", "task_set": 1, "tasks": []}`, `line 2: submit needs "tasks"`},
		{config + `{"at": 1, "op": "submit", "task_set": 1, "cpus": 0, "tasks": [{}]}`, `line 2: "cpus" is missing or 0`},
		{config + `{"at": 1, "op": "submit", "task_set": 1, "tasks": [{"prefer": [{}]}]}`, "line 2: a preference names no host"},
		{config + submit + "\n" + submit, "line 4: task set 1 has already been submitted"},
		{config + submit + `{"at": 4, "op": "check_speculation"}`, `line 3: "at" goes back from 5 to 4`},
		{config + offers(offer+","+offer), `line 2: executor "e" is offered twice`},
		{config + offers(`{"executor": "e", "host": "h"}`), `line 2: an offer needs "executor", "host" and "cores"`},
		{config + offers(offer) + offers(`{"executor": "e", "host": "g", "cores": 1}`), `line 3: executor "e" moves from host "h" to "g"`},
	} {
		err := sim.Replay(strings.NewReader(c.trace), &bytes.Buffer{})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\n got %v\nwant %s", c.trace, err, c.want)
		}
	}
}

func FuzzReplayNeverPanics(f *testing.F) {
	paths, _ := filepath.Glob("traces/*-001.jsonl")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, trace []byte) {
		if err := sim.Replay(bytes.NewReader(trace), &bytes.Buffer{}); err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("an error of several lines: %v", err)
		}
	})
}
