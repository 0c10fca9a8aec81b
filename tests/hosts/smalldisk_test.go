package hosts

import (
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestALocalRunFitsASmallDisk(t *testing.T) {
	const files = `for i in $(seq 12); do yes $i | head -c 1500000 >in$i; done; `
	for name, run := range map[string]struct{ line, want string }{
		"blocks":      {`head -c 30000000 <(yes 123456789) | muster run -j4 --pipe 'cat' | wc -c`, "30000000"},
		"slow reader": {`seq 30 | muster run -j2 'head -c 1000000 /dev/zero; : {}' | { sleep 1.5; wc -c; }`, "30000000"},
		"all at once": {`seq 8 | muster run -j4 'head -c 2500000 /dev/zero; sleep .1; head -c 2500000 /dev/zero; : {}' | wc -c`, "40000000"},
		"in order":    {`seq 30 | muster run -k -j4 'test {} != 1 || sleep 1.5; head -c 1000000 /dev/zero' | wc -c`, "30000000"},
		// The short tasks make the executor queue many, and so it has the long ones before any output is held.
		"queued":         {`seq 240 | muster run -k -j4 'test {} -gt 200 || exit 0; test {} != 201 || sleep 1.5; head -c 1000000 /dev/zero' | wc -c`, "40000000"},
		"ungrouped":      {`muster run -u seq ::: 4000000 | { sleep 1.5; cmp - <(seq 4000000) && echo same; }`, "same"},
		"lines":          {`muster run --line-buffer 'seq {} >&2' ::: 4000000 2>&1 | cmp - <(seq 4000000) && echo same`, "same"},
		"files":          {files + `muster run -j8 --transferfile {} 'wc -c' ::: in* | grep -c 1500000`, "12"},
		"returned files": {`muster run -j4 --return {}.out 'head -c 1000000 /dev/zero >{}.out' ::: $(seq 30) && cat *.out | wc -c`, "30000000"},
		// These fit one at a time, but not together.
		"crowded out":      {`muster run -j4 --return {}.out 'head -c 3000000 /dev/zero 2>&- >{}.out && sleep .1' ::: $(seq 8) && cat *.out | wc -c`, "24000000"},
		"tidy failures":    {`muster run -j4 --return {}.out 'head -c 3000000 /dev/zero >{}.out && sleep .1 || ! rm {}.out' ::: $(seq 8) && cat *.out | wc -c`, "24000000"},
		"most of the disk": {`muster run -j4 --return {}.out 'head -c 7000000 /dev/zero >{}.out' ::: $(seq 6) && cat *.out | wc -c`, "42000000"},
		"beside the cache": {files + `muster run -j1 --transferfile {} --return {}.out 'cat {} {} >{}.out' ::: in? && cat *.out | wc -c`, "27000000"},
		"beside a base file": {`head -c 3000000 /dev/zero >base; for i in $(seq 20); do head -c 300000 /dev/urandom >in$i; done
			muster run -j1 --basefile base --transferfile {} 'wc -c' ::: in* | grep -c 300000`, "20"},
		"a linked file": {`muster run -j1 --return {} 'yes {} | head -c 100000 >$TMPDIR/f; ln $TMPDIR/f {}' ::: a b c && cat a b c | uniq | tr -d '\n'`, "abc"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.NewShell(t)
			s.Env = append(s.Env, "TMPDIR="+s.NewDisk("8m").Dir)
			if got := s.Script("set -o pipefail; " + run.line); strings.TrimSpace(got.Stdout) != run.want || got.Exit != 0 {
				t.Errorf("want %s, got %+v", run.want, got)
			}
		})
	}
}

func TestWhatCannotFitFailsWithTheReason(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	disk := s.NewDisk("2m")
	s.Env = append(s.Env, "TMPDIR="+disk.Dir)
	expect := func(line string, exit int) {
		t.Helper()
		got := s.Script(line)
		if expectWords(t, got.Stderr, "no space left"); got.Exit != exit {
			t.Errorf("%s: %+v", line, got)
		}
	}
	expect(`muster run -j2 'yes {}' ::: 1 2`, 2)
	expect(`head -c 9000000 /dev/zero | muster run --pipe --block 4M --recend '' wc`, 255)
	disk.Fill()
	expect(`seq 50 | muster run -j4 'head -c 100000 /dev/zero; : {}'`, 50)
}

func TestAFailedCommandRunsAgainOnlyIfItMayHaveBeenCrowdedOut(t *testing.T) {
	for name, run := range map[string]struct {
		command     string
		least, most int
	}{
		"its own fault": {"head -c 100000 /dev/zero >out; false", 6, 6},
		"never fits":    {"head -c 9000000 /dev/zero >out", 7, 12},
		"another disk":  {"echo >/dev/full", 7, 11},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.NewShell(t)
			s.Env = append(s.Env, "TMPDIR="+s.NewDisk("8m").Dir)
			got := s.Script(`muster run -j2 --return {} "echo {} >>$PWD/runs; ` + run.command + `" ::: $(seq 6); status=$?; cat runs; exit $status`)
			if runs := len(strings.Fields(got.Stdout)); got.Exit != 6 || runs < run.least || runs > run.most {
				t.Errorf("want 6 failures in %d to %d runs, got %+v", run.least, run.most, got)
			}
		})
	}
}

func TestAnExecutorRunsAgainWhatWasCrowdedOut(t *testing.T) {
	c := startCluster(t)
	startWithTemp(c, "small", c.NewDisk("8m").Dir, 4)
	got := c.Script(`muster run --return {}.out 'head -c 3000000 /dev/zero >{}.out && sleep .1' ::: $(seq 8) && cat *.out | wc -c`)
	if strings.TrimSpace(got.Stdout) != "24000000" {
		t.Errorf("%+v", got)
	}
}

func TestAnExecutorGivesUpItsCacheForRoom(t *testing.T) {
	c := startCluster(t)
	startWithTemp(c, "small", c.NewDisk("8m").Dir, 4)
	got := c.Script(`for i in $(seq 20); do yes $i | head -c 1000000 >in$i; done; head -c 6000000 /dev/zero >large
		muster run --transferfile {} 'wc -c <{}' ::: in* large | awk '{s += $1} END {print s}'`)
	if strings.TrimSpace(got.Stdout) != "26000000" {
		t.Errorf("%+v", got)
	}
}

func TestAnExecutorRelaysOutputThatItsDiskCannotHold(t *testing.T) {
	c := startCluster(t)
	startWithTemp(c, "small", c.NewDisk("2m").Dir, 2)
	for _, line := range []string{
		// The task goes on only once its first line has been printed, so the rest is relayed while it is watched.
		`muster run -u 'echo; until test -e seen; do sleep .02; done; seq {}' ::: 2000000 | { read; touch seen; cmp - <(seq 2000000); }`,
		`muster run -k 'seq {}; seq {} >&2' ::: 900000 800000 >out 2>err && cmp out <(seq 900000; seq 800000) && cmp out err`,
	} {
		if got := c.Script(line); got.Exit != 0 {
			t.Errorf("%s: %+v", line, got)
		}
	}

	job := c.Submit("seq {}; touch printed; until test -e restarted; do sleep .02; done; seq {}", ":::", "1000000")
	harness.Eventually(t, "the task has printed", func() bool { return c.Script("test -e printed").Exit == 0 })
	c.Driver.Kill()
	c.StartDriver()
	c.Write("restarted", "")
	c.Must("wait", job)
	if got := c.Script("muster logs " + job + " | cmp - <(seq 1000000; seq 1000000)"); got.Exit != 0 {
		t.Errorf("after a restart of the driver: %+v", got)
	}
}
