package graphfile

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func optionsIn(folder string) Options {
	return Options{
		Folder: folder, Job: new(client.JobOptions), IsFlag: func(name string) bool { return name == "pool" },
		Set: func(o *client.JobOptions, flag, text string) error {
			if flag == "resource" {
				return (*shell.Amounts)(&o.Resources).Set(text)
			}
			return o.SetNeed(flag, text)
		},
	}
}

// stepsOf reads a file that must be valid.
func stepsOf(t testing.TB, text string, o Options) (steps []client.Step) {
	t.Helper()
	g, err := Read(strings.NewReader(text), o)
	if err != nil {
		t.Fatalf("%.300q: %v", text, err)
	}
	for step := range g.Steps() {
		step.Inputs, step.Outputs, step.After, step.Makers = slices.Clone(step.Inputs), slices.Clone(step.Outputs), slices.Clone(step.After), slices.Clone(step.Makers)
		steps = append(steps, step)
	}
	return steps
}

// outline gives each step's id or command, with the ranges that it is after and then those that make its inputs.
func outline(steps []client.Step) string {
	var words []string
	for _, s := range steps {
		word := cmp.Or(s.ID, s.Command)
		for i, ranges := range [][]client.TaskRange{s.After, s.Makers} {
			for _, r := range ranges {
				word += fmt.Sprintf("%c%d-%d", "<:"[i], r.First, r.Last)
			}
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// lines turns each ' into ", and each | into a line end.
var lines = strings.NewReplacer("'", `"`, "|", "\n").Replace

func TestParentsComeFirstAndTheRestKeepsItsOrder(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "",
		"{'command':'b'}|{'command':'a'}": "b a",
		"{'id':'r','command':'x','after':['b','a','c','a']}|{'command':'x'}|{'id':'a','command':'x'}|{'id':'b','command':'x'}|{'id':'c','command':'x'}|{'command':'y'}": "x a b c r<2-4 y",
		"{'command':'c','inputs':['f','g'],'after':1}|{'id':1,'command':'x','outputs':'f'}|{'command':'m','outputs':['g','g']}":                                         "1 m c<1-1:2-2",
		"{'command':'use','inputs':['d/e/f']}|{'command':'make','outputs':['d/'],'inputs':['d/e/f']}":                                                                   "make use:1-1",
		"{'command':'a','outputs':['/dev/null']}|{'command':'b','outputs':['/dev/null'],'after':null,'inputs':''}":                                                      "a b",
	} {
		if got := outline(stepsOf(t, lines(text), optionsIn(t.TempDir()))); got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestSpellingsOfAPathAreOneFile(t *testing.T) {
	target, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"./a/b", "a//b", "a/./b", "a/c/../b", "a/b/", target + "/a/b", link + "//a/b", "../" + filepath.Base(target) + "/a/b", `a\/\u0062`} {
		steps := stepsOf(t, lines("{'command':'use','inputs':['"+path+"']}|{'command':'make','outputs':['a/b']}"), optionsIn(link))
		if got := outline(steps); got != "make use:1-1" || steps[1].Inputs[0] != "a/b" {
			t.Errorf("%s gives %q and the inputs %q", path, got, steps[1].Inputs)
		}
	}
}

func TestMembersAreReadAsFlags(t *testing.T) {
	s := stepsOf(t, lines("{'ID':'a','Command':'x','stage':'s','cpus':'2','mem':['1G','2G'],'timeout':90,'gpus':0.5,'estimate':'10m','prefer':['h1','h2'],'resource':{'l':2,'m':1}}"), optionsIn("/"))[0]
	got := fmt.Sprintln(s.ID, s.Stage, s.Needs.CPUs, s.Needs.Varying.Memory, s.Needs.Timeout, s.Needs.GPUs, s.Estimate, s.Prefer, s.Needs.Resources)
	if want := "a s 2 1G,2G 1m30s 0.5 10m0s [h1 h2] map[l:2 m:1]\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestATaskCanDoWithoutWhatTheJobAsksFor(t *testing.T) {
	o := optionsIn("/")
	*o.Job = client.JobOptions{GPUs: 1, Timeout: time.Hour, CPUs: 4}
	steps := stepsOf(t, lines("{'command':'a'}|{'command':'b','gpus':0,'cpus':1}|{'command':'c','gpus':2}"), o)
	if got := fmt.Sprint(o.Job.GPUs, o.Job.Timeout, steps[0].Needs.GPUs, steps[1].Needs.GPUs, steps[2].Needs.GPUs); got != "0 1h0m0s 1 0 2" {
		t.Errorf("the job's GPUs and timeout, and the tasks' GPUs, are %s", got)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	plain := lines("{'id':'é','command':'x'}|{'command':'y','after':'é'}|")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, text := range []string{
		"\ufeff" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", " \n\n\t\n  "), strings.TrimSpace(plain),
		strings.ReplaceAll(plain, "\n", "\n\ufeff"), plain + "\x1a", wide, strings.ReplaceAll(plain, "\n", "\r"),
	} {
		if got := outline(stepsOf(t, text, optionsIn("/"))); got != "é y<1-1" {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

var mistakes = map[string]string{
	"{'id':'a','command':'x','after':['a']}": `line 1: the graph has a cycle: "a" (line 1) is after "a" (line 1)`,
	"{'command':'x','after':'b'}||{'id':'a','command':'x','inputs':['./f']}|{'id':'b','command':'x','after':['a'],'outputs':['f']}": `line 3: the graph has a cycle: "a" (line 3) reads "f" from "b" (line 4), which is after "a" (line 3)`,
	"{'command':'x','inputs':['f'],'outputs':['f']}":                         `the task of line 1 reads "f" from the task of line 1`,
	"{'id':'trim/S1','command':'x'}|{'command':'x','after':['trmi/S1']}":     `line 2: "after" names "trmi/S1", but no task has that id; did you mean "trim/S1"?`,
	"{'id':'TRIM','command':'x'}|{'command':'x','after':['trim']}":           `did you mean "TRIM"?`,
	"{'command':'x','after':'a,b'}":                                          "write several as a list",
	"{'id':'a','command':'x'}|{'id':'a','command':'y'}":                      `line 2: the id "a" is repeated: line 1 has it too`,
	"{'command':'x','outputs':['f']}|{'command':'y','outputs':['d/../f']}":   `line 2: two tasks make "f": the task of line 1 and the task of line 2`,
	"{'command':'x','outputs':['a.bam']}|{'command':'y','inputs':['a.sam']}": `line 2: the input "a.sam" does not exist, and no task makes it; did you mean "a.bam"?`,
	"{'command':'y','inputs':['*.fq']}":                                      "no patterns",
	"{'command':'y','inputs':['']}":                                          `"inputs" has an empty path`,
	"{'comand':'x'}":                                                         `line 1: there is no member "comand"; did you mean "command"?`,
	"{'command':'x','deps':[]}":                                              `did you mean "after"?`,
	"{'command':'x','colour':1}":                                             "a task can have id, command",
	"{'command':'x','pool':'p'}":                                             "--pool is an option of the whole job",
	"{'command':'x','env':{}}":                                               "begin the command with NAME=VALUE",
	"{'command':'x','COMMAND':'y'}":                                          `"command" is given twice`,
	"{'id':'a'}":                                                             `it has no "command"`,
	"{'command':' '}":                                                        `"command" is empty`,
	"{'command':['ls']}":                                                     "not a list of words",
	`{'command':'a\u0000'}`:                                                  "holds a NUL",
	"{'command':'x','cpus':0}":                                               `"cpus" is "0": use a whole number`,
	"{'command':'x','cpus':true}":                                            `"cpus" needs a text or a number where it has true`,
	"{'command':'x','cpus':'{n}'}":                                           "no placeholders",
	"{'command':'x','mem':'2G,1G'}":                                          "above the one before",
	"{'command':'x','estimate':'soon'}":                                      `"estimate" is "soon"`,
	"{'command':'x','after':[['a']]}":                                        `"after" needs a text`,
	"{'command':'x'},":                                                       "no comma after it",
	"{'command':'x',}":                                                       "not JSON at column 15",
	"{|'command':'x'}":                                                       "each task must be on one line",
	"{'command':'x','after':['a'":                                            "each task must be on one line",
	"[{'command':'x'}]":                                                      "no list around them",
	"# tasks":                                                                "no comments",
	"echo hello":                                                             "must be one JSON object",
	"{'command':'caf\xe9'}":                                                  "not UTF-8",
	"{\x00'\x00":                                                             "UTF-16",
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	for text, want := range mistakes {
		if _, err := Read(strings.NewReader(lines(text)), optionsIn(t.TempDir())); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestRandomGraphsKeepEveryEdge(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		parents := make([][]int, 1+random.IntN(40))
		var file []string
		for i := range parents {
			parents[i] = random.Perm(i)[:random.IntN(min(i, 5)+1)]
			split := random.IntN(len(parents[i]) + 1)
			list := func(numbers []int) string { return strings.ReplaceAll(fmt.Sprint(numbers), " ", ",") }
			file = append(file, fmt.Sprintf(`{"id":%d,"command":"x","outputs":%[1]d,"after":%s,"inputs":%s}`, i, list(parents[i][:split]), list(parents[i][split:])))
		}
		random.Shuffle(len(file), func(i, j int) { file[i], file[j] = file[j], file[i] })
		steps := stepsOf(t, strings.Join(file, "\n"), optionsIn("/"))
		got := map[string][]string{}
		for i, s := range steps {
			got[s.ID] = []string{}
			for _, r := range slices.Concat(s.After, s.Makers) {
				for _, parent := range steps[:i:i][r.First-1 : r.Last] { // panics for one that comes later
					got[s.ID] = append(got[s.ID], parent.ID)
				}
			}
		}
		for i := range parents {
			want := strings.Fields(strings.Trim(fmt.Sprint(parents[i]), "[]"))
			if have, found := got[fmt.Sprint(i)]; !found || !slices.Equal(slices.Sorted(slices.Values(have)), slices.Sorted(slices.Values(want))) {
				t.Fatalf("seed %d: task %d has the parents %v, want %v", seed, i, have, want)
			}
		}
	}
}

// reversedChain has so many tasks, each after the one on the next line. The last is after what end names.
func reversedChain(count int, end string) string {
	var text strings.Builder
	for i := 1; i < count; i++ {
		fmt.Fprintf(&text, `{"id":%d,"command":"x","after":%d}`+"\n", i, i+1)
	}
	return text.String() + fmt.Sprintf(`{"id":%d,"command":"x","after":[%s]}`, count, end)
}

func TestLongChainsAndCycles(t *testing.T) {
	const count = 100_000
	if last := stepsOf(t, reversedChain(count, ""), optionsIn("/"))[count-1]; last.ID != "1" || last.After[0].First != count-1 {
		t.Errorf("the last step is %+v", last)
	}
	_, err := Read(strings.NewReader(reversedChain(count, "1")), optionsIn("/"))
	if err == nil || len(err.Error()) > 1000 || !strings.Contains(err.Error(), "99980 more steps") {
		t.Errorf("a long cycle gives %.2000v", err)
	}
}

func TestLimits(t *testing.T) {
	tooMany := `{"command":"x","after":[` + strings.Repeat("1,", maxParents) + "1]}"
	for want, file := range map[string]io.Reader{
		"at most 2000000 entries": strings.NewReader(tooMany),
		"the limit is 1048576":    iotest.OneByteReader(strings.NewReader(`{"command":"` + strings.Repeat("x", maxCommandBytes+1) + `"}`)),
		"the limit is 4096":       strings.NewReader(`{"id":"` + strings.Repeat("x", maxNameBytes+1) + `"}`),
	} {
		if _, err := Read(file, optionsIn("/")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for text := range mistakes {
		f.Add(lines(text))
	}
	f.Add(reversedChain(5, ""))
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		g, err := Read(strings.NewReader(text), optionsIn(folder))
		if err != nil {
			return
		}
		var count uint64
		for step := range g.Steps() {
			count++
			if step.Command == "" || slices.ContainsFunc(slices.Concat(step.After, step.Makers), func(r client.TaskRange) bool { return r.First == 0 || r.Last >= count }) {
				t.Fatalf("step %d is %+v", count, step)
			}
		}
		if count != uint64(g.Len()) {
			t.Fatalf("%d of %d tasks are yielded", count, g.Len())
		}
	})
}

// BenchmarkRead reads and yields 10,000 tasks in two steps. The first step's input exists.
func BenchmarkRead(b *testing.B) {
	var text strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&text, `{"id": "a/%d", "stage": "a", "command": "cp in a/%[1]d", "inputs": ["."], "outputs": ["a/%[1]d"], "cpus": 1}`+"\n", i)
		fmt.Fprintf(&text, `{"id": "b/%d", "stage": "b", "command": "cp a/%[1]d b/%[1]d", "inputs": ["a/%[1]d"], "outputs": ["b/%[1]d"]}`+"\n", i)
	}
	for b.Loop() {
		g, err := Read(strings.NewReader(text.String()), optionsIn("/"))
		if err != nil {
			b.Fatal(err)
		}
		for range g.Steps() { //nolint:revive // making the steps is part of the cost
		}
	}
}
