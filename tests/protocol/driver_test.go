package protocol

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/driver"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/tests/harness"
)

// stage is a real driver and its client. Its executors are never given up for silence.
type stage struct {
	t      *testing.T
	config driver.Config
	driver *driver.Driver
	client *client.Client
}

func newStage(t *testing.T) *stage {
	t.Parallel()
	s := &stage{t: t, config: driver.Config{Listen: harness.OwnLoopback() + ":0", StateDir: t.TempDir(), ExecutorTimeout: time.Hour}}
	s.start()
	return s
}

func (s *stage) start() {
	d, err := driver.Start(s.config)
	check(s.t, err)
	c, err := client.Connect(s.t.Context(), client.Config{Driver: d.Address(), SecretFile: d.SecretFile()})
	check(s.t, err)
	s.driver, s.client, s.config.Listen = d, c, d.Address()
	s.t.Cleanup(func() { check(s.t, c.Close()); check(s.t, d.Close()) })
}

// submit waits until the driver has the whole job. Executors join afterwards, so that they are
// offered all of its tasks at once.
func (s *stage) submit(command client.Command, o client.JobOptions, args ...string) *client.Job {
	s.t.Helper()
	o.NoPipelining = true
	job, err := s.client.Submit(s.t.Context(), command, client.Args(args...), o)
	check(s.t, err)
	check(s.t, job.Accepted(s.t.Context()))
	harness.Eventually(s.t, "the scheduler has every task", func() bool {
		reasons, err := job.Why(s.t.Context())
		check(s.t, err)
		return !slices.ContainsFunc(reasons, func(r client.WaitReason) bool { return r.Rule == "window" })
	})
	return job
}

func (s *stage) results(job *client.Job, want ...string) {
	s.t.Helper()
	var got []string
	for r, err := range job.Results(s.t.Context(), client.ResultOptions{Ordered: true}) {
		check(s.t, err)
		out, err := r.Stdout.Bytes(s.t.Context())
		check(s.t, err)
		if r.Failure != nil {
			out = []byte(r.Failure.Reason)
		}
		got = append(got, fmt.Sprintf("%d.%d %s", r.Number, r.Attempt, out))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("results %q, want %q", got, want)
	}
}

type fakeExecutor struct {
	*peer
	spec              messages.ExecutorSpec
	request           uint64
	session, sequence uint64
}

func (s *stage) executor(id string, cpus int32) *fakeExecutor {
	secret, err := node.LoadSecret(s.driver.SecretFile())
	check(s.t, err)
	member, err := node.StartExecutor(node.Config{Driver: s.driver.Address(), Secret: secret})
	e := &fakeExecutor{peer: newPeer(s.t, member, err, node.ExecutorName)}
	e.other, e.spec = member.Driver, messages.ExecutorSpec{ID: id, Host: id, Address: member.Address(), CPUs: cpus}
	e.routine = func(m messages.Message) bool { _, ack := m.(*messages.HeartbeatAck); return ack }
	return e
}

func (e *fakeExecutor) registration(request uint64) *messages.RegisterExecutor {
	return &messages.RegisterExecutor{Protocol: messages.ProtocolVersion, Request: request, Executor: e.spec}
}

// join opens a new session and names the attempts that the executor holds.
func (e *fakeExecutor) join(held ...messages.TaskStatus) *fakeExecutor {
	e.t.Helper()
	e.request++
	e.send(e.registration(e.request))
	e.session = e.expect(fmt.Sprint("RegisteredExecutor request ", e.request))[0].(*messages.RegisteredExecutor).Session
	e.sequence = 0
	update := e.update(held...)
	update.Reconciled = true
	e.send(update)
	return e
}

func (e *fakeExecutor) update(tasks ...messages.TaskStatus) *messages.StatusUpdate {
	e.sequence++
	return &messages.StatusUpdate{Link: messages.Link{Session: e.session, Seq: e.sequence}, Tasks: tasks}
}

