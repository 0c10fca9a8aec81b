package graphfile

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"strings"
	"syscall"
)

// checkLinks makes sure that every id in an `after` is a task's, and that every input exists or is made.
func (g *Graph) checkLinks(f *folder) error {
	checked := make([]bool, len(g.files.entries))
	for index := range g.tasks {
		t := &g.tasks[index]
		for _, id := range g.links[t.after:t.inputs] {
			if g.ids.entries[id].owner == none {
				text := g.ids.text(id)
				return errorAt(t.line, `"after" names %q, but no task has that id%s`, text, suggestion(text, g.ids))
			}
		}
		for _, file := range g.links[t.inputs:t.outputs] {
			if checked[file] || g.files.entries[file].owner != none {
				continue
			}
			checked[file] = true
			if err := g.findSource(file, f); err != nil {
				return errorAt(t.line, "%w", err)
			}
		}
	}
	return nil
}

// findSource is for an input that no task lists as an output. If a task lists a folder that holds
// it, that task makes it. Otherwise it must exist.
func (g *Graph) findSource(file int32, f *folder) error {
	path := g.files.text(file)
	for end := strings.LastIndexByte(path, '/'); end > 0; end = strings.LastIndexByte(path[:end], '/') {
		above, _, _ := g.files.find([]byte(path[:end]))
		if above == none {
			continue
		}
		if maker := g.files.entries[above].owner; maker != none {
			g.files.entries[file].owner = maker
			return nil
		}
	}
	// Any other fault, such as a lack of permission, may be this machine's alone.
	if _, err := os.Stat(f.absolute(path)); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	advice := suggestion(path, g.files)
	if strings.ContainsAny(path, "*?$") || path[0] == '~' {
		advice = "; paths are taken as they are, with no patterns or variables"
	}
	return fmt.Errorf("the input %q does not exist, and no task makes it%s", path, advice)
}

// suggestion ends a message with the name, among those that belong to a task, that the text may stand for.
func suggestion(text string, all *names) string {
	var owned iter.Seq[string] = func(yield func(string) bool) {
		for i := range all.entries {
			if all.entries[i].owner != none && !yield(all.text(int32(i))) {
				return
			}
		}
	}
	if near := nearest(text, owned); near != "" {
		return fmt.Sprintf("; did you mean %q?", near)
	} else if strings.Contains(text, ",") {
		return `; write several as a list, as in ["a", "b"]`
	}
	return ""
}
