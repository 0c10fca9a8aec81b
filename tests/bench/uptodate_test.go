package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

// samples is how many files go through the two steps of cp, which makes twice as many tasks.
const samples = 5000

// twoSteps has each tool's command for the same work. The files of each go to folders of its own.
var twoSteps = map[string]string{
	"make":  "make -s -j2",
	"ninja": "ninja -j2 >/dev/null",
	"graph": "muster run -j2 --graph graph.jsonl",
	"templates": "muster run -j2 --input in/{} --output templates/a/{} cp in/{} templates/a/{} :::: names && " +
		"muster run -j2 --input templates/a/{} --output templates/b/{} cp templates/a/{} templates/b/{} :::: names",
}

func prepareTwoSteps(b *testing.B) *harness.Shell {
	harness.Need(b, "make")
	harness.Need(b, "ninja")
	s := harness.NewShell(b)
	var names, all, rules, ninja, graph strings.Builder
	for i := range samples {
		name := fmt.Sprintf("s%d", i)
		s.Write("in/"+name, name)
		fmt.Fprintln(&names, name)
		fmt.Fprintf(&all, " make/b/%s", name)
		for _, step := range [][2]string{{"in/", "TOOL/a/"}, {"TOOL/a/", "TOOL/b/"}} {
			paths := func(tool string) []any {
				return []any{strings.Replace(step[0], "TOOL", tool, 1) + name, strings.Replace(step[1], "TOOL", tool, 1) + name}
			}
			fmt.Fprintf(&rules, "%[2]s: %[1]s\n\tcp %[1]s %[2]s\n", paths("make")...)
			fmt.Fprintf(&ninja, "build %[2]s: cp %[1]s\n", paths("ninja")...)
			fmt.Fprintf(&graph, `{"command": "cp %[1]s %[2]s", "inputs": ["%[1]s"], "outputs": ["%[2]s"]}`+"\n", paths("graph")...)
		}
	}
	s.Write("names", names.String())
	s.Write("Makefile", "MAKEFLAGS += -r\nall:"+all.String()+"\n"+rules.String())
	s.Write("build.ninja", "rule cp\n  command = cp $in $out\n"+ninja.String())
	s.Write("graph.jsonl", graph.String())
	return s
}

// build runs a tool, from nothing if fresh is set, and checks that all the files are there.
func build(b *testing.B, s *harness.Shell, tool string, fresh bool) time.Duration {
	b.Helper()
	if fresh {
		costOfScript(b, s, fmt.Sprintf("rm -rf %[1]s && mkdir -p %[1]s/a %[1]s/b", tool), "")
	}
	elapsed := costOfScript(b, s, twoSteps[tool], "").elapsed
	costOfScript(b, s, "ls "+tool+"/b | wc -l", fmt.Sprint(samples))
	return elapsed
}

// compareBuilds runs muster's form and its peers in turn, so that all meet the same noise.
func compareBuilds(b *testing.B, s *harness.Shell, form string, fresh bool) {
	b.Helper()
	took := map[string]time.Duration{}
	for b.Loop() {
		for _, tool := range []string{form, "make", "ninja"} {
			took[tool] += build(b, s, tool, fresh)
		}
	}
	b.ReportMetric(float64(took[form])/float64(b.N), "ns/op")
	for _, peer := range []string{"make", "ninja"} {
		b.ReportMetric(took[peer].Seconds()/float64(b.N), peer+"-s")
		b.ReportMetric(float64(took[form])/float64(took[peer]), "time/"+peer)
	}
}

// BenchmarkTwoSteps runs 10,000 tasks of cp on two slots, beside make and ninja.
func BenchmarkTwoSteps(b *testing.B) {
	for _, form := range []string{"graph", "templates"} {
		b.Run(form, func(b *testing.B) { compareBuilds(b, prepareTwoSteps(b), form, true) })
	}
}

// BenchmarkUpToDate is the same work when none of it needs doing.
func BenchmarkUpToDate(b *testing.B) {
	for _, form := range []string{"graph", "templates"} {
		b.Run(form, func(b *testing.B) {
			s := prepareTwoSteps(b)
			for _, tool := range []string{form, "make", "ninja"} {
				build(b, s, tool, true)
			}
			s.Write("built", "")
			compareBuilds(b, s, form, false)
			costOfScript(b, s, "find "+form+" -type f -newer built | wc -l", "0")
		})
	}
}
