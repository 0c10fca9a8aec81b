package run

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
)

// relativeTo turns an absolute path that passes through the folder, under any of its names, into
// ./path. It leaves other text alone.
func relativeTo(folder os.FileInfo, path string) string {
	if !filepath.IsAbs(path) {
		return path
	}
	end := 0
	for part := range strings.SplitAfterSeq(path, "/") {
		end += len(part)
		if info, err := os.Stat(path[:end]); err != nil {
			break
		} else if os.SameFile(info, folder) {
			return "./" + path[end:]
		}
	}
	return path
}

// relocateFiles makes the absolute paths of files that travel relative, since a task finds them in
// its scratch folder. Where such a path comes from a task's values, those change with it.
func (p *plan) relocateFiles() error {
	c := &p.command
	if len(c.BaseFiles)+len(c.TransferFiles)+len(c.Returns) == 0 {
		return nil
	}
	folder, err := os.Stat(".")
	if err != nil {
		return fmt.Errorf("the current folder: %w", err)
	}
	for _, paths := range [][]string{c.BaseFiles, c.TransferFiles} {
		for i, path := range paths {
			if paths[i] = relativeTo(folder, path); paths[i] != path && strings.Contains(strings.Join(c.Words, " "), path) {
				p.say("the command names %s, but the copy that tasks are sent is %s; write that instead", path, paths[i])
			}
		}
	}
	var names []output.TaskText
	for _, text := range slices.Concat(c.TransferFiles, c.Returns) {
		name, err := p.template.Text(text)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	next := p.tasks.next
	p.tasks.next = func() (client.Task, error) {
		task, err := next()
		if slices.ContainsFunc(names, func(name output.TaskText) bool { return filepath.IsAbs(name(task.Args, 1, 1)) }) {
			task.Args = slices.Clone(task.Args)
			for i, value := range task.Args {
				task.Args[i] = relativeTo(folder, value)
			}
		}
		return task, err
	}
	return nil
}
