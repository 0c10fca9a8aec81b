package template

import (
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func values(args ...string) Values { return Values{Args: args, Number: 7, Slot: 3} }

func TestLine(t *testing.T) {
	header := Syntax{Columns: []string{" Seed ", "out.file", "first name", "2020"}}
	for _, c := range []struct {
		syntax   Syntax
		template string
		values   Values
		want     string
	}{
		{Syntax{}, "gzip -9", values("a.txt", "b c"), "gzip -9 a.txt 'b c'"},
		{Syntax{}, "echo", values("it's", "", "'"), `echo 'it'"'"'s' '' "'"`},
		{Syntax{}, "echo {#} {%}", values("a"), "echo 7 3"},
		{Syntax{}, "", values("echo a;", "b"), "echo a; b"},
		{Syntax{}, "echo {2/.} {-1//} {-2.} {3} {0/}", values("a.b", "d/e.f"), "echo e d a  a.b e.f"},
		{Syntax{}, "echo {a,b} { } {x} {..} ${1} {", values("v"), "echo {a,b} { } {x} {..} ${1} { v"},
		{Syntax{}, `echo "{}" '{}'`, values(`$a'`), `echo "\$a'" '$a'"'"''`},
		{Syntax{}, "./{}.sh", values("a b"), "./'a b'.sh"},
		{Syntax{}, "ls ~{}/x", values("root"), "ls ~root/x"},
		{Syntax{NoAppend: true}, "wc -l", values("a"), "wc -l"},
		{Syntax{NoAppend: true}, "echo 'unclosed", values(), "echo 'unclosed"},
		{Syntax{Replace: "@@"}, "echo @@.x {} a{3} {.}", values("a.b"), "echo a.b.x {} a{3} a"},
		{Syntax{Replace: "{}"}, "echo {} {1}", values("a"), "echo a a"},
		{Syntax{Repeat: true}, "echo -i{} {1}-{3};", values("a", "b"), "echo -ia -ib a-;"},
		{header, "echo {seed} { SEED } {out.file} {out.file/.} {First Name} {2020} {1}", values("1", "d/o.x", "n", "y"), "echo 1 1 d/o.x o n y 1"},
		{header, "awk '{print} {print $1}' {a,b} {a..c} %{code} ${seed} {seed}", values("1"), "awk '{print} {print $1}' {a,b} {a..c} %{code} ${seed} 1"},
		{Syntax{Columns: []string{"a", "A"}}, "echo {A} {a}", values("1", "2"), "echo 2 1"},
		{Syntax{Columns: []string{"f"}, Plus: true}, "echo {f%.gz} {f..}", values("a.b.gz"), "echo a.b a"},
	} {
		cmd := mustParse(t, c.syntax, c.template)
		if got, err := cmd.Line(c.values), cmd.Check(c.values); got != c.want || err != nil {
			t.Errorf("%s\n got %s\nwant %s\n%v", c.template, got, c.want, err)
		}
	}
}

func TestText(t *testing.T) {
	for _, c := range []struct{ template, value, want string }{
		{"plain", "a", "plain"},
		{"out/{#}-{%} '{}'", "$a b", "out/7-3 '$a b'"},
		{"{.}|{/}|{//}|{/.}|{2}", "d.x/a.tar.gz", "d.x/a.tar|a.tar.gz|d.x|a.tar|"},
		{"{..}|{...}|{/..}|{+/}|{+.}|{+..}", "d.x/a.tar.gz", "d.x/a|d.x/a.tar.gz|a|d.x|gz|tar.gz"},
		{"{%.gz}|{#A_}|{/R1/R2}|{//_/-}|{/R(.)/$1}", "A_R1_.gz", "A_R1_|R1_.gz|A_R2_.gz|A-R1-.gz|A_$1_.gz"},
		{"{:1}|{:1:2}|{:9}|{^a}|{^^b}|{:-x}", "abcb", "bcb|bc||Abcb|aBcB|abcb"},
		{"{:-x}", "", "x"},
		{"{/a/b}|{%c}", "\xffa\xfec", "\xffb\xfec|\xffa\xfe"},
	} {
		text, err := ParseText(c.template, Syntax{Plus: true})
		if err != nil {
			t.Fatal(err)
		}
		if got := text.Expand(values(c.value)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.template, got, c.want)
		}
	}
}

