package template

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func mustParse(t fataler, s Syntax, words ...string) *Command {
	t.Helper()
	c, err := Parse(words, s)
	if err != nil {
		t.Fatalf("%q: %v", words, err)
	}
	return c
}

func findProgram(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return path
}

// everyWay runs a task as a script with parameters, as its --dry-run line and, if it can, with no shell.
func everyWay(t fataler, shell, dir string, c *Command, v Values, want string) {
	t.Helper()
	if err := c.Check(v); err != nil {
		t.Fatalf("%q: %v", v.Args, err)
	}
	ways := []*exec.Cmd{{Path: shell, Args: c.ShellWords(shell, v)}, exec.Command(shell, "-c", c.Line(v))}
	if words := c.Words(v); words != nil {
		ways = append(ways, exec.Command(words[0], words[1:]...))
	}
	for _, way := range ways {
		var stderr bytes.Buffer
		way.Dir, way.Stderr = dir, &stderr
		if got, err := way.Output(); string(got) != want || err != nil || stderr.Len() > 0 {
			t.Fatalf("%q\n got %q\nwant %q\n%v %s", way.Args, got, want, err, &stderr)
		}
	}
}

// positions are templates that each print their value between angle brackets.
// Some set LC_ALL, because bash returns garbage when it trims text that is not valid in a multibyte locale.
var positions = []string{
	`printf '<%s>' {}`,
	`printf '<%s>'`,
	`printf %s \<{}\>`,
	`printf %s "<{}>"`,
	`printf %s '<{}>'`,
	`printf '<%s>' \{}`,
	`x="\{}"; LC_ALL=C; printf '<%s>' "${x#?}"`,
	`printf '<%s>' $nothing{}`,
	`printf %s "<$nothing{}>"`,
	`printf %s "$(printf '<%s>' {})"`,
	`printf %s "$(printf %s "$(printf %s '<{}>')")"`,
	"printf %s \"`printf '<%s>' {}`\"",
	"x=`printf %s \"<{}>\"`; printf %s \"$x\"",
	"x=`y=\\`printf %s '<{}>'\\`; printf %s \"$y\"`; printf %s \"$x\"",
	"x=`printf %s \"\\{}>\"`; LC_ALL=C; printf '<%s' \"${x#?}\"",
	"x=$(cat <<E\n<{}>\nE\n); printf %s \"$x\"",
	"cat >f <<E\n{}\nE\nx=$(cat f; echo .); LC_ALL=C; printf '<%s>' \"${x%??}\"",
	"cat >f <<-E\n\t{}\n\tE\nx=$(cat f; echo .); LC_ALL=C; printf '<%s>' \"${x%??}\"",
	"cat >f <<'E'\n$`\\{}>\nE\nx=$(cat f); LC_ALL=C; printf '<%s' \"${x#???}\"",
	"cat >f <<E\n$(printf '<%s>' {})\nE\nprintf %s \"$(cat f)\"",
	"cat >f <<E\n<${nothing:-{}}>\nE\nprintf %s \"$(cat f)\"",
	`f() { printf '<%s>' {}; }; f other`,
	`set -- a b; shift; IFS=a; printf '<%s>' {}`,
	`set -eu; (printf '<%s>' {1}) | cat # {}`,
	`v={}; printf '<%s>' "$v"`,
	`export v={}; printf '<%s>' "$v"`,
	`v={} sh -c 'printf "<%s>" "$v"'`,
	`for v in {}; do printf '<%s>' "$v"; done`,
	`printf '<%s>' ${nothing:-{}}`,
	`printf '<%s>' "${nothing:-{}}"`,
	`x="${nothing:-'{}'}"; LC_ALL=C; x=${x#?}; printf '<%s>' "${x%?}"`,
	`x={}{}; printf '<%s>' "${x#{}}"`,
	`case x{} in x{}y) ;; x{}) printf '<%s>' {};; esac`,
	`sh -c 'printf "<%s>" {}'`,
	`env A=1 sh -ec "printf %s '<{}>'"`,
	`sh -c 'sh -c "printf %s \"<{}>\""'`,
	`sh -c 'printf "<%s>" "$1"' sh {}`,
}

