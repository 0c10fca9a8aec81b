package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// Fixture returns the path of a large file or folder that .ci/run puts in the user's cache.
// Without it the test is skipped, or fails in CI.
func Fixture(t testing.TB, name string) string {
	t.Helper()
	cache, _ := os.UserCacheDir() // without one, the path below is not found
	path := filepath.Join(cache, "muster-test", name)
	if _, err := os.Stat(path); err != nil {
		Unable(t, path+" is missing; .ci/run installs it")
	}
	return path
}
