package driver

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

var (
	seeds     = flag.Uint64("seeds", 1000, "how many seeds the fault simulation tries")
	firstSeed = flag.Uint64("first-seed", 1, "the first of them")
	trace     = flag.Bool("trace-messages", false, "print what the simulated driver receives and sends")
)

// TestSimulatedFaults runs the real DriverActor and the real executor ledger on virtual time,
// through lost, repeated and reordered messages, crashes, pauses and power losses.
func TestSimulatedFaults(t *testing.T) {
	var faults, results, strict int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		s := newSimulation(seed)
		if err := s.run(); err != nil {
			t.Fatalf("seed %d, at %v: %v\nrepeat it with -seeds 1 -first-seed %[1]d", seed, s.now, err)
		}
		faults, results = faults+s.faults, results+len(s.disk.records)
		if !s.givenUp {
			strict++
		}
	}
	t.Logf("%d seeds, %d faults, %d records; in %d seeds no task was allowed to run twice", *seeds, faults, results, strict)
}

type simTask struct {
	input  []byte
	length time.Duration
	// flakiness is how many of its runs fail.
	flakiness        int
	starts, failures int
	publisher        messages.AttemptID
}

type simJob struct {
	run                  uint64
	spec                 messages.JobSpec
	tasks                []simTask
	publishes, cancelled bool
}

type simEnd struct {
	ref   messages.AttemptRef
	cause messages.Cause
}

type simulation struct {
	simClock
	mischief mischief
	diskLag  time.Duration
	disk     simDisk
	driver   *simDriver
	epochs   uint32

	hosts     []*simHost
	hostAt    map[string]*simHost
	executors map[string]*simExecutor
	jobs      []*simJob

	// What really happened, whatever the driver believes.
	launched map[messages.AttemptID]bool
	ended    map[messages.AttemptID]simEnd
	// givenUp is set once an executor has crashed or been given up, after which tasks may run twice.
	givenUp bool
	faults  int
}

type violation struct{ error }

func (s *simulation) failf(format string, args ...any) { panic(violation{fmt.Errorf(format, args...)}) }

func newSimulation(seed uint64) *simulation {
	s := &simulation{
		simClock: simClock{Rand: rand.New(rand.NewPCG(seed, 0))}, disk: simDisk{roster: map[string]bool{}},
		hostAt: map[string]*simHost{}, executors: map[string]*simExecutor{},
		launched: map[messages.AttemptID]bool{}, ended: map[messages.AttemptID]simEnd{},
	}
	s.diskLag = pick(s, time.Millisecond, 20*time.Millisecond, 300*time.Millisecond)
	s.mischief = mischief{pick(s, 0, 0.02, 0.2), pick(s, 0, 0.02, 0.2), pick(s, 0, 0.02, 0.2)}
	for i := range 1 + s.IntN(4) {
		host := &simHost{name: fmt.Sprint("h", i), cores: 2 + s.Int32N(3)}
		s.hosts, s.hostAt[host.name] = append(s.hosts, host), host
	}
	return s
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.IntN(len(choices))] }

// overWire encodes and decodes a message, so that the two sides share no memory.
func (s *simulation) overWire(m messages.Message) messages.Message {
	frame, err := m.Serialize()
	if err != nil || m.Size() > messages.MaxFrameBytes {
		s.failf("a %T of %d bytes cannot be sent: %v", m, m.Size(), err)
	}
	decoded, _ := frame.Deserialize()
	return decoded.(messages.Message)
}

const faultyTime = 15 * time.Second

func (s *simulation) run() (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case violation:
			err = failure
		default:
			err = fmt.Errorf("panic: %v\n%s", failure, debug.Stack())
		}
	}()
	s.startDriver()
	for _, host := range s.hosts {
		s.startExecutor(host)
	}
	for range 1 + s.IntN(3) {
		s.after(s.upTo(faultyTime/2), s.submit)
	}
	faults := []func(){s.killDriver, s.cutPower, s.pauseDriver, s.dropConnection, s.drainExecutor}
	if s.chance(0.5) {
		faults = append(faults, s.killExecutor, s.pauseExecutor, s.partition, s.cancelJob)
	}
	for range s.IntN(12) {
		fault := pick(s, faults...)
		s.after(s.upTo(faultyTime), func() { s.faults++; fault() })
	}
	s.runUntil(faultyTime, func() bool { return false })
	s.mischief = mischief{}
	s.after(0, s.replaceExecutors)
	s.checkEnd()
	return nil
}