func TestLinesMatchGNUParallel(t *testing.T) {
	parallel, err := exec.LookPath("parallel")
	if err != nil {
		t.Skip("GNU parallel is not installed; TestLine and TestText hold results recorded from it")
	}
	const forms = `echo {} {.} {/} {//} {/.} {1} {-1/} {..} {...} {/..} {/...} {+/} {+.} {+..} {+...} {:-x} {:1} {:0:2}` +
		` {#a} {#.*a} {##.*a} {%a} {%a.*} {%%a.*} {%.gz} {/a/X} {//a/X} {/#a/X} {/%a/X} {/a/} {/(a)(.)/$2$1} {^a} {^^a} {,A} {,,A} {1%.gz}`
	inputs := []string{
		"a", "a.b", "dir/a.tar.gz", ".bashrc", "d.x/noext", "dir/", "/abs", "/", "//", "a//b//", "../a", "./a", "a.", "a..b",
		"a.b.c.d.e", "banana", "AbA", "it's", "a b/c d.e", "'", "é/漢.x", "a=b,c:d@e", "$(x)",
	}
	command := exec.Command(parallel, append([]string{"--will-cite", "--plus", "-k", "--dry-run", forms, ":::"}, inputs...)...)
	command.Env = append(command.Environ(), "HOME="+t.TempDir())
	out, err := command.Output()
	lines := strings.Split(string(out), "\n")
	if err != nil || len(lines) != len(inputs)+1 {
		t.Fatalf("%v: %s", err, out)
	}
	c := mustParse(t, Syntax{Plus: true}, forms)
	for i, input := range inputs {
		if got := c.Line(values(input)); got != lines[i] {
			t.Errorf("\n got %s\nwant %s", got, lines[i])
		}
	}
}

func TestBadTemplateIsExplained(t *testing.T) {
	header := Syntax{Columns: []string{"seed", "lr", "x", "X ", "x"}}
	for _, c := range []struct {
		syntax         Syntax
		template, want string
	}{
		{Syntax{}, "echo {= s/a{2}/b/ =}", "{= =} Perl expressions are not supported: use --plus"},
		{Syntax{}, "echo {2=$_++=}", "{= =}"},
		{Syntax{}, "echo '{}", "not valid shell: reached EOF without closing quote"},
		{Syntax{}, "(echo)", "{} was added at its end"},
		{Syntax{}, "echo \x00", "NUL"},
		{Syntax{}, "cat <<'a b'\n{}\na b", "plain word"},
		{Syntax{NoAppend: true}, " ", "a command is needed"},
		{Syntax{Shell: "/usr/bin/fish"}, "echo", "use bash"},
		{Syntax{Plus: true}, "echo {##}", `"{##}" is not supported: count`},
		{Syntax{Plus: true}, "echo {0#}", "printf %04d"},
		{Syntax{Plus: true}, "echo {slot-1}", "$(({%}-1))"},
		{Syntax{Plus: true}, "echo {/(/x}", "regular expression"},
		{header, "echo {sede/.}", `"{sede/.}" is not a column: the columns are "seed", "lr"`},
		{header, "echo {x}", "use {3} or {5}"},
	} {
		if _, err := Parse([]string{c.template}, c.syntax); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.template, err, c.want)
		}
	}
}

func TestBadValueIsExplained(t *testing.T) {
	for _, c := range []struct{ template, value, want string }{
		{"echo", "a\x00b", `"a\x00b" contains a NUL byte`},
		{"echo $(({}))", "1.5\r", `{} cannot be "1.5\r": it is used in the shell's arithmetic, which takes only an integer`},
		{"echo $(( {2} ))", "1", "integer"},
		{"rm -r {2}/", "a", "{2} has no value, since the task has only 1"},
		{"grep -E '[0-9]{3}' {}", "a", "use -I"},
		{"sh -c 'cat <<\\E\n{}\nE'", "a\nE\nb", "here-document"},
	} {
		if err := mustParse(t, Syntax{}, c.template).Check(values(c.value)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.template, err, c.want)
		}
	}
}