var bashPositions = []string{
	`printf %s $'\x3c{}\x3e'`,
	`a=(x {} y); printf '<%s>' "${a[1]}"`,
	`x=$(cat <<< {}.); printf '<%s>' "${x%.}"`,
	`cat <(printf '<%s>' {})`,
	`x=a; printf '<%s>' "${x/a/{}}"`,
	`[[ x{} == x{} && ! x{}y == x{} ]] && printf '<%s>' {}`,
	`for ((i = 0; i < 1; i++)); do printf '<%s>' {}; done`,
	`f() { local v={}; printf '<%s>' "$v"; }; f`,
	`bash -o pipefail -c 'printf %s "<{}>"'`,
}

var troublesome = []string{
	"'", `"`, "`", `\`, "$", "$(echo no)", "`echo no`", "${x}", "$x", "\n", "\t", " ", "\r", "*", "?", "[a]", "~", "#", "!",
	"{}", "{a,b}", "}", "&", ";", "|", ")", "(", "<", ">", "=", "-n", "%s", "E", "\nE\n", "\\\n", "a", "1", "é", "\xff", "\xc3", "\x01", "\x7f",
}

func anyValue() *rapid.Generator[string] {
	anyByte := rapid.Map(rapid.ByteRange(1, 255), func(b byte) string { return string([]byte{b}) })
	parts := rapid.SliceOfN(rapid.OneOf(rapid.SampledFrom(troublesome), anyByte), 0, 8)
	return rapid.Map(parts, func(parts []string) string { return strings.Join(parts, "") })
}

func eachShell(t *testing.T, test func(t *testing.T, shell, dir string, templates []string)) {
	t.Helper()
	t.Parallel()
	for name, templates := range map[string][]string{"sh": positions, "bash": append(bashPositions, positions...)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, findProgram(t, name), t.TempDir(), templates)
		})
	}
}

func TestTroublesomeValuesArriveUnchangedInEveryPosition(t *testing.T) {
	eachShell(t, func(t *testing.T, shell, dir string, templates []string) {
		for _, text := range templates {
			c := mustParse(t, Syntax{}, text)
			for _, value := range []string{"", "E", strings.Join(troublesome, "")} {
				everyWay(t, shell, dir, c, Values{Args: []string{value}}, "<"+value+">")
			}
		}
	})
}

func TestAnyBytesArriveUnchangedInAnyPosition(t *testing.T) {
	eachShell(t, func(t *testing.T, shell, dir string, templates []string) {
		rapid.Check(t, func(t *rapid.T) {
			c := mustParse(t, Syntax{}, rapid.SampledFrom(templates).Draw(t, "template"))
			value := anyValue().Draw(t, "value")
			everyWay(t, shell, dir, c, Values{Args: []string{value}}, "<"+value+">")
		})
	})
}

func TestSeveralValuesAreSeveralWordsUnlessQuoted(t *testing.T) {
	eachShell(t, func(t *testing.T, shell, dir string, _ []string) {
		rapid.Check(t, func(t *rapid.T) {
			v := Values{Args: rapid.SliceOfN(anyValue(), 1, 12).Draw(t, "values")}
			repeat := rapid.Bool().Draw(t, "repeat")
			want := "<x" + strings.Join(v.Args, "><") + "y><" + strings.Join(v.Args, " ") + ">"
			if repeat {
				want = "<x" + strings.Join(v.Args, "y><x") + "y><" + strings.Join(v.Args, "><") + ">"
			}
			everyWay(t, shell, dir, mustParse(t, Syntax{Repeat: repeat}, `printf '<%s>' x{}y "{}"`), v, want)
		})
	})
}

func TestQuotedWordsAreOneArgumentEach(t *testing.T) {
	eachShell(t, func(t *testing.T, shell, dir string, _ []string) {
		rapid.Check(t, func(t *rapid.T) {
			word := strings.ReplaceAll(anyValue().Draw(t, "word"), "{", "")
			value := anyValue().Draw(t, "value")
			c := mustParse(t, Syntax{Quote: true}, "printf", "<%s>", word, word+"-{}")
			everyWay(t, shell, dir, c, Values{Args: []string{value}}, "<"+word+"><"+word+"-"+value+">")
		})
	})
}

func TestHabitsOfTheShell(t *testing.T) {
	t.Parallel()
	bash := findProgram(t, "bash")
	for _, c := range []struct{ template, value, want string }{
		{`echo hi >{}; cat {}`, "a b;*", "hi\n"},
		{`echo {}>f; cat f`, "1", "1\n"},
		{`echo {#}>f; cat f`, "", "7\n"},
		{`echo $(({%}-1)) $(({}*2)) $((1-{}))`, "-4", "2 -8 5\n"},
		{`echo $((10#{}))`, "08", "8\n"},
		{`echo {1..{}}`, "3", "1 2 3\n"},
		{`x=abcd; a=(p q r); echo ${x:{}} ${x:0:{}} ${a[{}]}`, "2", "cd ab r\n"},
		{`let n={}+1; ((n > {})) && [[ {} -eq 2 ]] && echo $n`, "2", "3\n"},
		{`declare -A m=([{}]=v); echo "${m[{}]}" ${m[{}]}`, "a b", "v v\n"},
		{`n={}; echo $((n + 1))`, "2", "3\n"},
		{`echo $(( $(printf %s {} | wc -c) ))`, "a[$(b)]", "7\n"},
		{`export {}; echo "$A"`, "A=b c", "b c\n"},
		{`V_{}=1; echo ${V_{}} $V_a`, "a", "1 1\n"},
		{`A=b; echo ${} ${{}}`, "A", "b b\n"},
		{`echo a b | awk '{print ${}}'`, "2", "b\n"},
		{`f() { echo ${1} ${#}; }; f {}; echo $#`, "a", "a 1\n0\n"},
		{`{}`, "echo a | tr a b", "b\n"},
		{`{} {#} | cat`, "echo 'a  b'", "a  b 7\n"},
		{`bash -c {}`, "echo a; echo b", "a\nb\n"},
		{`sh -c '{} x'`, "echo a", "a x\n"},
		{`{}`, "expr 1 + 2", "3\n"},
		{"echo \xff\r{} Hole0x0_", "a", "\xff\ra Hole0x0_\n"},
	} {
		v := Values{Args: []string{c.value}, Number: 7, Slot: 3}
		everyWay(t, bash, t.TempDir(), mustParse(t, Syntax{}, c.template), v, c.want)
	}
}

