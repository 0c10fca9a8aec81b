package work

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTouchingKeepsFilesYoungButNotModified(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	cache := NewCache(1)
	defer cache.Close()
	scratch, err := cache.NewFolder()
	file, old := filepath.Join(scratch, "input"), time.Now().Add(-240*time.Hour).Truncate(time.Second)
	for _, err := range []error{err, os.WriteFile(file, nil, 0o600), os.Chtimes(file, old, old), os.Chtimes(scratch, old, old)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	cache.guard.touchAt.Store(1)
	cache.touchIfDue()
	for path, keepsModified := range map[string]bool{scratch: false, file: true} {
		var stat unix.Stat_t
		if err := unix.Stat(path, &stat); err != nil || stat.Atim.Sec == old.Unix() || (stat.Mtim.Sec == old.Unix()) != keepsModified {
			t.Errorf("%s was accessed at %d and modified at %d, and both were %d (%v)", path, stat.Atim.Sec, stat.Mtim.Sec, old.Unix(), err)
		}
	}
}
