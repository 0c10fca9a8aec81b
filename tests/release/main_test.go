// Package release builds the released commit from git history, and checks that this tree keeps
// what that commit promised: Go names, flags, JSON, the wire protocol and state folders.
package release

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/tests/harness"
)

const releasedCommit = "126d01aa097bf0a83c44e7a0700f8bf292302c3d"

// programs is the folder for what the tests build.
var programs string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // these tests mostly wait; the command line is read later and wins
	var err error
	if programs, err = os.MkdirTemp("", "muster-release-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	harness.Main(m)
}

// A version is one of the two musters that are compared.
type version string

const (
	released version = "released"
	current  version = "current"
)

// source is the top folder of the version's source tree.
func (v version) source(t testing.TB) string {
	t.Helper()
	if v == current {
		return harness.Root()
	}
	if err := findReleasedCommit(); err != nil {
		harness.Unable(t, fmt.Sprintf("the released commit is not at hand; use a git clone with its whole history: %v", err))
	}
	dir, err := unpackRelease()
	check(t, err)
	return dir
}

// binary is the path of the version's muster.
func (v version) binary(t testing.TB) string {
	t.Helper()
	if v == current {
		return harness.Binary(t)
	}
	return build(t, "muster", v.source(t), "./cmd/muster")
}

var findReleasedCommit = sync.OnceValue(func() error {
	_, err := output(harness.Root(), "git", "cat-file", "-e", releasedCommit+"^{commit}")
	return err
})

// unpackRelease keeps the released source in the user's cache folder. Go's build cache knows a
// package by its folder, so in a new one each run would compile all of muster again.
var unpackRelease = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "muster-tests", releasedCommit)
	unpacked := func() bool { _, err := os.Stat(dir); return err == nil }
	if unpacked() {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return "", err
	}
	temporary, err := os.MkdirTemp(filepath.Dir(dir), "unpacking-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(temporary)
	archive := filepath.Join(programs, "release.tar")
	if _, err := output(harness.Root(), "git", "archive", "--output", archive, releasedCommit); err != nil {
		return "", err
	}
	if _, err := output(temporary, "tar", "-xf", archive); err != nil {
		return "", err
	}
	// The folder appears whole or not at all. Another run of these tests may have been quicker.
	if err := os.Rename(temporary, dir); err != nil && !unpacked() {
		return "", err
	}
	return dir, nil
})

// builds maps a program's name to the func() error that builds it once.
var builds sync.Map

// build runs `go build` in a folder, once for each name, and returns the program's path.
func build(t testing.TB, name, dir string, args ...string) string {
	t.Helper()
	path := filepath.Join(programs, name)
	once, _ := builds.LoadOrStore(name, sync.OnceValue(func() error {
		// Linking is much quicker without the tables for debuggers.
		_, err := output(dir, "go", append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}, args...)...)
		return err
	}))
	check(t, once.(func() error)())
	return path
}

// output runs a tool in a folder and returns its stdout. An error includes its stderr.
func output(dir, program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Dir = dir
	stdout, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, bytes.TrimSpace(exit.Stderr))
	}
	return string(stdout), err
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.2000s, want %.2000s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}
