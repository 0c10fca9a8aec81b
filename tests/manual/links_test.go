package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

var (
	fencedCode   = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	inlineCode   = regexp.MustCompile("`[^`\n]*`")
	linkTarget   = regexp.MustCompile(`\]\(([^)\s]*)[^)]*\)`)
	headingLine  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchorsOf returns the anchors that GitHub gives a page's headings. A repeated one gets -1, -2 and so on.
func anchorsOf(page string) []string {
	var anchors []string
	seen := map[string]int{}
	for _, heading := range headingLine.FindAllStringSubmatch(fencedCode.ReplaceAllString(page, ""), -1) {
		title := strings.ToLower(linkTarget.ReplaceAllString(heading[1], ""))
		anchor := strings.ReplaceAll(notInAnchors.ReplaceAllString(title, ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

// brokenLinks returns the relative links of the page at path that lead to no file or no heading.
func brokenLinks(t *testing.T, path string) []string {
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var broken []string
	prose := inlineCode.ReplaceAll(fencedCode.ReplaceAll(page, nil), nil)
	for _, match := range linkTarget.FindAllSubmatch(prose, -1) {
		if link := string(match[1]); !strings.Contains(link, "://") && !linkWorks(path, link) {
			broken = append(broken, link)
		}
	}
	return broken
}

func linkWorks(from, link string) bool {
	file, anchor, hasAnchor := strings.Cut(link, "#")
	target := from
	if file != "" {
		target = filepath.Join(filepath.Dir(from), file)
	}
	if !hasAnchor {
		_, err := os.Stat(target)
		return err == nil
	}
	page, err := os.ReadFile(target)
	return err == nil && slices.Contains(anchorsOf(string(page)), anchor)
}

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(harness.Root(), "docs", "*.md"))
	if len(pages) == 0 {
		t.Fatalf("docs has no pages (%v)", err)
	}
	for _, path := range append(pages, filepath.Join(harness.Root(), "README.md")) {
		for _, link := range brokenLinks(t, path) {
			t.Errorf("%s links to %s, which does not exist", filepath.Base(path), link)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	page := "# The `--mem` limit\n## Twice\n## Twice\n```sh\n# Comment\nf[0](code)\n```\n" +
		"[good](#the---mem-limit) [good](page.md#twice-1) [good](https://example.org/#a) `f[0](code)`\n" +
		"[bad](#comment) [bad](page.md#twice-2) ![bad](absent.png) [`bad`](absent.md#twice)\n"
	if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
		t.Fatal(err)
	}
	want := []string{"#comment", "page.md#twice-2", "absent.png", "absent.md#twice"}
	if got := brokenLinks(t, path); !slices.Equal(got, want) {
		t.Errorf("the broken links are %q, want %q", got, want)
	}
}
