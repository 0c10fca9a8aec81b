package cli

import (
	"strings"
	"testing"
	"time"
)

var sinceNow = time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 2*3600))

func TestParseSince(t *testing.T) {
	for text, want := range map[string]string{
		"7d": "2026-03-03T10:00:00Z", " 1D12h ": "2026-03-08T22:00:00Z", "10m": "2026-03-10T09:50:00Z",
		"2026-03": "2026-02-28T22:00:00Z", "2026-03-01": "2026-02-28T22:00:00Z", "2026-03-01 14:30": "2026-03-01T12:30:00Z",
		"2026-03-01t14:30:05": "2026-03-01T12:30:05Z", "2026-03-01T14:30:05.5-01:00": "2026-03-01T15:30:05Z",
		"2026-03-11": "future", "7": "use a span", "": "use a span", "-1d": "use a span", "2026-02-30": "use a span", "yesterday": "use a span",
	} {
		start, err := parseSince(text, sinceNow)
		got := start.UTC().Format(time.RFC3339)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func FuzzParseSince(f *testing.F) {
	f.Add("1d12h")
	f.Add("2026-03-01T14:30:05Z")
	f.Fuzz(func(t *testing.T, text string) {
		if start, err := parseSince(text, sinceNow); err == nil && start.After(sinceNow) {
			t.Fatalf("%q gives %v, which is in the future", text, start)
		}
	})
}
