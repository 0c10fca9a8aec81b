package launch

import (
	"fmt"
	"slices"
	"testing"
)

func TestNewsSaysOnlyWhatChanged(t *testing.T) {
	var said []string
	n := NewNews(func(format string, args ...any) { said = append(said, fmt.Sprintf(format, args...)) })
	for _, step := range []func(){
		func() { n.Tell("a", "queued") },
		func() { n.Tell("a", "queued") },
		func() { n.Interrupted("no driver") },
		func() { n.Interrupted("no right") },
		func() { n.Interrupted("no right") },
		func() { n.Tell("a", "queued") },
		func() {},
		func() { n.Tell("a", "queued") },
	} {
		step()
		n.EndStep()
	}
	if want := []string{"queued", "no driver", "no right", "queued"}; !slices.Equal(said, want) {
		t.Errorf("it said %q, want %q", said, want)
	}
}