func (e *fakeExecutor) launched(want string) (refs []messages.AttemptRef) {
	e.t.Helper()
	for _, task := range e.expect(want)[0].(*messages.LaunchTask).Tasks {
		refs = append(refs, task.Ref)
	}
	return refs
}

// quiet checks that the driver has nothing more to say. It answers a heartbeat of no session in
// turn, and the second answer comes after any round of offers that was due before the first.
func (e *fakeExecutor) quiet() {
	e.t.Helper()
	for range 2 {
		e.send(&messages.Heartbeat{Link: messages.Link{Session: 1}, Address: e.spec.Address})
		if closed := e.expect("SessionClosed")[0].(*messages.SessionClosed); closed.Session != 1 {
			e.t.Fatal("the driver closed the executor's own session")
		}
	}
}

func in(state messages.TaskState, ref messages.AttemptRef) messages.TaskStatus {
	return messages.TaskStatus{Ref: ref, State: state}
}

func printed(ref messages.AttemptRef, text string) messages.TaskStatus {
	return messages.TaskStatus{Ref: ref, Outcome: messages.Outcome{Stdout: &messages.Data{Inline: []byte(text)}}}
}

func ended(ref messages.AttemptRef, cause messages.Cause) messages.TaskStatus {
	return messages.TaskStatus{Ref: ref, Outcome: messages.Outcome{Cause: cause, ExitCode: 1}}
}

var echo = client.Command{Words: []string{"echo"}}

func TestDriverLaunchesInBatchesAndSendsTheTemplateOnce(t *testing.T) {
	s := newStage(t)
	job := s.submit(echo, client.JobOptions{}, "a", "b", "c", "d")
	e := s.executor("e", 2).join()
	first := e.launched("LaunchTask #1 template 1.1 2.1")
	e.quiet()
	e.send(e.update(printed(first[1], "b"), printed(first[0], "a")))
	second := e.launched("LaunchTask #2 3.1 4.1")
	e.send(e.update(printed(second[0], "c"), ended(second[1], messages.Exited)))
	e.expect("UpdateJob #3 ended")
	e.quiet()
	s.results(job, "1.1 a", "2.1 b", "3.1 c", "4.1 exit 1")
}

func TestDriverOffersNothingBeforeReconciliation(t *testing.T) {
	s := newStage(t)
	s.submit(echo, client.JobOptions{}, "a")
	e := s.executor("e", 1)
	e.send(e.registration(1))
	session := e.expect("RegisteredExecutor request 1")[0].(*messages.RegisteredExecutor).Session
	e.send(e.registration(1))
	if again := e.expect("RegisteredExecutor request 1")[0].(*messages.RegisteredExecutor).Session; again != session {
		t.Fatal("a repeated registration opened another session")
	}
	e.quiet()
	e.request = 1
	e.join().launched("LaunchTask #1 template 1.1")
	e.send(e.registration(1)) // late
	e.quiet()
}

func TestDriverRefusesAnExecutorThatItCannotUse(t *testing.T) {
	s := newStage(t)
	e := s.executor("e", 1)
	other := e.registration(1)
	other.Protocol = 99
	e.send(other)
	e.expect(fmt.Sprintf("RegisterExecutorFailed the executor speaks protocol 99 and the driver %d; run the same version of muster on both", messages.ProtocolVersion))
	e.spec.CPUs = 0
	e.send(e.registration(2))
	e.expect("RegisterExecutorFailed the executor offers no core; give it at least one with --cpus")
	e.quiet()
	if listed, err := s.client.Executors(t.Context()); err != nil || len(listed) > 0 {
		t.Fatalf("executors: %v, %v", listed, err)
	}
}

