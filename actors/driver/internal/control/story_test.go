package control_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
	"github.com/muster/muster/scheduler"
)

var rewrite = flag.Bool("rewrite", false, "replace the expected lines of the stories with what happens")

// TestStories plays the files in testdata. The command "driver" starts a new story.
//
// A line at the margin is a comment or a command (commands_test.go). The indented lines below a
// command name each event that it leads to, with all of the Ready that follows that event
// (render_test.go). Task 2 of job 1 is written 1.2, and its third attempt 1.2#3.
//
// The real journal and store answer at once, except that Synced comes only with the command sync.
// Time passes only with the command wait. A request for a ReviveOffers shows as that event, which is
// left out if it decides nothing, or during a wait only asks for the next one.
func TestStories(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no stories")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(file)
			check(t, err)
			s := &story{t: t}
			for line := range strings.Lines(string(want)) {
				if !strings.HasPrefix(line, " ") {
					s.transcript.WriteString(line)
					s.do(line)
				}
			}
			if *rewrite {
				check(t, os.WriteFile(file, []byte(s.transcript.String()), 0o666))
				return
			}
			got, wanted := strings.Split(s.transcript.String()+"(end)", "\n"), strings.Split(string(want)+"(end)", "\n")
			for i := range min(len(got), len(wanted)) {
				if got[i] != wanted[i] {
					t.Fatalf("%s:%d:\n got: %s\nwant: %s\nIf that is intended, run with -rewrite and review the diff.", file, i+1, got[i], wanted[i])
				}
			}
		})
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A story is the control with all around it: a store, its journal, executors and clients.
type story struct {
	t          *testing.T
	transcript strings.Builder

	config  control.Config
	control *control.Control
	// events wait for the control, in order. wakeAt is 0 unless it has asked for a later ReviveOffers.
	events      []any
	now, wakeAt time.Duration
	waiting     bool

	dir    string
	disk   *storetest.Disk
	store  *store.Store
	queues *journal.Queues
	// failLoads is the error that the next load gets, if any.
	failLoads error

	executors map[string]*executor
	// runs has the job of each run that has been launched, and runsOf counts them by job.
	runs   map[uint64]run
	runsOf map[uint64]int
	// callers has the command behind each request.
	callers  map[control.Caller]string
	requests uint64
}

type run struct {
	job    uint64
	serial int
}

// began is the date at the start of a story.
var began = time.Unix(1_800_000_000, 0)

// reviveOffers and beat are the events that have no type of their own.
type (
	reviveOffers struct{}
	beat         struct{}
)

func (s *story) begin(window int, jobOutput uint64) {
	s.dir, s.now, s.store = s.t.TempDir(), 0, nil
	s.disk = storetest.NewDisk(s.t, s.dir)
	s.executors, s.runs, s.runsOf, s.callers = map[string]*executor{}, map[uint64]run{}, map[uint64]int{}, map[control.Caller]string{}
	s.config = control.Config{
		Scheduler: scheduler.DefaultConfig(), Heartbeat: time.Second, AbandonAfter: time.Minute,
		MaxTaskBytes: 2048, MaxJobOutput: jobOutput, WindowBytes: window, Log: zerolog.Nop(),
	}
	s.startDriver()
}

// startDriver replaces the control, which takes up what the store has.
func (s *story) startDriver() {
	if s.store != nil {
		check(s.t, s.store.Close())
	}
	opened, err := store.Open(s.dir, store.Options{Disk: s.disk, Log: zerolog.Nop()})
	check(s.t, err)
	s.t.Cleanup(func() { _ = opened.Close() })
	s.config.Epoch++
	s.store, s.queues, s.control, s.wakeAt = opened, journal.NewQueues(opened, s.post), control.New(s.config), 0
	for _, job := range opened.Unfinished() {
		s.post(journal.Open(opened, job, control.Recovered, s.post))
	}
}

func (s *story) post(event any) { s.events = append(s.events, event) }

// settle hands the control its events until none is left.
func (s *story) settle() {
	for steps := 0; len(s.events) > 0; steps++ {
		if steps > 100_000 {
			s.t.Fatal("the control does not come to rest")
		}
		event := s.events[0]
		s.events = s.events[1:]
		s.control.SetTime(s.now, began.Add(s.now))
		name := s.deliver(event)
		ready := s.control.Ready()
		s.show(name, s.render(ready))
		s.perform(ready)
		s.control.Advance()
		// A gang's part comes on top of a window that other jobs have filled.
		if used := s.control.WindowBytes(); used > s.config.WindowBytes+s.config.WindowBytes/4 {
			s.t.Fatalf("after %s, waiting tasks take %d bytes of a window of %d", name, used, s.config.WindowBytes)
		}
	}
}

// deliver calls the method that has the name of the event's type, and returns that name.
func (s *story) deliver(event any) string {
	switch event := event.(type) {
	case reviveOffers:
		s.control.ReviveOffers()
		return "ReviveOffers"
	case beat:
		s.control.Beat()
		return "Beat"
	case admitted:
		s.control.Admitted(string(event))
		return "Admitted"
	}
	value := reflect.ValueOf(event)
	name := reflect.Indirect(value).Type().Name()
	reflect.ValueOf(s.control).MethodByName(name).Call([]reflect.Value{value})
	return name
}

func (s *story) show(event string, decided []string) {
	switch {
	case s.waiting && len(decided) == 1 && strings.HasPrefix(decided[0], "wake"):
	case len(decided) > 0:
		s.say("%s: %s", event, strings.Join(decided, "\n"+strings.Repeat(" ", len(event)+4)))
	case event != "ReviveOffers" && event != "Beat":
		s.say("%s", event)
	}
}

func (s *story) say(format string, args ...any) {
	fmt.Fprintf(&s.transcript, "  "+format+"\n", args...)
}

type admitted string

func (s *story) perform(ready *control.Ready) {
	for _, send := range ready.Sends {
		s.executors[send.Address].receive(s, send.Message)
	}
	for _, member := range ready.Members {
		if member.Join {
			s.post(admitted(member.Member))
		}
	}
	if ready.Batch != nil {
		s.queues.Write(ready.Batch)
	}
	for _, load := range ready.Loads {
		if err := s.failLoads; err != nil {
			s.failLoads = nil
			s.post(&control.Loaded{Load: load, Err: err, Passing: store.Passing(err)})
		} else {
			s.post(journal.Load(s.store, load))
		}
	}
	for _, id := range ready.Lookups {
		s.post(journal.LookUp(s.store, id))
	}
	for _, reopen := range ready.Reopens {
		s.post(journal.Reopen(s.store, reopen, s.post))
	}
	for _, removal := range ready.Removals {
		s.post(journal.Remove(s.store, removal, began))
	}
	if ready.Revive {
		s.post(reviveOffers{})
	}
	if ready.WakeAfter > 0 {
		s.wakeAt = s.now + ready.WakeAfter
	}
}

// wait lets time pass, with the rounds that the control has asked for.
func (s *story) wait(span time.Duration) {
	until := s.now + span
	s.waiting = true
	for s.wakeAt != 0 && s.wakeAt <= until {
		s.now, s.wakeAt = s.wakeAt, 0
		s.post(reviveOffers{})
		s.settle()
	}
	s.now, s.waiting = until, false
}
