package output

import (
	"bytes"
	"io"
	"testing"

	"github.com/muster/muster/actors/client"
)

func TestLiveOutputBehindAStuckTaskIsBounded(t *testing.T) {
	p := NewPrinter(io.Discard, io.Discard, Options{Ordered: true})
	lines := bytes.Repeat([]byte("a line\n"), 4000)
	const tasks = 1000
	for number := uint64(2); number <= tasks; number++ {
		p.Live(client.LiveOutput{Number: number, First: true, Data: lines})
	}
	held := 0
	for _, task := range p.live {
		held += len(task.streams[0].held)
	}
	if held == 0 || held > maxQueued {
		t.Errorf("%d bytes are held", held)
	}
	for number := uint64(1); number <= tasks; number++ {
		if err := p.Result(t.Context(), &client.Result{Number: number}); err != nil {
			t.Fatal(err)
		}
	}
	if p.queued != 0 {
		t.Errorf("%d bytes still count as queued", p.queued)
	}
}