func TestDriverCountsARepeatedReportOnce(t *testing.T) {
	s := newStage(t)
	job := s.submit(echo, client.JobOptions{Attempts: 2}, "a")
	e := s.executor("e", 1).join()
	first := e.launched("LaunchTask #1 template 1.1")[0]
	failure := e.update(ended(first, messages.Exited))
	e.send(failure)
	second := e.launched("LaunchTask #2 1.2")[0]
	e.send(failure)
	e.send(e.update(ended(first, messages.Exited)))
	e.quiet()
	e.send(e.update(printed(second, "first"), printed(second, "again")))
	e.expect("UpdateJob #3 ended")
	e.quiet()
	s.results(job, "1.2 first")
}

func TestDriverClosesASessionWhoseUpdatesAreReordered(t *testing.T) {
	s := newStage(t)
	job := s.submit(echo, client.JobOptions{}, "a", "b")
	e := s.executor("e", 2).join()
	refs := e.launched("LaunchTask #1 template 1.1 2.1")
	early, late := e.update(printed(refs[0], "a")), e.update(printed(refs[1], "b"))
	e.send(late)
	e.expect("SessionClosed")
	e.send(early)
	e.quiet()
	e.join(printed(refs[0], "a"), printed(refs[1], "b"))
	e.send(late) // of the old session
	e.quiet()
	s.results(job, "1.1 a", "2.1 b")
}

func TestDriverNoticesALostLastUpdateFromTheHeartbeat(t *testing.T) {
	s := newStage(t)
	e := s.executor("e", 1).join()
	e.send(&messages.Heartbeat{Link: e.update().Link, Address: e.spec.Address})
	e.expect("SessionClosed")
	e.quiet()
}

func TestDriverAcknowledgesResultsOnceTheyAreOnDisk(t *testing.T) {
	for name, c := range map[string]struct {
		results  int
		output   string
		draining bool
	}{
		"to an idle executor":    {results: 9, output: "a"},
		"to one that holds much": {results: 8, output: strings.Repeat("a", messages.InlineBytes)},
		"to one that is leaving": {results: 8, output: "a", draining: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			job := s.submit(echo, client.JobOptions{}, strings.Split("0123456789", "")...)
			other := s.executor("other", 1).join()
			other.launched("LaunchTask #1 template 1.1")
			e := s.executor("e", 9).join()
			update := e.update()
			for _, ref := range e.launched("LaunchTask #1 template 2.1 3.1 4.1 5.1 6.1 7.1 8.1 9.1 10.1")[:c.results] {
				update.Tasks, update.Draining = append(update.Tasks, printed(ref, c.output)), c.draining
			}
			e.send(update)
			e.awaitSynced(update)
			if status, err := job.Status(t.Context()); err != nil || status.Succeeded != uint64(c.results) {
				t.Fatalf("status %v, %v", status, err)
			}
		})
	}
}

func (e *fakeExecutor) awaitSynced(update *messages.StatusUpdate) {
	e.t.Helper()
	e.routine = func(m messages.Message) bool {
		ack, ok := m.(*messages.HeartbeatAck)
		return ok && ack.Synced < update.Link.Seq
	}
	e.expect("HeartbeatAck")
}

func TestABusyExecutorHearsOfSmallThingsWithItsHeartbeat(t *testing.T) {
	s := newStage(t)
	s.submit(echo, client.JobOptions{}, "keeps it busy")
	e := s.executor("e", 2)
	e.spec.Functions = []messages.Function{{Name: "f"}}
	e.join().launched("LaunchTask #1 template 1.1")
	job, err := client.Start(t.Context(), s.client, client.Define("f", func(context.Context, int) (int, error) { return 0, nil }), slices.Values([]int{0}))
	check(t, err)
	update := e.update(printed(e.launched("LaunchTask #2 template 1.1")[0], "a"))
	e.send(update)
	_, err = job.Wait(t.Context())
	check(t, err)

	// An idle executor is told of a sync at once, and its update comes later than the result.
	witness := s.executor("witness", 1).join()
	witness.awaitSynced(&messages.StatusUpdate{Link: messages.Link{Seq: witness.sequence}})
	e.routine = func(messages.Message) bool { return false }
	e.quiet()
	e.send(&messages.Heartbeat{Link: update.Link})
	if ack := e.expect("UpdateJob #3 ended", "HeartbeatAck")[1].(*messages.HeartbeatAck); ack.Synced != update.Link.Seq {
		t.Errorf("updates up to %d are acknowledged, want %d", ack.Synced, update.Link.Seq)
	}
}

