// Package manual checks the manual: its links lead somewhere, and its examples run as they are written.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// mostSkipped keeps the examples that no test runs few, on each page.
const mostSkipped = 2

func TestExamplesRunAsWritten(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/tutorial.md", "docs/recipes.md"} {
		text, err := os.ReadFile(filepath.Join(harness.Root(), page))
		if err != nil {
			t.Fatal(err)
		}
		blocks, err := readBlocks(string(text))
		if err != nil {
			t.Fatalf("%s: %v", page, err)
		}
		sittings, skipped := splitByMachine(blocks)
		if len(sittings) == 0 || skipped > mostSkipped {
			t.Errorf("%s has %d examples, of which %d are skipped", page, len(blocks), skipped)
		}
		for _, sitting := range sittings {
			t.Run(fmt.Sprintf("%s:%d", filepath.Base(page), sitting[0].line), func(t *testing.T) {
				t.Parallel()
				m := startMachine(t, sitting)
				for i := range sitting {
					if err := m.try(&sitting[i]); err != nil {
						t.Fatalf("%s, %v", page, err)
					}
				}
			})
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile(filepath.Join(harness.Root(), "README.md"))
	pages, _ := filepath.Glob(filepath.Join(harness.Root(), "docs", "*.md"))
	if err != nil || len(pages) == 0 {
		t.Fatalf("found %d pages: %v", len(pages), err)
	}
	for _, page := range pages {
		if cell := "](docs/" + filepath.Base(page) + ") | "; !strings.Contains(string(readme), cell) {
			t.Errorf("the README's table lacks %s", filepath.Base(page))
		}
	}
}

// splitByMachine groups the blocks that build on each other.
func splitByMachine(blocks []block) (sittings [][]block, skipped int) {
	for _, b := range blocks {
		switch last := len(sittings) - 1; {
		case b.skip:
			skipped++
		case b.newMachine || last < 0:
			sittings = append(sittings, []block{b})
		default:
			sittings[last] = append(sittings[last], b)
		}
	}
	return sittings, skipped
}

func TestABrokenExampleIsFound(t *testing.T) {
	t.Parallel()
	m := startMachine(t, nil)
	for _, b := range []block{
		{code: "muster nonsense\ntrue\n"},
		{code: "muster nonsense | cat\n"},
		{code: "true\n", exits: "1"},
		{code: "echo one\n", shown: "two\n"},
	} {
		if m.try(&b) == nil {
			t.Errorf("%+v passed", b)
		}
	}
}
