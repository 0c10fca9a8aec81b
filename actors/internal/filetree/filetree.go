// Package filetree visits the files that a task sends or returns.
package filetree

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Folder finds files by relative path, as an *os.Root does. Both methods follow symbolic links, as
// far as the folder allows, and return the errors of package os.
type Folder interface {
	Stat(path string) (fs.FileInfo, error)
	// Open opens a file or a folder for reading. The caller closes it.
	Open(path string) (*os.File, error)
}

// Walk visits a regular file, or all those below a folder, following links. Unlike
// fs.WalkDir, it takes names that are not UTF-8.
func Walk(top Folder, path string, visit func(path string, content *os.File, info fs.FileInfo) error) error {
	var walk func(path string, above []fs.FileInfo) error
	walk = func(path string, above []fs.FileInfo) error {
		info, err := top.Stat(path)
		switch {
		case err != nil:
			return err
		case !info.IsDir() && !info.Mode().IsRegular():
			return fmt.Errorf("%q is not a regular file", path)
		case slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }):
			return fmt.Errorf("%q is a link to a folder that holds it", path)
		}
		content, err := top.Open(path)
		if err != nil {
			return err
		}
		defer content.Close()
		if !info.IsDir() {
			return visit(path, content, info)
		}
		names, err := content.Readdirnames(0)
		slices.Sort(names)
		for i := 0; i < len(names) && err == nil; i++ {
			err = walk(filepath.Join(path, names[i]), append(above, info))
		}
		return err
	}
	return walk(filepath.Clean(path), nil)
}