func TestDriverLaunchesAgainWhatNeverArrived(t *testing.T) {
	s := newStage(t)
	job := s.submit(echo, client.JobOptions{}, "a", "b")
	e := s.executor("e", 2).join()
	refs := e.launched("LaunchTask #1 template 1.1 2.1")
	again := e.join(in(messages.TaskRunning, refs[0])).launched("LaunchTask #1 template 2.1")[0]
	e.send(e.update(printed(refs[0], "a"), printed(again, "b")))
	e.expect("UpdateJob #2 ended")
	s.results(job, "1.1 a", "2.1 b")
}

func TestDriverTakesALateSuccessAndKillsTheRerun(t *testing.T) {
	s := newStage(t)
	job := s.submit(echo, client.JobOptions{}, "a")
	slow := s.executor("slow", 1).join()
	original := slow.launched("LaunchTask #1 template 1.1")[0]
	other := s.executor("other", 1).join()
	leaving := slow.update()
	leaving.Leaving = true
	slow.send(leaving)
	rerun := other.launched("LaunchTask #1 template 1.2")[0]

	s.executor("slow", 1).join(printed(original, "late"))
	other.expect("KillTask #2 of 1")
	other.send(other.update(printed(rerun, "later still")))
	other.expect("UpdateJob #3 ended")
	other.quiet()
	s.results(job, "1.1 late")
}

func TestDriverKillsAttemptsThatItDisowns(t *testing.T) {
	s := newStage(t)
	stranger := messages.AttemptRef{ID: messages.AttemptID{Epoch: 2, Serial: 7}, Run: 99, Attempt: 1}
	e := s.executor("e", 1).join(in(messages.TaskRunning, stranger))
	if kill := e.expect("KillTask #1 of 1")[0].(*messages.KillTask); kill.Attempts[0] != stranger.ID {
		t.Fatalf("killed %v", kill.Attempts)
	}
	e.send(e.update(printed(stranger, "unwanted")))
	e.quiet()
}

func TestDriverGivesTheSlotsOfACancelledJobToTheNext(t *testing.T) {
	s := newStage(t)
	first := s.submit(echo, client.JobOptions{}, "a", "b", "c")
	left, right := s.executor("left", 1).join(), s.executor("right", 1)
	onLeft := left.launched("LaunchTask #1 template 1.1")[0]
	onRight := right.join().launched("LaunchTask #1 template 2.1")[0]
	s.submit(echo, client.JobOptions{}, "x", "y")
	_, err := first.Cancel(t.Context(), client.CancelOptions{})
	check(t, err)

	left.expect("KillTask #2 of 1")
	right.expect("KillTask #2 of 1")
	left.send(left.update(ended(onLeft, messages.Killed)))
	left.expect("LaunchTask #3 template 1.1")
	right.send(right.update(ended(onRight, messages.Killed)))
	right.expect("UpdateJob #3 ended", "LaunchTask #4 template 2.1")
	left.expect("UpdateJob #4 ended")
	s.results(first)
}

func TestDriverFailsAnOversizedTaskWithItsNumberAndSize(t *testing.T) {
	s := newStage(t)
	job := s.submit(echo, client.JobOptions{}, "a", strings.Repeat("x", 200_000))
	e := s.executor("e", 2).join()
	e.send(e.update(printed(e.launched("LaunchTask #1 template 1.1")[0], "a")))
	e.expect("UpdateJob #2 ended")
	s.results(job, "1.1 a", "2.1 task 2 is 200004 bytes when serialized, over the limit of 131072; pass long values in a file")
}

