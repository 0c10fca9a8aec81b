//go:build !linux

package faults

import (
	"testing"

	"github.com/muster/muster/tests/harness"
)

func watchWriters(t testing.TB, _ string) (stop func() []int) {
	harness.Unable(t, "only Linux reports who writes to a file")
	return nil
}
