package faults

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/tests/harness"
)

// taskScript is run as `sh task JOB KIND N PARENT...`, with the ledgers of the tasks that must succeed first.
// An attempt is known by its process id: it notes its
// start and its success in the task's ledger, and signs its output. The file starts grows by a
// byte with each attempt. One that is preempted exits with 0, which must not pass for a success.
const taskScript = `ledger=ledgers/$1/$3
[ $2 != preemptible ] || trap 'exit 0' TERM
echo "start $$" >>"$ledger"
echo >>starts
for parent in $(echo "$@" | cut -s -d ' ' -f 4-); do grep -q done "ledgers/$parent" || echo "early $$" >>"$ledger"; done
echo "begin $3 $$"
case $2 in
slow) sleep 1000 & sleep 0.3 ;;
long | file) seq 20000; sleep 0.1 ;;
flaky) if ! grep -q fail "$ledger"; then echo "fail $$" >>"$ledger"; exit 1; fi; sleep 0.05 ;;
preemptible) sleep 0.6 ;;
brief | graph | follower) sleep 0.03 ;;
esac
echo "end $3 $$"
echo "done $$" >>"$ledger"
`

// longBody is what the kinds long and file print between their signatures; it travels as a blob.
var longBody = func() string {
	var text strings.Builder
	for n := range 20000 {
		fmt.Fprintln(&text, n+1)
	}
	return text.String()
}()

// kind is a sort of job.
type kind struct {
	name  string
	tasks int
	flags []string
}

var kinds = []kind{
	{"preemptible", 14, []string{"--preemptible"}}, // it comes first, so that it fills the cluster
	{"instant", 150, nil},
	{"brief", 40, nil},
	{"graph", 30, []string{"--graph", "-"}},
	{"slow", 8, nil},
	{"follower", 40, nil},
	{"long", 8, nil},
	{"file", 8, nil},
	{"flaky", 12, []string{"--retries", "4"}},
}

// busyJobs is how many jobs a storm keeps unfinished.
const busyJobs = 3

type job struct {
	kind
	storm *storm
	label string
	// client is `muster run` if the job is attached, and otherwise `muster submit`.
	client   *harness.Process
	attached bool
	// sawPowerLoss excuses a result that a client has printed from being the one that is recorded.
	sawPowerLoss bool
}

func (s *storm) keepBusy() {
	busy := 0
	for _, j := range s.jobs {
		if !j.client.Ended() || j.client.Wait().Exit == 0 && !j.finished() {
			busy++
		}
	}
	// A client that finds no driver gives up at once, which shows little.
	for ; busy < busyJobs && !s.suffers(theDriver); busy++ {
		s.startJob()
	}
}

// liveJob is a job whose client runs.
func (s *storm) liveJob() *job {
	live := slices.DeleteFunc(slices.Clone(s.jobs), func(j *job) bool { return j.client.Ended() })
	if len(live) == 0 {
		return s.startJob()
	}
	return live[s.details.IntN(len(live))]
}

func (s *storm) startJob() *job {
	k := kinds[len(s.jobs)%len(kinds)]
	j := &job{kind: k, storm: s, label: fmt.Sprint(k.name, len(s.jobs)), attached: s.details.IntN(2) == 0}
	if err := os.MkdirAll(s.Path("ledgers/"+j.label), 0o777); err != nil {
		s.T.Fatal(err)
	}
	args := slices.Concat([]string{"submit", "--driver", s.clientsDial, "--name", j.label}, k.flags)
	if j.attached {
		args[0] = "run"
	}
	if k.name == "file" {
		args = append(args, "--stdout", "files/"+j.label+"/{}")
	}
	command := s.Command(append(args, "sh", "task", j.label, k.name)...)
	command.Stdin = &trickle{last: k.tasks, pause: time.Duration(s.details.IntN(2)) * 500 * time.Millisecond / time.Duration(k.tasks)}
	if k.name == "graph" {
		command = s.Command(args...)
		command.Stdin = strings.NewReader(j.graph())
	} else if leader := s.leader(); k.name == "follower" && leader != nil {
		args[0], j.attached = "submit", false
		command = s.Command(append(args, "--after-each", leader.label, "sh", "task", j.label, k.name, "{}", leader.label+"/{}")...)
	}
	j.client = s.Spawn(command)
	s.jobs = append(s.jobs, j)
	return j
}

// graph has each task wait for the one with half its number, and for the fifth before it.
func (j *job) graph() string {
	var lines strings.Builder
	for task := 1; task <= j.tasks; task++ {
		after, command := []string{}, fmt.Sprint("sh task ", j.label, " graph ", task)
		for _, parent := range slices.Compact([]int{task / 2, task - 5}) {
			if parent > 0 {
				after, command = append(after, fmt.Sprint("t", parent)), fmt.Sprint(command, " ", j.label, "/", parent)
			}
		}
		line, _ := json.Marshal(map[string]any{"id": fmt.Sprint("t", task), "command": command, "after": after})
		fmt.Fprintf(&lines, "%s\n", line)
	}
	return lines.String()
}

// leader is the latest job of the kind brief, if the driver has acknowledged it.
func (s *storm) leader() *job {
	for _, j := range slices.Backward(s.jobs) {
		if j.name == "brief" && j.client.Ended() && j.client.Wait().Exit == 0 {
			return j
		}
	}
	return nil
}

// trickle gives the numbers up to last, one line at a time, so that faults fall within submissions.
type trickle struct {
	given, last int
	pause       time.Duration
}

func (t *trickle) Read(b []byte) (int, error) {
	if t.given == t.last {
		return 0, io.EOF
	}
	time.Sleep(t.pause)
	t.given++
	return copy(b, strconv.Itoa(t.given)+"\n"), nil
}

// ledger lists the attempts of a task that have noted an event.
func (j *job) ledger(task int, event string) (attempts []string) {
	for line := range strings.Lines(j.storm.Read(fmt.Sprintf("ledgers/%s/%d", j.label, task))) {
		if attempt, found := strings.CutPrefix(line, event+" "); found {
			attempts = append(attempts, strings.TrimSpace(attempt))
		}
	}
	return attempts
}

// finished reports whether the last task has succeeded, after which the job keeps few cores busy.
func (j *job) finished() bool { return len(j.ledger(j.tasks, "done")) > 0 }
