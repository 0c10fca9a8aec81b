package output

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func FuzzALoggedCommandIsRecognised(f *testing.F) {
	f.Add("a b", "\"\t\n\xff", uint16(12))
	f.Add("", "2147483647", uint16(1))
	f.Fuzz(func(t *testing.T, first, second string, slot uint16) {
		args := []string{first, second}
		if got := parseArgsKey(ArgsKey(args)); !slices.Equal(got, args) {
			t.Fatalf("%q came back as %q", args, got)
		}
		line := func(program string) TaskText {
			return func(args []string, number uint64, slot int) string {
				return fmt.Sprintf("%s %d0 %d %s.", program, slot, number, strings.Join(args, " "))
			}
		}
		entry := joblogEntry{number: 7, key: ArgsKey(args), command: oneLine.Replace(line("old")(args, 7, int(slot)))}
		if other := entry.otherCommand(line("old")); other != nil {
			t.Errorf("the same command passes for another: %+v", other)
		}
		if entry.otherCommand(line("new")) == nil {
			t.Error("another command passes for the same")
		}
	})
}
