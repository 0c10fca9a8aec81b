// Package build tells whether two programs were built from the same code.
package build

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
)

// unknown stands for a part of an ID that could not be found out.
const unknown = "-"

// ID describes this program in three words: its platform, a digest of its file, and its source. The source is
// a commit or a module's checksum, and ends with + if files had been changed since.
var ID = sync.OnceValue(func() string {
	info, _ := debug.ReadBuildInfo()
	return runtime.GOOS + "/" + runtime.GOARCH + " " + fileDigest() + " " + source(info)
})

// headBytes covers the ID that Go's linker writes near the start of a program, which depends on all the rest.
const headBytes = 64 << 10

func fileDigest() string {
	file, err := os.Open("/proc/self/exe") // on Linux, the program that runs even after a new build has replaced it
	if err != nil {
		path, _ := os.Executable() // without one, opening fails
		if file, err = os.Open(path); err != nil {
			return unknown
		}
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, io.LimitReader(file, headBytes)); err != nil {
		return unknown
	}
	return fmt.Sprintf("%.8x", digest.Sum(nil))
}

func source(info *debug.BuildInfo) string {
	if info == nil {
		return unknown
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	origin := settings["vcs.revision"] + info.Main.Sum
	if origin == "" {
		return unknown
	}
	if tags := settings["-tags"]; tags != "" {
		origin += "," + strings.ReplaceAll(tags, " ", ",")
	}
	if settings["vcs.modified"] == "true" {
		origin += "+"
	}
	return origin
}

// Differ reports whether two IDs point to different code. One commit built for two platforms is the same code.
// Where the source is not known exactly, two files for one platform must be the same file.
func Differ(a, b string) bool {
	const platform, file, origin = 0, 1, 2
	x, y := strings.Fields(a), strings.Fields(b)
	if len(x) <= origin || len(y) <= origin {
		return false // an older muster does not say
	}
	if x[origin] != unknown && y[origin] != unknown {
		if x[origin] != y[origin] {
			return true
		} else if !strings.HasSuffix(x[origin], "+") {
			return false
		}
	}
	return x[platform] == y[platform] && x[file] != y[file] && x[file] != unknown && y[file] != unknown
}
