package driver

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

var (
	seeds     = flag.Uint64("seeds", 300, "how many seeds the fault simulation tries")
	firstSeed = flag.Uint64("first-seed", 1, "the first of them")
	trace     = flag.Bool("trace-messages", false, "print what the simulated driver receives and sends")
)

// TestSimulatedFaults runs the real DriverActor, control, store and executors' sessions on virtual
// time, through lost, repeated and reordered messages, crashes, pauses, failing disks and power losses.
func TestSimulatedFaults(t *testing.T) {
	var faults, records, exact, changes, edges int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		scope := &seedScope{TB: t}
		s := newSimulation(scope, seed)
		err := s.run()
		if scope.close(); err != nil {
			t.Fatalf("seed %d, at %v: %v\nrepeat it with -seeds 1 -first-seed %[1]d", seed, s.now, err)
		}
		faults, records, exact, changes, edges = faults+s.faults+s.hostFaults, records+s.records, exact+s.exact, changes+s.changes, edges+s.edges
	}
	t.Logf("%d seeds, %d faults, %d changes, %d records and %d edges checked; %d tasks ran exactly as often as they had to",
		*seeds, faults, changes, records, edges, exact)
}

// seedScope gives up each seed's folders and files at once, not at the end of the test.
type seedScope struct {
	testing.TB
	cleanups []func()
}

func (s *seedScope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *seedScope) TempDir() string {
	dir, err := os.MkdirTemp("", "muster-simulation-")
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *seedScope) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

type simEnd struct {
	job       *simJob
	ref       messages.AttemptRef
	cause     messages.Cause
	began, at time.Duration
}

type simulation struct {
	simClock
	t        testing.TB
	mischief mischief
	diskLag  time.Duration
	disk     simDisk
	driver   *simDriver
	epochs   uint32
	// The driver's caps, which some seeds make tight.
	outputCap   uint64
	windowBytes int
	// mixed lets some executors be of the first release.
	mixed bool
	// drained is set once an executor has been told to leave.
	drained    bool
	hostFaults int

	hosts     []*simHost
	hostAt    map[string]*simHost
	executors map[string]*simExecutor
	jobs      []*simJob
	wanted    int
	callers   map[control.Caller]simCall

	// What really happened, whatever the driver believes.
	launched map[messages.AttemptID]bool
	// requeuedBy has the epoch of the driver that told an executor to requeue an attempt.
	requeuedBy map[messages.AttemptID]uint32
	ended      map[messages.AttemptID]simEnd
	// givenUp is set once an executor has crashed or been given up, after which tasks may run twice.
	givenUp                                bool
	faults, records, exact, changes, edges int
}

type violation struct{ error }

func (s *simulation) failf(format string, args ...any) { panic(violation{fmt.Errorf(format, args...)}) }

func (s *simulation) check(err error) {
	if err != nil {
		s.failf("%v\n%s", err, debug.Stack())
	}
}

func newSimulation(t testing.TB, seed uint64) *simulation {
	s := &simulation{
		simClock: simClock{Rand: rand.New(rand.NewPCG(seed, 0))}, t: t, disk: simDisk{roster: map[string]bool{}},
		hostAt: map[string]*simHost{}, executors: map[string]*simExecutor{}, callers: map[control.Caller]simCall{},
		launched: map[messages.AttemptID]bool{}, requeuedBy: map[messages.AttemptID]uint32{}, ended: map[messages.AttemptID]simEnd{},
	}
	s.diskLag = pick(s, time.Millisecond, 20*time.Millisecond, 300*time.Millisecond)
	s.mischief = mischief{pick(s, 0, 0.02, 0.2), pick(s, 0, 0.02, 0.2), pick(s, 0, 0.02, 0.2)}
	s.outputCap, s.windowBytes = pick[uint64](s, math.MaxUint64, math.MaxUint64, 100), pick(s, control.DefaultWindowBytes, 8000, 1200)
	s.mixed = s.chance(0.3)
	for i := range 1 + s.IntN(4) {
		host := &simHost{name: fmt.Sprint("h", i), cores: 2 + s.Int32N(3)}
		s.hosts, s.hostAt[host.name] = append(s.hosts, host), host
	}
	s.ailHosts(seed)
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
	s.mount(s.t.TempDir())
	s.startDriver()
	defer func() { s.driver.kill() }()
	for _, host := range s.hosts {
		s.startExecutor(host)
	}
	s.wanted = 1 + s.IntN(4)
	for range s.wanted {
		s.after(s.upTo(faultyTime/2), s.submit)
	}
	faults := []func(){s.killDriver, s.cutPower, s.pauseDriver, s.dropConnection, s.drainExecutor, s.fillDisk, s.breakDisk}
	if s.chance(0.5) {
		faults = append(faults, s.killExecutor, s.pauseExecutor, s.partition)
	}
	if s.chance(0.6) {
		faults = append(faults, s.cancelJob, s.cancelJob, s.retryJob, s.retryJob, s.retryJob, s.removeJob)
	}
	if s.chance(0.6) {
		s.steer()
	}
	for range s.IntN(16) {
		fault := pick(s, faults...)
		s.after(s.upTo(faultyTime), func() { s.faults++; fault() })
	}
	s.runUntil(faultyTime, func() bool { return false })
	s.mischief = mischief{}
	s.after(0, s.operate)
	s.checkEnd()
	return nil
}

func (s *simulation) killDriver() {
	if s.driver.dead {
		return
	}
	s.driver.kill()
	s.after(s.upTo(pick(s, time.Millisecond, 20*time.Second)), s.startDriver)
	for _, host := range s.hosts {
		if e := host.executor; s.chance(0.5) { // the others notice only the silence
			e.after(0, func() { s.noticeDrop(e) })
		}
	}
}

func (s *simulation) cutPower() {
	s.killDriver()
	s.losePower()
}

func (s *simulation) fillDisk() {
	s.disk.fullFile, s.disk.fullUntil = fmt.Sprintf("%d.log", 1+s.IntN(s.wanted)), s.now+s.upTo(15*time.Second)
}

func (s *simulation) breakDisk() { s.disk.brokenUntil = s.now + s.upTo(3*time.Second) }

func (s *simulation) pauseDriver() { s.driver.pause() }

func (s *simulation) noticeDrop(e *simExecutor) {
	if e.session.Session() != 0 {
		e.session.Register()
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
	s.drained = true
	host := pick(s, s.hosts...)
	if e := host.executor; s.chance(0.5) {
		e.do(func() { e.session.Drain(); e.exitIfDone() })
	} else {
		caller := make(chan control.Reply)
		s.callers[caller] = simCall{s.driver, func(control.Reply) {}}
		s.driver.tell(control.Drain{IDOrHost: host.name, Caller: caller})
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

// operate keeps an executor on every host, cancels the jobs that can never start, and resumes paused ones, as people would.
func (s *simulation) operate() {
	for _, host := range s.hosts {
		if host.executor.dead {
			s.startExecutor(host)
		}
	}
	s.cancelHopeless()
	s.resumePaused()
	s.after(5*time.Second, s.operate)
}
