package rerun

import (
	"os/exec"
	"strings"
	"testing"
)

func TestQuotedTextStaysTextInAnyLocale(t *testing.T) {
	texts := []string{"", "plain", "a b", "a=b", "~", "'", `"$(echo x)"`, "`echo x`", "\\", "!!", "*", "a\nb\n", "\t\r", "é\u202e\u0085", "\xff\x01f\x7f"}
	words := quoteAll(texts)
	if strings.ContainsAny(words, "\t\r\x01\x7f\u202e\u0085") {
		t.Errorf("%q could steer a terminal", words)
	}
	for _, locale := range []string{"C", "C.UTF-8"} {
		bash := exec.Command("bash", "-c", `printf '%s\0' `+words)
		bash.Env = []string{"LC_ALL=" + locale}
		if got, err := bash.Output(); err != nil || string(got) != strings.Join(texts, "\x00")+"\x00" {
			t.Errorf("in the locale %s, %s gave %q, %v", locale, words, got, err)
		}
	}
}
