package protocol

import (
	"slices"
	"testing"

	"github.com/muster/muster/messages"
)

func TestExecutorAnnouncesThatItHonoursGrace(t *testing.T) {
	hello := newFakeDriver(t, 1).expect("RegisterExecutor request 1")[0].(*messages.RegisterExecutor)
	if !slices.Contains(hello.Executor.Features, "support for --grace") {
		t.Errorf("it announces %q", hello.Executor.Features)
	}
}
