package umask

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

func TestEachFileGetsItsOwnMask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	folder := t.TempDir()
	ways := []func(uint32, func()){
		func(bits uint32, create func()) { Of(bits).Do(create) },
		func(bits uint32, create func()) { inWholeProcess(int(bits), create) },
	}
	var creating sync.WaitGroup
	for i := range 120 {
		creating.Go(func() {
			bits, path := []uint32{0o022, 0o077, 0}[i%3], filepath.Join(folder, fmt.Sprint(i))
			ways[i%2](bits, func() { _ = os.WriteFile(path, nil, 0o666) })
			if info, err := os.Stat(path); err != nil || uint32(info.Mode()) != 0o666&^bits {
				t.Errorf("under %03o: %v, %v", bits, info, err)
			}
		})
	}
	creating.Wait()
	if got := Current(); got != 0o022 {
		t.Errorf("the process is left with %03o", got)
	}
}
