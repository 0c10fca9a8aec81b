// Package bench measures muster against its speed targets. docs/performance.md has the figures.
package bench

import (
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