func (s *simulation) submit() {
	job := &simJob{run: uint64(len(s.jobs) + 1), publishes: s.chance(0.3), tasks: make([]simTask, s.IntN(pick(s, 10, 60)))}
	job.spec.Work.Command = &messages.Command{}
	job.spec.Scheduling = messages.Scheduling{
		CPUs: pick[int32](s, 1, 1, 2), MaxAttempts: 1 + s.Int32N(3), MaxRunning: pick[int32](s, 0, 0, 3),
		Speculate: s.chance(0.2), RetryDelay: pick(s, 0, 0, time.Second), Pool: pick(s, "", "other"),
	}
	usual, prefers := pick(s, 200*time.Microsecond, 50*time.Millisecond, 2*time.Second), s.chance(0.2)
	if s.chance(0.1) {
		job.spec.Scheduling = messages.Scheduling{Gang: true, MaxAttempts: 2}
		job.tasks = make([]simTask, 2)
	}
	for i := range job.tasks {
		input := messages.TaskInput{Args: []string{fmt.Sprint(i)}}
		if prefers {
			input.Prefer = []string{pick(s, s.hosts...).name}
		}
		job.tasks[i] = simTask{length: s.upTo(2 * usual), flakiness: pick(s, 0, 0, 0, 0, 1, 3)}
		if job.tasks[i].input, _ = input.Marshal(); s.chance(0.05) {
			job.tasks[i].length = s.upTo(8 * time.Second)
		}
	}
	s.jobs = append(s.jobs, job)
	if d := s.driver; !d.dead {
		d.post(0, d.open(job))
	}
}

func (s *simulation) killDriver() {
	if s.driver.dead {
		return
	}
	s.driver.dead = true
	s.after(s.upTo(pick(s, time.Millisecond, 20*time.Second)), s.startDriver)
	for _, host := range s.hosts {
		if e := host.executor; s.chance(0.5) { // the others notice only the silence
			e.after(0, func() { s.noticeDrop(e) })
		}
	}
}

func (s *simulation) cutPower() {
	s.killDriver()
	s.disk.records = s.disk.records[:s.disk.synced+s.IntN(len(s.disk.records)-s.disk.synced+1)]
}

func (s *simulation) pauseDriver() { s.driver.pause() }

func (s *simulation) noticeDrop(e *simExecutor) {
	if e.ledger.Session() != 0 {
		e.ledger.Register()
		e.exitIfDone()
	}
}

func (s *simulation) dropConnection() {
	host := pick(s, s.hosts...)
	if e := host.executor; s.chance(0.5) {
		e.do(func() { s.noticeDrop(e) })
	} else {
		s.driver.post(0, node.Dropped{Address: host.name})
	}
}

func (s *simulation) drainExecutor() {
	host := pick(s, s.hosts...)
	if e := host.executor; s.chance(0.5) {
		e.do(func() { e.ledger.Drain(); e.exitIfDone() })
	} else {
		s.driver.post(0, question(func(d *DriverActor) { d.drainNamed(host.name) }))
	}
}

func (s *simulation) killExecutor() {
	host := pick(s, s.hosts...)
	host.executor.dead, s.givenUp = true, true
	if s.driver.post(0, node.Dropped{Address: host.name}); s.chance(0.5) {
		s.startExecutor(host)
	}
}

func (s *simulation) pauseExecutor() { pick(s, s.hosts...).executor.pause() }

func (s *simulation) partition() {
	host, until := pick(s, s.hosts...), s.now+s.upTo(25*time.Second)
	for _, wire := range pick(s, []*simWire{&host.up}, []*simWire{&host.down}, []*simWire{&host.up, &host.down}) {
		wire.cutUntil = until
	}
}

func (s *simulation) cancelJob() {
	if len(s.jobs) == 0 {
		return
	}
	job, kill := pick(s, s.jobs...), s.chance(0.5)
	job.cancelled = true
	s.driver.post(0, question(func(d *DriverActor) {
		if held := d.byRun[job.run]; held != nil {
			d.cancelJob(held, "cancelled", kill)
		}
	}))
}

