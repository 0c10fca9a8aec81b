package control_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/messages"
)

// A command is a line such as "retry 1 tasks=2 cpus=4": a verb, then words, some of which have values.
type command struct {
	s          *story
	line, verb string
	words      []string
	// unread has the words that nothing has asked for yet, so that a misspelt one fails the story.
	unread map[string]bool
}

func (c *command) option(name string) (value string, given bool) {
	for _, word := range c.words {
		if key, value, _ := strings.Cut(word, "="); key == name {
			delete(c.unread, word)
			return value, true
		}
	}
	return "", false
}

func (c *command) has(name string) bool {
	_, given := c.option(name)
	return given
}

func (c *command) text(name string) string {
	value, _ := c.option(name)
	return value
}

func (c *command) parse(text string) uint64 {
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 64)
	check(c.s.t, err)
	return n
}

func (c *command) number(name string) uint64 { return c.parse(c.text(name)) }

// subject is the first word.
func (c *command) subject() string {
	delete(c.unread, c.words[0])
	return c.words[0]
}

func (c *command) id() control.JobID { return control.JobID(c.parse(c.subject())) }
func (c *command) job() *store.Job   { return c.s.store.Job(uint64(c.id())) }

func (c *command) caller() control.Caller {
	caller := make(chan control.Reply)
	c.s.callers[caller] = c.line
	return caller
}

var changeKinds = map[string]messages.ChangeKind{
	"pause": messages.ChangePause, "resume": messages.ChangeResume, "update": messages.ChangeUpdate, "retry": messages.ChangeRetry,
	"cancel-tasks": messages.ChangeCancelTasks, "requeue": messages.ChangeRequeue, "append": messages.ChangeAppend,
}

// do carries out one line of a story, and all that follows from it.
func (s *story) do(line string) {
	words := strings.Fields(line)
	if len(words) == 0 || words[0] == "#" {
		return
	}
	c := &command{s: s, line: strings.Join(words, " "), verb: words[0], words: words[1:], unread: map[string]bool{}}
	for _, word := range c.words {
		c.unread[word] = true
	}
	if kind, isChange := changeKinds[c.verb]; isChange {
		c.change(kind)
	} else if !c.asClient() && !c.asMachine() && !c.asQuestion() {
		s.t.Fatalf("unknown command: %s", line)
	}
	if len(c.unread) > 0 {
		s.t.Fatalf("%s: unknown words: %v", c.line, c.unread)
	}
	s.settle()
}

// asClient reports whether the command is something that a user does.
func (c *command) asClient() bool {
	switch s := c.s; c.verb {
	case "submit":
		c.submit()
	case "input":
		c.addInput(c.job())
		s.post(journal.InputOf(c.job()))
	case "submitter-leaves":
		s.post(control.SubmitterLeft{Job: c.id()})
	case "submitter-returns":
		s.post(control.SubmitterJoined{Job: c.id()})
	case "cancel":
		s.post(control.Cancel{Job: c.id(), Reason: "cancelled by ada", Kill: c.has("kill"), Caller: c.caller()})
	case "remove":
		s.post(control.Remove{Job: c.id(), Caller: c.caller()})
	case "upload":
		room := store.Room{Bytes: c.number("room"), Capacity: 10_000}
		upload := control.Upload{Job: c.id(), Output: c.has("output"), Bytes: c.number("bytes"), Room: room.Bytes, Capacity: room.Capacity, Caller: c.caller()}
		if upload.Bytes > room.Bytes {
			upload.NoRoom = store.ErrFull
		}
		s.post(upload)
	default:
		return false
	}
	return true
}