func TestValueThatTheShellWouldEvaluateIsRefused(t *testing.T) {
	for _, text := range []string{
		`echo $(({}+1))`, `echo "$(("{}"))"`, `echo $[{}]`, `(({}))`, `let x={}`, `let "x = {}"`, `builtin let {}`,
		`for ((i={};;)); do :; done`, `echo ${a[{}]}`, `a[{}]=1`, `a=([{}]=1)`, `echo ${x:{}}`, `echo "${x:1:{}}"`,
		`[[ {} -eq 1 ]]`, `[[ 1 -lt "{}" ]]`, `echo $((${x:-{}}))`, `declare -i n={}`, "cat <<E\n$(({}))\nE",
		`n={}; echo $((n))`, `n={}; (($n))`, `declare -i n; n={}`, `for n in {}; do ((n)); done`, `read n <<<{}; ((n))`,
		`f() { echo $(($1)); }; f {}`, `x={}; echo ${!x}`, `declare -n r={}`, `declare -a r={}`, `declare {}=1`,
		`read {}`, `unset {}`, `printf -v {} x`, `[[ -v {} ]]`, `test -v {}`, `echo ${{}}`, `echo >&{}`, `echo {1..{}}`,
		`bash -c 'echo $(({}))'`, `{#}; {}=1 env`,
	} {
		c := mustParse(t, Syntax{}, text)
		if err := c.Check(Values{Args: []string{"a[$(touch ran)]"}}); err == nil {
			t.Errorf("%s accepts a value that holds a command", text)
		}
		if err := c.Check(Values{Args: []string{"12"}}); err != nil {
			t.Errorf("%s refuses an integer: %v", text, err)
		}
	}
}

func TestPipefail(t *testing.T) {
	bash := findProgram(t, "bash")
	for _, pipefail := range []bool{false, true} {
		c := mustParse(t, Syntax{Pipefail: pipefail}, "false | true")
		if err := (&exec.Cmd{Path: bash, Args: c.ShellWords(bash, Values{})}).Run(); (err != nil) != pipefail {
			t.Errorf("with pipefail %v: %v", pipefail, err)
		}
	}
}

func TestScriptDoesNotGrowWithTheNumberOfValues(t *testing.T) {
	bash := findProgram(t, "bash")
	c := mustParse(t, Syntax{}, "set -- {}; echo $#")
	out, err := (&exec.Cmd{Path: bash, Args: c.ShellWords(bash, Values{Args: make([]string, 20000)})}).Output()
	if string(out) != "20000\n" {
		t.Fatalf("got %q, %v", out, err)
	}
}
