package graphfile

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
)

// folder is where the tasks run, and so where their relative paths start.
type folder struct {
	// prefixes are its paths with a final slash: as it was named, and with links resolved.
	prefixes []string
}

func newFolder(path string) *folder {
	f := &folder{prefixes: []string{withSlash(filepath.Clean(path))}}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		f.prefixes = append(f.prefixes, withSlash(resolved))
	}
	return f
}

func withSlash(path string) string { return strings.TrimSuffix(path, "/") + "/" }

// normal gives the spellings of a path one form: clean, and relative if it lies inside the folder.
func (f *folder) normal(path []byte) []byte {
	if plain := path[0] != '.' && path[0] != '/' && path[len(path)-1] != '/' && !bytes.Contains(path, []byte("//")) && !bytes.Contains(path, []byte("/.")); plain {
		return path
	}
	clean := filepath.Clean(string(path))
	if filepath.IsLocal(clean) || clean == os.DevNull {
		return []byte(clean)
	}
	absolute := f.absolute(clean)
	for _, prefix := range f.prefixes {
		if inside, found := strings.CutPrefix(withSlash(absolute), prefix); found {
			return []byte(filepath.Clean(inside))
		}
	}
	return []byte(absolute)
}

// absolute starts from the resolved folder, since that is where the system takes ".." from.
func (f *folder) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.prefixes[len(f.prefixes)-1], path)
}
