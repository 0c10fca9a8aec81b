package run

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/client"
)

func parse(t *testing.T, line string) (*options, []string) {
	t.Helper()
	o, set := new(options), pflag.NewFlagSet("run", pflag.ContinueOnError)
	o.define(set)
	if err := set.Parse(strings.Fields(line)); err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return o, set.Args()
}

func TestSpellingsMeanTheSame(t *testing.T) {
	for _, lines := range [][]string{
		{"-j4", "-j 4", "-P4", "--jobs=4", "--max-procs 4", "--maxprocs 4", "--JOBS 4"},
		{"-k", "--keep-order", "--keeporder", "--keep", "--no-keep-order -k", "--will-cite --gnu -k"},
		{"--lb", "--line-buffer", "--linebuffered", "-u --lb"},
		{"-C ,", "-C,", "--colsep ,", "--col-sep=,"},
		{"--bar", "--eta", "--progress"},
		{"--halt 2", "--halt now,fail=1", "--halt-on-error NOW,fail"},
		{"--timeout 90", "--timeout 1m30s", "--timeout 1.5M"},
		{"--block 1M", "--block-size 1024K", "--blocksize 1048576", "--block 1MiB"},
		{"-N 2k", "--max-replace-args 2000"},
		{"--block 2m", "--block 2000k"},
	} {
		want, _ := parse(t, lines[0])
		for _, line := range lines[1:] {
			got, _ := parse(t, line)
			if got.typed, want.typed = nil, nil; !reflect.DeepEqual(got, want) || reflect.DeepEqual(got, new(options)) {
				t.Errorf("%s gives %+v, but %s gives %+v", line, got, lines[0], want)
			}
		}
	}
}

func TestNoLackingOptionIsAlsoDefined(t *testing.T) {
	set := pflag.NewFlagSet("run", pflag.ContinueOnError)
	known := new(options).define(set)
	for _, group := range lacking {
		for name := range strings.FieldsSeq(group.names) {
			typed := "--" + name
			if len(name) == 1 {
				typed = "-" + name
			}
			if err := known.explain(set.Parse([]string{typed})); err == nil || !strings.Contains(err.Error(), typed+" ") {
				t.Errorf("%s: %v", typed, err)
			}
		}
	}
}

func TestJobsAreCountedFromTheCores(t *testing.T) {
	for text, want := range map[string]int{"3": 3, "0": 0, "200%": 16, "30%": 3, "0%": 1, "+2": 10, "+0": 8, "-1": 7, "-20": 1} {
		if j, err := parseJobs(text); err != nil || j.slots(8) != want {
			t.Errorf("-j %s gives %d, %v; want %d", text, j.slots(8), err, want)
		}
	}
	for _, text := range []string{"", "%", "NaN", "Inf", "1e99", "-5%", "jobs.txt"} {
		if _, err := parseJobs(text); err == nil {
			t.Errorf("-j %s is accepted", text)
		}
	}
}

func TestHaltRules(t *testing.T) {
	for text, want := range map[string]*client.Halt{
		"never":         nil,
		"0":             nil,
		"-1":            {OnSuccess: true, Count: 1},
		"20%":           {OnFailure: true, Percent: 20},
		"now,done=3":    {Now: true, OnFailure: true, OnSuccess: true, Count: 3},
		"soon,fail=.5%": {OnFailure: true, Percent: 0.5},
	} {
		if got, err := parseHalt(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "now", "fail=1", "now,fail=0", "now,fail=-1", "now,fail=101%", "now,fail=NaN%", "later,fail=1"} {
		if _, err := parseHalt(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestEnvironmentIsResolved(t *testing.T) {
	t.Setenv("COLOUR", "red")
	t.Setenv("SHAPE", "round")
	t.Setenv("BASH_FUNC_work%%", "() { :; }")
	t.Setenv("MUSTER_SECRET_FILE", "secret")

	entries, unset, err := resolveEnv([]string{"COLOUR,work,ABSENT", "COLOUR=a,b=c"})
	if want := []string{"BASH_FUNC_work%%=() { :; }", "COLOUR=a,b=c"}; err != nil || !slices.Equal(entries, want) || !slices.Equal(unset, []string{"ABSENT"}) {
		t.Errorf("got %q, unset %q, %v", entries, unset, err)
	}
	all, _, _ := resolveEnv([]string{"all"})
	if !slices.Contains(all, "SHAPE=round") || slices.Contains(all, "MUSTER_SECRET_FILE=secret") {
		t.Errorf("all is %q", all)
	}
	got := unsent([]string{"ABSENT", "COLOUR", "PATH", "SHAPE"}, []string{"cd x;work", "{}"}, []string{"COLOUR=red"})
	if !slices.Equal(got, []string{"SHAPE", "work"}) {
		t.Errorf("unsent: %q", got)
	}
}