func TestDriverSplitsLaunchesThatWouldOutgrowAFrame(t *testing.T) {
	s := newStage(t)
	s.submit(echo, client.JobOptions{}, slices.Repeat([]string{strings.Repeat("x", 100_000)}, 6)...)
	e := s.executor("e", 6).join()
	for _, m := range e.expect("LaunchTask #1 template 1.1 2.1", "LaunchTask #2 3.1 4.1", "LaunchTask #3 5.1 6.1") {
		if m.Size() > messages.MaxFrameBytes {
			t.Fatalf("a frame of %d bytes", m.Size())
		}
	}
	e.quiet()
}

func TestDriverRevivesOffersWhenALocalityWaitEnds(t *testing.T) {
	s := newStage(t)
	s.submit(client.Command{Words: []string{"echo"}, Prefer: "near"}, client.JobOptions{LocalityWait: 200 * time.Millisecond}, "a", "b")
	s.executor("near", 1).join().launched("LaunchTask #1 template 1.1")
	s.executor("far", 1).join().launched("LaunchTask #1 template 2.1")
}

func TestDriverLetsOneAttemptPublish(t *testing.T) {
	s := newStage(t)
	job := s.submit(echo, client.JobOptions{}, "a")
	e := s.executor("e", 1).join()
	ref := e.launched("LaunchTask #1 template 1.1")[0]
	e.send(e.update(in(messages.TaskCommitting, ref)))
	e.expect("CommitTask #2")

	rival := ref
	rival.ID.Epoch++
	other := s.executor("other", 1).join(in(messages.TaskCommitting, rival))
	other.expect("LaunchTask #1 template", "KillTask #2 of 1")
	other.send(other.update(printed(rival, "rival")))
	other.quiet()
	e.send(e.update(printed(ref, "granted")))
	s.results(job, "1.1 granted")
}

func TestRestartedDriverAdoptsAttemptsBeforeItLaunches(t *testing.T) {
	s := newStage(t)
	job := s.submit(echo, client.JobOptions{}, "a", "b", "c")
	refs := s.executor("first", 1).join().launched("LaunchTask #1 template 1.1")
	refs = append(refs, s.executor("second", 1).join().launched("LaunchTask #1 template 2.1")...)
	check(t, s.driver.Close())
	s.start()

	first := s.executor("first", 1).join(printed(refs[0], "a"))
	first.quiet() // the second may still run any task
	second := s.executor("second", 1).join(in(messages.TaskRunning, refs[1]))
	second.expect("LaunchTask #1 template")
	third := first.launched("LaunchTask #1 template 3.1")[0]
	if third.ID.Epoch == refs[0].ID.Epoch {
		t.Fatal("the new driver names attempts as the old one did")
	}
	first.send(first.update(printed(third, "c")))
	second.send(second.update(printed(refs[1], "b")))
	s.results(job, "1.1 a", "2.1 b", "3.1 c")
}

// An executor that hears no answer asks again and again. That must not keep it, and its tasks, for ever.
func TestDriverGivesUpAnExecutorThatOnlyRepeatsItsRegistration(t *testing.T) {
	s := newStage(t)
	check(t, s.driver.Close())
	s.config.ExecutorTimeout = time.Second
	s.start()
	e := s.executor("deaf", 1)
	e.routine = func(m messages.Message) bool { _, answer := m.(*messages.RegisteredExecutor); return !answer }
	register := func() uint64 {
		e.send(e.registration(1))
		return e.next().(*messages.RegisteredExecutor).Session
	}
	first := register()
	harness.Eventually(t, "the driver takes it for a new executor", func() bool { return register() != first })
}

func TestDrainingExecutorGetsNoMoreWork(t *testing.T) {
	s := newStage(t)
	s.submit(echo, client.JobOptions{}, "a", "b")
	e := s.executor("e", 1).join()
	ref := e.launched("LaunchTask #1 template 1.1")[0]
	_, err := s.client.Drain(t.Context(), "e")
	check(t, err)
	e.expect("DrainExecutor #2")
	e.send(e.update(printed(ref, "a")))
	e.quiet()
}
