package run

import (
	"maps"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func definedSpellings() spellings {
	return new(options).define(pflag.NewFlagSet("run", pflag.ContinueOnError))
}

// firstRelease is the spellings of the first release, without any that came later.
func firstRelease() spellings {
	defined, first := definedSpellings(), spellings{}
	for spelling := range strings.FieldsSeq(released[0]) {
		first.add(defined[bare(spelling)], spelling)
	}
	return first
}

func TestEveryReleasedSpellingIsStillDefined(t *testing.T) {
	defined := definedSpellings()
	for spelling := range strings.FieldsSeq(strings.Join(released, " ")) {
		if defined[bare(spelling)] == "" {
			t.Errorf("--%s is gone", spelling)
		}
	}
}

func TestALaterOptionTakesNoAbbreviationOfAnOlderOne(t *testing.T) {
	first := firstRelease()
	// Each spelling gains a rival that shares all of its abbreviations.
	crowded := maps.Clone(first)
	for spelling := range first {
		crowded.add(spelling + "-rival")
	}
	for spelling := range first {
		for end := 1; end < len(spelling); end++ {
			typed := spelling[:end]
			if want, accepted := first.sole(typed); accepted && first[typed] == "" {
				if got := crowded.resolve(nil, typed); string(got) != want {
					t.Errorf("--%s meant --%s, and now means --%s", typed, want, got)
				}
			}
		}
	}
}

func TestALaterOptionHasTheAbbreviationsThatWereFree(t *testing.T) {
	known := firstRelease()
	for name := range strings.FieldsSeq("after-each after-any preemptible output once") {
		known.add(name)
	}
	for typed, want := range map[string]string{
		"af": "after", "AFTE": "after", "after": "after", "after-e": "after-each", "AfterAny": "after-any",
		"pre": "prefer", "pree": "preemptible", "onc": "once", "output": "output",
		// These stay as typed, and so are refused: GNU parallel has --onall and --output-as-files.
		"on": "on", "outp": "outp",
	} {
		if got := known.resolve(nil, typed); string(got) != want {
			t.Errorf("--%s means --%s, want --%s", typed, got, want)
		}
	}
}

func TestTheOldestReleaseThatAcceptsAnAbbreviationDecides(t *testing.T) {
	known := spellings{}
	known.add("zebra", "zulu")
	for name := range strings.FieldsSeq("zero zone zeroth zonal zoom") {
		known.add(name)
	}
	releases := []string{"zebra", "zero zone zulu"}
	for typed, want := range map[string]string{
		"ze": "zebra", "zer": "zero", "zo": "zone", "zon": "zone", "zu": "zebra", "zerot": "zeroth", "zoo": "zoom", "zz": "",
	} {
		if got, _ := known.expand(typed, releases); got != want {
			t.Errorf("--%s means %q, want %q", typed, got, want)
		}
	}
}