// asMachine reports whether the command is something that a driver, an executor, the disk or the clock does.
func (c *command) asMachine() bool {
	switch s := c.s; c.verb {
	case "driver":
		s.begin(int(cmp.Or(c.number("window"), control.DefaultWindowBytes)), cmp.Or(c.number("job-output"), 1<<30))
	case "restart":
		s.config.Roster = slices.Sorted(maps.Keys(s.executors))
		for _, e := range s.executors {
			e.session = session.Session{}
		}
		s.startDriver()
	case "join":
		c.join()
	case "end":
		c.end()
	case "heartbeat":
		s.post(&messages.Heartbeat{Link: s.executors[c.subject()].session.Last(), Address: c.subject()})
	case "beats":
		count, err := strconv.Atoi(c.subject())
		check(s.t, err)
		for range count {
			s.post(beat{})
		}
	case "silence": // for long enough that every executor is given up
		for _, e := range s.executors {
			e.session = session.Session{}
		}
		for range session.SilentBeats + 1 {
			s.post(beat{})
		}
	case "wait":
		span, err := time.ParseDuration(c.subject())
		check(s.t, err)
		s.wait(span)
	case "sync":
		check(s.t, s.store.Sync())
		s.post(s.queues.Written())
	case "expire":
		s.post(control.Expired{Jobs: []control.JobID{c.id()}})
	case "refuse-writes":
		c.refuseWrites()
	case "allow-writes":
		s.disk.Intercept(nil)
		s.queues.Retry()
	case "fail-next-load":
		s.failLoads = map[string]error{"EMFILE": syscall.EMFILE, "damaged": store.ErrDamaged}[c.subject()]
	default:
		return false
	}
	return true
}

// asQuestion reports whether the command only shows something.
func (c *command) asQuestion() bool {
	switch s := c.s; c.verb {
	case "why":
		for _, reason := range s.control.Why(c.id()) {
			s.say("%s (%d): %s", reason.Rule, reason.Tasks, s.withoutFolder(reason.Text))
		}
	case "stored":
		summary := c.job().Summary()
		s.say("%d tasks: %d succeeded, %d failed; %s", summary.Tasks, summary.Succeeded, summary.Failed, renderEnd(summary.End))
	case "memory":
		s.say("%d entries for jobs, %d bytes of tasks", s.control.JobsInMemory(), s.control.WindowBytes())
	default:
		return false
	}
	return true
}

func (c *command) scheduling() messages.Scheduling {
	// Tasks that are queued ahead on executors would only lengthen the stories.
	return messages.Scheduling{
		CPUs: int32(c.number("cpus")), GPUs: float64(c.number("gpus")), MaxAttempts: int32(c.number("attempts")), MaxRunning: int32(c.number("j")),
		Gang: c.has("gang"), RequireHosts: c.has("require"), RetryDelay: time.Duration(c.number("retry-hours")) * time.Hour, NoPipelining: true,
	}
}

// halt reads a rule such as "halt=soon fail=50%".
func (c *command) halt() *messages.Halt {
	if !c.has("halt") {
		return nil
	}
	rule := &messages.Halt{Now: c.text("halt") == "now", OnFailure: c.has("fail"), OnSuccess: c.has("success")}
	if limit, isShare := strings.CutSuffix(c.text("fail")+c.text("success"), "%"); isShare {
		rule.Percent = float64(c.parse(limit))
	} else {
		rule.Count = c.parse(limit)
	}
	return rule
}

func (c *command) submit() {
	s := c.s
	spec := messages.JobSpec{
		User: "ada", After: c.number("after"), Scheduling: c.scheduling(), Halt: c.halt(), OnDone: c.text("on-done"),
		Work: messages.Work{Command: &messages.Command{Words: []string{"work"}, Pipe: c.has("pipe")}},
	}
	if spec.AfterEach = c.number("after-each"); c.has("graph") {
		spec.Graph = messages.FixedGraph
	}
	if memory := c.text("mem"); memory != "" {
		spec.Scheduling.Varying = &messages.VaryingNeeds{Memory: memory}
	}
	job, _, err := s.store.Create(spec)
	if check(s.t, err); spec.AfterEach == 0 {
		c.addInput(job)
	}
	opened := journal.Open(s.store, job, control.Submitted, s.post)
	opened.Attended = c.has("more")
	s.post(opened)
	if spec.OnDone != "" {
		follower, _, err := s.store.Create(control.OnDoneSpec(opened.ID, job.Run(), &spec))
		check(s.t, err)
		line := new(messages.TaskChunk)
		line.Add(control.OnDoneTask(&spec))
		check(s.t, follower.AppendTasks(s.t.Context(), line))
		check(s.t, follower.Seal(""))
		s.post(journal.Open(s.store, follower, control.Submitted, s.post))
	}
}

