package release

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheReleaseRefusesAFolderThatItWouldMisread(t *testing.T) {
	t.Parallel()
	for feature, command := range map[string][]string{
		"a change":      {"pause", "held"},
		"a redo":        {"retry", "done", "--tasks", "1"},
		"--on-done":     {"submit", "--after", "held", "--on-done", "true", "true", ":::", "x"},
		"--preemptible": {"submit", "--after", "held", "--preemptible", "true", ":::", "x"},
	} {
		t.Run(feature, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, mix{current, current, current})
			c.submit("done", noted, ":::", "d1")
			c.must("wait", "done")
			c.submit("held", gated, ":::", "h1")
			c.awaitStarts("h1")
			c.must(command...)
			c.driver.Kill()

			before := c.stateFiles()
			refusal := c.start(released, "driver", "--listen", c.address, "--state", c.state, "--http", "127.0.0.1:0").Wait()
			want := c.state + " is in state format 2, and this muster reads up to format 1; upgrade muster"
			if refusal.Exit == 0 || !strings.Contains(refusal.Stderr, want) {
				t.Fatalf("the released driver exited with %d and said %q", refusal.Exit, refusal.Stderr)
			}
			same(t, "whether the folder is as it was", maps.Equal(c.stateFiles(), before), true)

			c.startDriver(current)
			same(t, "whether the job is paused", c.status("held").Paused, command[0] == "pause")
			c.open("h1")
			c.must("wait", "held")
			c.must("wait", "done")
			same(t, "the logs", c.must("logs", "done")+c.must("logs", "held"), "d1\nh1\n")
		})
	}
}

// stateFiles has the content of each file in the state folder.
func (c *cluster) stateFiles() map[string]string {
	files := map[string]string{}
	check(c.t, filepath.WalkDir(c.state, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

// The released driver skips the members that it does not know. So each new one must either raise
// the folder's format (see needsFormat2 in package store) or be harmless to skip.
func TestEveryNewStoredMemberIsAccountedFor(t *testing.T) {
	t.Parallel()
	raising := strings.Fields(`JobSpec.after_any JobSpec.on_done JobSpec.also_after JobSpec.after_each JobSpec.gate JobSpec.graph
		Work.grace Command.inputs Command.outputs Scheduling.preemptible Scheduling.varying` +
		// Only a job that has one of those can have these.
		` Command.rerun Command.leader Scheduling.overrides TaskInput.node TaskInput.values TaskResult.held JobEnd.held_back JobEnd.skipped
		Cause.Continued Cause.DependencyFailed Outcome.skipped Outcome.failed_task Outcome.memory_limit Outcome.time_limit
		Work.python JobEnd.functions TaskInput.parts Outcome.value Outcome.traceback`)
	// Without these a job runs as it would have under the released driver, and says less about itself.
	harmless := strings.Fields(`Command.prefer Command.transfer_files Command.no_input Command.programs Command.umask
		JobSpec.idle Outcome.stderr_end Outcome.stderr_bytes Outcome.hint Outcome.cpu_time Outcome.fault`)
	old := storedMembers(t, released)
	var added []string
	for message, members := range storedMembers(t, current) {
		for _, member := range members {
			if old[message] != nil && !slices.Contains(old[message], member) {
				added = append(added, message+"."+member)
			}
		}
	}
	same(t, "the members that job.proto has gained", sortedWords(strings.Join(added, " ")), sortedWords(strings.Join(append(raising, harmless...), " ")))
}

var (
	protoType   = regexp.MustCompile(`(?ms)^(?:message|enum) (\w+) \{(.*?)^\}`)
	protoMember = regexp.MustCompile(`(?m)^[^/\n]*?(\w+) = \d+`)
)

// storedMembers lists the members of each message and enum of job.proto.
func storedMembers(t *testing.T, v version) map[string][]string {
	text, err := os.ReadFile(filepath.Join(v.source(t), "messages", "job.proto"))
	check(t, err)
	members := map[string][]string{}
	for _, message := range protoType.FindAllStringSubmatch(string(text), -1) {
		for _, member := range protoMember.FindAllStringSubmatch(message[2], -1) {
			members[message[1]] = append(members[message[1]], member[1])
		}
	}
	return members
}
