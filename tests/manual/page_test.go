package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A block is an example of a page: a fenced block of sh or python, and what it should do. A block of text
// directly after it is its output. Comments directly before it, which a reader does not see, say the rest:
//
//	<!-- test: skip, REASON -->     it cannot run in a test
//	<!-- test: without COMMAND -->  the line that begins with COMMAND cannot
//	<!-- test: exits N -->          one of its commands fails with status N
//	<!-- test: repeat -->           it only looks, and its output may take a moment to come true
//	<!-- test: in the clone -->     it runs at the top of the source tree
//	<!-- test: new machine -->      it needs nothing from the blocks before it
type block struct {
	line           int
	language, code string
	shown          string
	exits          string

	skip, repeat, inClone, newMachine bool
}

var (
	fence     = regexp.MustCompile("(?ms)((?:^<!-- test: [^\n]* -->\n)*)^```(\\w*)\n(.*?)^```$")
	directive = regexp.MustCompile(`<!-- test: (.*) -->`)
	// strayCode finds what would look like an example and yet not be run.
	strayCode = regexp.MustCompile("(?m)^(?: *```|    |<!-- test).*")
)

// readBlocks finds a page's examples. Code that it cannot account for is an error, so that none goes untested.
func readBlocks(page string) (blocks []block, err error) {
	if stray := strayCode.FindString(fence.ReplaceAllString(page, "")); stray != "" {
		return nil, fmt.Errorf("%q belongs to no fenced block", stray)
	}
	exampleEnd := 0 // of the last block that could have output
	for _, at := range fence.FindAllStringSubmatchIndex(page, -1) {
		b := block{line: 1 + strings.Count(page[:at[4]], "\n"), language: page[at[4]:at[5]], code: page[at[6]:at[7]]}
		for _, d := range directive.FindAllStringSubmatch(page[at[2]:at[3]], -1) {
			if !b.obey(d[1]) {
				return nil, fmt.Errorf("line %d: %q does not apply", b.line, d[0])
			}
		}
		switch {
		case b.language == "text" && exampleEnd > 0 && strings.TrimSpace(page[exampleEnd:at[0]]) == "":
			blocks[len(blocks)-1].shown, exampleEnd = b.code, 0
		case b.language == "sh" || b.language == "python" || b.skip:
			blocks, exampleEnd = append(blocks, b), at[1]
		default:
			return nil, fmt.Errorf("line %d: a block of %q is neither an example nor the output of one", b.line, b.language)
		}
	}
	return blocks, nil
}

func (b *block) obey(instruction string) (known bool) {
	switch word, rest, _ := strings.Cut(instruction, " "); {
	case word == "skip,":
		b.skip = true
	case word == "without":
		whole := b.code
		b.code = regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(rest)+`.*\n`).ReplaceAllString(whole, "")
		return b.code != whole
	case word == "exits":
		_, err := strconv.Atoi(rest)
		b.exits = rest
		return err == nil
	case instruction == "repeat":
		b.repeat = true
	case instruction == "in the clone":
		b.inClone = true
	case instruction == "new machine":
		b.newMachine = true
	default:
		return false
	}
	return true
}

// varying lists what differs from run to run, each with the text that stands for it.
var varying = []struct {
	pattern *regexp.Regexp
	stand   string
}{
	{regexp.MustCompile(`[ \t]+`), " "},
	{regexp.MustCompile(`(?m)^ | $`), ""},
	{regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`), "DATE"},
	{regexp.MustCompile(`\b(\d+m)?\d[\d.]*m?s\b`), "TIME"},
	{regexp.MustCompile(`\b\d[\d.]*[KMG]iB\b`), "SIZE"},
	{regexp.MustCompile(`DATE by \w+`), "DATE by USER"},
	{regexp.MustCompile(`-[0-9a-f]{8}\b`), "-ID"},
}

// matches reports whether a command printed what the page shows, where "..." stands for the rest of a
// line or, on a line of its own, for some lines.
func matches(shown, printed string) bool {
	for _, v := range varying {
		shown, printed = v.pattern.ReplaceAllString(shown, v.stand), v.pattern.ReplaceAllString(printed, v.stand)
	}
	pattern := strings.NewReplacer("\n\\.\\.\\.\n", "\n(?:.*\n)+", `\.\.\.`, `.*`).Replace(regexp.QuoteMeta(shown))
	return regexp.MustCompile(`^` + pattern + `$`).MatchString(printed)
}

func TestCodeThatWouldNotBeRunIsRefused(t *testing.T) {
	t.Parallel()
	for _, page := range []string{
		"```bash\ntrue\n```\n", "```\ntrue\n```\n", "Run:\n\n    true\n", "- Run:\n  ```sh\n  true\n  ```\n",
		"```sh\ntrue\n```\nIt prints:\n```text\nx\n```\n", "<!-- test: skip -->\n```sh\ntrue\n```\n",
		"<!-- test: repeat -->\n\n```sh\ntrue\n```\n", "<!-- test: without scp -->\n```sh\ntrue\n```\n",
	} {
		if blocks, err := readBlocks(page); err == nil {
			t.Errorf("%q was read as %+v", page, blocks)
		}
	}
	got, err := readBlocks("<!-- test: without scp -->\n<!-- test: exits 1 -->\n```sh\nscp a b\nfalse\n```\n\n```text\nx\n```\n")
	if want := []block{{line: 3, language: "sh", code: "false\n", shown: "x\n", exits: "1"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOutputMayDifferOnlyInWhatVaries(t *testing.T) {
	t.Parallel()
	const shown = "time  1.2s\ntasks 2\nlink ...\n"
	for printed, want := range map[string]bool{
		"time 50ms\ntasks 2\nlink a b\n": true, "time 50ms\ntasks 3\nlink a\n": false,
		"time 50ms\ntasks 2\nlink a\nwarning\n": false, "tasks 2\nlink a\n": false,
	} {
		if matches(shown, printed) != want {
			t.Errorf("%q: want %v", printed, want)
		}
	}
}