// addInput stores tasks, and seals the input unless the command has the word "more".
func (c *command) addInput(job *store.Job) {
	chunk, input := &messages.TaskChunk{First: job.Summary().Tasks}, messages.TaskInput{Args: []string{strings.Repeat("x", int(c.number("size")))}}
	if host := c.text("require"); host != "" {
		input.Prefer = []string{host}
	}
	for range c.number("tasks") {
		chunk.Add(&input)
	}
	// A graph such as "-,1,1,2+3" has the parents of each task.
	for parents := range strings.FieldsFuncSeq(c.text("graph"), func(r rune) bool { return r == ',' }) {
		var after []messages.TaskRange
		for parent := range strings.FieldsFuncSeq(parents, func(r rune) bool { return r == '+' || r == '-' }) {
			after = append(after, messages.TaskRange{First: c.parse(parent), Last: c.parse(parent)})
		}
		chunk.Add(&messages.TaskInput{Node: &messages.Node{After: messages.PackRanges(after)}})
	}
	check(c.s.t, job.AppendTasks(c.s.t.Context(), chunk))
	if !c.has("more") {
		check(c.s.t, job.Seal(""))
	}
}

// change makes a request as the service does. With "again" it has the number of the one before.
func (c *command) change(kind messages.ChangeKind) {
	if !c.has("again") {
		c.s.requests++
	}
	request := &messages.ChangeRequest{
		User: "ada", Scheduling: c.scheduling(), Waiting: c.has("waiting"), Running: c.number("running"),
		Change: messages.JobChange{Kind: kind, Request: api.FirstRequest + c.s.requests},
	}
	if number := c.number("task"); number != 0 {
		request.Change.Tasks = []messages.TaskRange{{First: number, Last: number}}
	}
	event := control.Change{Job: c.id(), Request: request, Caller: c.caller()}
	outcome, done, err := c.job().Requested(request.Change.Request)
	if check(c.s.t, err); done {
		event.Recorded = (*control.Outcome)(&outcome)
	}
	c.s.post(event)
}

// join registers an executor, which names what it still holds if it has been here before.
func (c *command) join() {
	name := c.subject()
	if c.s.executors[name] == nil {
		spec := messages.ExecutorSpec{ID: name, Address: name, Host: name, CPUs: int32(c.number("cpus")), Memory: 1 << 30, Features: api.ExecutorFeatures}
		for i := range c.number("gpus") {
			spec.GPUs = append(spec.GPUs, fmt.Sprint(i))
		}
		c.s.executors[name] = &executor{spec: spec, needs: map[uint64]*messages.AttemptNeeds{}}
	}
	c.s.executors[name].register(c.s)
}

// end ends the oldest live attempt of a task, on any executor or the one that "on" names.
// It succeeds unless the command has "exit=N", "out-of-memory" or "killed".
func (c *command) end() {
	outcome := messages.Outcome{Cause: messages.Succeeded, ExitCode: int32(c.number("exit"))}
	if outcome.ExitCode != 0 {
		outcome.Cause = messages.Exited
	} else if c.has("out-of-memory") {
		outcome.Cause = messages.OutOfMemory
	} else if c.has("killed") {
		outcome.Cause = messages.Killed
	}
	if printed := c.text("printed"); printed != "" {
		outcome.Stdout = &messages.Data{Inline: []byte(printed)}
	}
	for _, name := range slices.Sorted(maps.Keys(c.s.executors)) {
		e := c.s.executors[name]
		if cmp.Or(c.text("on"), name) != name {
			continue
		}
		for at, held := range e.held {
			if held.State != messages.TaskEnded && strings.HasPrefix(c.s.attemptName(held.Ref), c.subject()+"#") {
				e.end(c.s, at, outcome)
				return
			}
		}
	}
	c.s.t.Fatalf("%s: no executor has that task", c.line)
}

// refuseWrites has the disk find no room for one job's log.
func (c *command) refuseWrites() {
	log := fmt.Sprintf("%c%d.log", os.PathSeparator, c.id())
	c.s.disk.Intercept(func(call storetest.Call, path string) error {
		if call == storetest.Write && strings.HasSuffix(path, log) {
			return syscall.ENOSPC
		}
		return nil
	})
}
