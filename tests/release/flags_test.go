package release

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// A meaning is what muster makes of a flag as typed. That of a command is empty.
type meaning struct {
	// Option is the command and the flag's full name, such as "muster run --after".
	Option, Default, Usage string
	// WithoutValue is what the flag is set to when it stands alone, and is empty if it needs a value.
	WithoutValue string
}

// meanings is keyed by what a user types, such as "muster run" or "muster run --af".
type meanings map[string]meaning

// describe lists a version's commands and flags, with those of the words that it accepts as flags.
func describe(t *testing.T, v version, words []string) meanings {
	t.Helper()
	shell, source := harness.NewShell(t), v.source(t)
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{
		filepath.Join(source, "cmd/muster/internal/cli/release_describe.go"): filepath.Join(harness.Root(), "tests/release/testdata/describe.go"),
	}})
	check(t, err)
	shell.Write("overlay.json", string(overlay))
	input, err := json.Marshal(words)
	check(t, err)
	command := shell.Program(build(t, "describe-"+string(v), source, "-overlay", shell.Path("overlay.json"), "./cmd/muster"))
	command.Stdin = bytes.NewReader(input)
	return parse[meanings](t, shell.Spawn(command).Wait().Stdout)
}

// possibleSpellings is every start of every word in the released table of options, each written
// in several ways. Most are no option at all; the released parser picks out those that are.
func possibleSpellings(t *testing.T) []string {
	t.Helper()
	table, err := os.ReadFile(filepath.Join(released.source(t), "cmd/muster/internal/run/flags.go"))
	check(t, err)
	var words []string
	for _, word := range regexp.MustCompile(`\w[\w-]*`).FindAllString(string(table), -1) {
		for end := range len(word) {
			start := word[:end+1]
			words = append(words, start, strings.ToUpper(start), strings.ReplaceAll(start, "-", ""), strings.ReplaceAll(start, "-", "_"))
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// statedDefault finds a default that the flag's help states, and that is applied after parsing.
var statedDefault = regexp.MustCompile(`\(default ([^\s),]+)`)

// changedMeanings lists what could be typed before and does not mean the same after.
func changedMeanings(before, after meanings) (changes []string) {
	for _, typed := range slices.Sorted(maps.Keys(before)) {
		was := before[typed]
		is, accepted := after[typed]
		stated := statedDefault.FindStringSubmatch(was.Usage)
		switch {
		case !accepted:
			changes = append(changes, fmt.Sprintf("`%s` is refused", typed))
		case is.Option != after[was.Option].Option: // an option may get a new name if it keeps the old one too
			changes = append(changes, fmt.Sprintf("`%s` was `%s`, and is `%s`", typed, was.Option, is.Option))
		case is.WithoutValue != was.WithoutValue:
			changes = append(changes, fmt.Sprintf("`%s` without a value was %q, and is %q", typed, was.WithoutValue, is.WithoutValue))
		case is.Default != was.Default:
			changes = append(changes, fmt.Sprintf("`%s` had the default %q, and has %q", typed, was.Default, is.Default))
		case stated != nil && !strings.Contains(is.Usage, stated[1]):
			changes = append(changes, fmt.Sprintf("`%s` had the default %q, which its help no longer states", typed, stated[1]))
		}
	}
	return changes
}

func TestCommandsAndFlagsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	words := possibleSpellings(t)
	before := describe(t, released, words)
	// One of each kind shows that the list is whole: abbreviated, hidden, second name, short, inherited.
	for typed, option := range map[string]string{
		"muster submit --af": "muster submit --after", "muster run --KEEPO": "muster run --keep-order",
		"muster run --will": "muster run --will-cite", "muster launch ssh --slf": "muster launch ssh --slf",
		"muster run --xapp": "muster run --link", "muster logs -f": "muster logs --follow", "muster rm --log-level": "muster rm --log-level",
	} {
		same(t, typed+" in the release", before[typed].Option, option)
	}
	t.Logf("the release accepts %d commands and spellings", len(before))
	for _, change := range changedMeanings(before, describe(t, current, words)) {
		t.Error(change)
	}
}

func TestAChangedMeaningIsFound(t *testing.T) {
	t.Parallel()
	block := meaning{Option: "run --block", Default: "0", Usage: "a size (default 1M)"}
	before := meanings{"run": {}, "run --block": block, "run --bl": block}
	for said, change := range map[string]func(meanings){
		"`run` is refused":      func(m meanings) { delete(m, "run") },
		"`run --bl` is refused": func(m meanings) { delete(m, "run --bl") },
		"is `run --blue`":       func(m meanings) { m["run --bl"] = meaning{Option: "run --blue"} },
		"without a value":       func(m meanings) { m["run --bl"] = meaning{Option: block.Option, WithoutValue: "true"} },
		`and has "1"`:           func(m meanings) { m["run --bl"] = meaning{Option: block.Option, Default: "1"} },
		"no longer states":      func(m meanings) { m["run --bl"] = meaning{Option: block.Option, Default: "0", Usage: "(default 2M)"} },
	} {
		after := maps.Clone(before)
		change(after)
		if changes := changedMeanings(before, after); len(changes) != 1 || !strings.Contains(changes[0], said) {
			t.Errorf("got %q, want one change with %q", changes, said)
		}
	}
}

// The parser knows nothing of most defaults of `run`, such as one attempt and no halt. They show in what it does.
func TestLocalRunsGiveWhatTheyGave(t *testing.T) {
	t.Parallel()
	for _, line := range []string{
		`run -j1 'echo {#} {%} {} {.} {/} {//} $MUSTER_ATTEMPT; [ {#} != 1 ]' ::: a/b.c 'd e' ''`,
		`run --dry --plus echo {1..} {2} ::: a.b.c d ::: 1 2`,
		`run --KEEP --xapp --tagstr {2} --will echo {1} ::: a b c ::: 1 2`,
		`run -j1 --halt now,fail=1 'echo {}; exit {}' ::: 0 7 0`,
		`run -k 'false | echo ${BASH_VERSION:+bash} {}' ::: x`,
		`run -k --colsep , echo {2}-{1}. < <(printf ' a , b \n\nc,d\n')`,
		`run -k --pipe wc -c < <(seq 400000)`,
		`run --retries 3 -j1 'echo {} $MUSTER_ATTEMPT; false' ::: a b`,
	} {
		result := func(v version) harness.Result {
			r := harness.NewShell(t).Script("'" + v.binary(t) + "' " + line)
			r.Stderr = "" // messages may be reworded
			return r
		}
		want := result(released)
		if want.Stdout == "" {
			t.Fatalf("%s printed nothing in the release: %+v", line, want)
		}
		same(t, line, result(current), want)
	}
}
