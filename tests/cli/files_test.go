package cli

import (
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestAbsolutePathsWithinTheFolderAreSent(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		s.Write("real/data/a", "one\n")
		s.Write("real/model", "base\n")
		s.Write("really/b", "outside\n")
		expect(t, s.Script(`ln -s real link`), 0, "")
		run := func(line string) harness.Result { return s.Script(`cd link && muster run ` + line) }

		expect(t, run(`-k --basefile "$PWD/model" --transferfile {} 'echo {}; cat model {}' ::: "$PWD/data/a" "$(pwd -P)/data/a"`),
			0, "./data/a\nbase\none\n./data/a\nbase\none\n")
		expect(t, run(`--transferfile "$PWD/data/{}" cat data/{} ::: a`), 0, "one\n")
		expect(t, run(`--basefile "$PWD/model" cat "$PWD/model" ::: model`), 0, "base\nbase\n", "is ./model")
		for _, want := range []string{"ran\n", ""} {
			expect(t, run(`--joblog log --resume --trc {}.out 'cp {} {}.out; echo ran' ::: "$PWD/data/a"`), 0, want)
		}
		if got := s.Read("real/data/a.out"); got != "one\n" {
			t.Errorf("the returned file holds %q", got)
		}
		// A value that names no travelling file stays as it is.
		expect(t, run(`--basefile model '[[ {} = /* ]]' ::: "$PWD/data/a"`), 0, "")
		for _, outside := range []string{`"$(pwd -P)ly/b"`, `"$PWD/../really/b"`} {
			expect(t, run(`--transferfile {} cat ::: `+outside), 255, "", "outside the current folder")
		}
	})
}