// replaceExecutors keeps an executor on every host, as an operator would.
func (s *simulation) replaceExecutors() {
	for _, host := range s.hosts {
		if host.executor.dead {
			s.startExecutor(host)
		}
	}
	s.after(5*time.Second, s.replaceExecutors)
}

// write checks a record against the truth, and against those before it.
func (s *simulation) write(record simRecord) {
	r := record.result
	for _, old := range s.disk.records {
		switch {
		case old.run != record.run:
		case old.end != nil:
			s.failf("job %d got a record after its end", record.run)
		case r == nil || old.result.Index != r.Index:
		case !old.result.Superseded && !r.Superseded:
			s.failf("task %d of job %d has two results", r.Index, record.run)
		case old.result.ID == r.ID && old.result.Outcome.Cause.Counts() && r.Outcome.Cause.Counts():
			s.failf("the failure of attempt %v was counted twice", r.ID)
		}
	}
	if r != nil && (r.Outcome.Cause == messages.Succeeded || r.Outcome.Cause.Counts()) {
		if real := s.ended[r.ID]; real.ref.Run != record.run || real.ref.Index != r.Index || real.cause != r.Outcome.Cause {
			s.failf("recorded %v for job %d, but what happened is %v", r, record.run, real)
		}
	}
	s.disk.records = append(s.disk.records, record)
}

func (s *simulation) quiet() bool {
	if s.driver.dead || s.disk.synced < len(s.disk.records) || len(s.driver.actor.byRun) > 0 {
		return false
	}
	ends := 0
	for _, record := range s.disk.records {
		if record.end != nil {
			ends++
		}
	}
	return ends == len(s.jobs) && !slices.ContainsFunc(s.hosts, func(h *simHost) bool {
		return !h.executor.dead && (!h.executor.Idle() || len(h.executor.jobs) > 0)
	})
}

func (s *simulation) checkEnd() {
	if !s.runUntil(time.Hour, s.quiet) {
		var reasons []messages.WaitReason
		for _, job := range s.driver.actor.byRun {
			reasons = append(reasons, s.driver.actor.why(job)...)
		}
		s.failf("an hour after the faults stopped, work remains: %v; executors: %v", reasons, s.driver.actor.executors())
	}
	d := s.driver.actor
	for e := range d.fleet.All() {
		if left := d.attempts.On(e.Handle); len(left) > 0 || len(d.grants) > 0 {
			s.failf("the driver still holds %d attempts and %d grants", len(left), len(d.grants))
		}
	}
	for _, job := range s.jobs {
		s.checkJob(job)
	}
}

func (s *simulation) checkJob(job *simJob) {
	results, _, end := s.disk.of(job.run)
	scheduling := &job.spec.Scheduling
	if job.cancelled || scheduling.Gang && len(results) == len(job.tasks) {
		return
	}
	if end.Reason != "" {
		s.failf("job %d ended early: %s", job.run, end.Reason)
	}
	for index, task := range job.tasks {
		result := results[uint64(index)]
		switch {
		case result == nil:
			s.failf("task %d of job %d has no result", index, job.run)
		case result.Outcome.Cause == messages.Exited && task.failures < int(scheduling.MaxAttempts):
			s.failf("task %d of job %d failed for good after %d of %d attempts", index, job.run, task.failures, scheduling.MaxAttempts)
		case result.Outcome.Cause != messages.Succeeded && result.Outcome.Cause != messages.Exited && !s.givenUp:
			s.failf("task %d of job %d ended with %v", index, job.run, result.Outcome)
		case s.givenUp:
		case job.publishes && result.Outcome.Cause == messages.Succeeded && task.publisher != result.ID:
			s.failf("task %d of job %d has the result of %v and the file of %v", index, job.run, result.ID, task.publisher)
		case !scheduling.Speculate && task.starts != min(task.flakiness+1, int(scheduling.MaxAttempts)):
			s.failf("task %d of job %d, which fails %d times and has %d attempts, ran %d times", index, job.run, task.flakiness, scheduling.MaxAttempts, task.starts)
		}
	}
}