func TestOnlyPlainWordsGoWithoutAShell(t *testing.T) {
	for text, want := range map[string][]string{
		`gzip -9`:                {"gzip", "-9", "a b"},
		`cp "" 'x {}' "{.}".c;`:  {"cp", "", "x a b", "a b.c"},
		`cp {2} "{2}" --to={/}x`: {"cp", "", "--to=a bx"},
		`{}`:                     {"a", "b"},
		`ls *`:                   nil, `ls ~`: nil, `ls $x`: nil, `ls {a,b}`: nil, `ls \a`: nil, `ls "$x"`: nil, `ls {} >f`: nil,
		`A=1 ls`: nil, `! ls`: nil, `ls {} &`: nil, `ls | cat`: nil, `ls; ls`: nil, `time ls`: nil, `ls $'a'`: nil, `{2}`: nil,
	} {
		if got := mustParse(t, Syntax{}, text).Words(values("a b")); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	for _, line := range []string{"A=1 ls", "ls $a", "ls;ls", ""} {
		if got := mustParse(t, Syntax{}).Words(values(line)); got != nil {
			t.Errorf("the line %q became %q", line, got)
		}
	}
}

func TestCommonShapesBecomePipelines(t *testing.T) {
	for text, want := range map[string]string{
		`a {} >o/{} 2>&1`:        `[[{[a x y] [{1 1 o/x y 0} {2 3  1}]}]]`,
		`<{} a |& b &>>"l" && c`: `[[{[a] [{0 0 x y 0} {2 3  1}]} {[b] [{1 2 l 0} {2 3  1}]}] [{[c] []}]]`,
		`a {#}>f`:                `[[{[a 0] [{1 1 f 0}]}]]`,
		`{} | b`:                 `[[{[x y] []} {[b] []}]]`,
	} {
		v := values("x y")
		v.Number = 0
		c := mustParse(t, Syntax{}, text)
		if got := fmt.Sprint(c.Pipelines(v)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
		if got := fmt.Sprint(mustParse(t, Syntax{}).Pipelines(values(c.Line(v)))); got != want {
			t.Errorf("%s as a line: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{
		`a || b`, `a; b`, `! a | b`, `a && b &`, `a | (b)`, `a && A=1 b`, `a >$f`, `a >*.c`, `a >~/f`, `a 3>f`, `a <>f`, `a >&-`, `a >&f`,
		`a 2>&3`, `a <<<x`, `a {fd}>f`, `a > >(b)`, `>f`, `{ a; } >f`, `a >1>f`, `time a | b`, `a | {2}`,
	} {
		if got := mustParse(t, Syntax{NoAppend: true}, text).Pipelines(values("x")); got != nil {
			t.Errorf("%s became %v", text, got)
		}
	}
	if got := mustParse(t, Syntax{Shell: "bash"}, "a {} | b").Pipelines(values("x")); got != nil {
		t.Errorf("with a chosen shell: %v", got)
	}
}

// FuzzLine checks that a graph's line has the same pipelines as when its words are written back in quotes.
func FuzzLine(f *testing.F) {
	for _, line := range []string{"a b", `a 'b c' >"f" 2>&1`, "a | b &>>f && c <g # d", "a &&\nb"} {
		f.Add(line)
	}
	lines := mustParse(f, Syntax{})
	f.Fuzz(func(t *testing.T, line string) {
		if lines.Check(values(line)) != nil {
			return
		}
		for _, command := range slices.Concat(lines.Pipelines(values(line))...) {
			words := command.BashWords()
			quoted := ""
			for _, word := range command.Words {
				quoted += "''" + quote(word) + " "
			}
			script := strings.Replace(words[slices.Index(words, "--")+1], `"$@"`, quoted, 1)
			if again := lines.Pipelines(values(script)); again != nil && !reflect.DeepEqual(again, []Pipeline{{command}}) {
				t.Fatalf("%q gives %v, but %q gives %v", line, command, script, again)
			}
		}
	})
}

func TestVariables(t *testing.T) {
	for text, want := range map[string]string{
		`echo $B "${A:-x}" '$C' $1 $? $RANDOM $BASH_VERSION $B`:          "A B",
		`A=1; export B=2; read C; for D in x; do echo $A$B$C$D {}; done`: "",
		`PATH=$PATH:x; A+=1; echo $B; B=1`:                               "A B PATH",
		`for ((i = 0; i < N; i++)); do echo $((i + 16#ff + {})); done`:   "N",
		`echo $DIR{} ${}; bash -c 'x=1; echo $x $INNER'`:                 "DIR INNER",
	} {
		if got := strings.Join(mustParse(t, Syntax{}, text).Variables(), " "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

// FuzzParse checks that nothing panics, and that a value which is not code never enters the script.
func FuzzParse(f *testing.F) {
	for i, text := range slices.Concat(positions, bashPositions, []string{"{/a/b} {a.} {:1:2} $(({})) {1..{}}", "declare -A a=([{}]=1)"}) {
		f.Add(text, "a'b", uint8(i))
	}
	f.Fuzz(func(t *testing.T, text, value string, flags uint8) {
		s := Syntax{Plus: flags&1 != 0, Repeat: flags&2 != 0, Quote: flags&4 != 0}
		if flags&8 != 0 {
			s.Columns = []string{"a", "b c"}
		}
		const canary = "$(canary)"
		v := values(value+canary, canary)
		if plain, err := ParseText(text, s); err == nil {
			plain.Expand(v)
		}
		c, err := Parse([]string{text}, s)
		if err != nil || c.Check(v) != nil {
			return
		}
		c.Line(v)
		c.Words(v)
		if strings.Contains(text, "canary") || slices.ContainsFunc(c.holes, func(h *hole) bool { return h.contexts[0].demand == code }) {
			return
		}
		if words := c.ShellWords("bash", v); strings.Contains(words[slices.Index(words, "--")+1], canary) {
			t.Fatalf("the value is in the script: %q", words)
		}
	})
}

func BenchmarkLine(b *testing.B) {
	c, v := mustParse(b, Syntax{}, "convert {} out/{/.}.png"), values("photos/day one/a.jpg")
	b.ReportAllocs()
	for b.Loop() {
		if c.Check(v) != nil || c.Line(v) == "" {
			b.Fatal("no line")
		}
	}
}
