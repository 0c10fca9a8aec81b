package scheduler

import "time"

// Policy chooses between Spark's decisions and muster's.
type Policy uint8

// The policies.
const (
	// PolicyMuster mends Spark's flaws. Drivers run it.
	PolicyMuster Policy = iota
	// PolicySpark matches Spark decision for decision.
	PolicySpark
)

func (p Policy) String() string {
	if p == PolicySpark {
		return "spark"
	}
	return "muster"
}

// switches names every way in which the policies differ. Spark has all off.
type switches struct {
	rerank         bool // rank again after each placement, within a work budget
	shareByCores   bool // a share counts cores, not attempts; sets that hold none take turns
	shareByUser    bool // users share a FAIR pool before their sets do
	lowestFirst    bool // a task that waits again lines up by index, not on top
	weighLocality  bool // wait for a place only as long as running elsewhere would cost
	avoidSlowHosts bool // learn executors' speeds, and keep the ends of sets off slow ones
	softExclusion  bool // failures steer tasks elsewhere but never leave them nowhere to run
	reserve        bool // hold room for a starved wide task or gang
	preempt        bool // kill preemptible attempts for a set with a better claim
	backOff        bool // endless retries wait longer and longer
	headroom       bool // keep a few cores for small jobs while they keep arriving
	pipeline       bool // queue short tasks behind running ones
	recentMedian   bool // speculate on a bounded sample of durations
	spreadDevices  bool // fractions of a device go to idle ones first
	fairByDefault  bool // a pool that is not configured is FAIR inside
	shortcut       bool // make the usual launch with less work; it changes no decision
}

func (p Policy) switches() switches {
	if p == PolicySpark {
		return switches{}
	}
	return switches{
		rerank: true, shareByCores: true, lowestFirst: true, weighLocality: true, avoidSlowHosts: true,
		softExclusion: true, reserve: true, headroom: true, pipeline: true, recentMedian: true, fairByDefault: true,
		shareByUser: true, preempt: true, backOff: true, spreadDevices: true, shortcut: true,
	}
}

// SchedulingMode is the order among the members of a pool.
type SchedulingMode uint8

// The modes.
const (
	FAIR SchedulingMode = iota
	FIFO
)

func (m SchedulingMode) String() string {
	if m == FIFO {
		return "FIFO"
	}
	return "FAIR"
}

// DefaultPool takes the sets that name no pool.
const DefaultPool = "default"

// PoolConfig describes a pool, as an entry of Spark's fairscheduler.xml does.
type PoolConfig struct {
	Name     string
	Mode     SchedulingMode
	Weight   int // at least 1
	MinShare int // in cores; in attempts under PolicySpark
	MaxShare int // the most that it holds, in the unit of MinShare; 0 is no limit
	// Preemptible makes all its sets preemptible.
	Preemptible bool
}

// LocalityWaits is how long a set waits at each level before it accepts the next.
type LocalityWaits struct {
	Process, Node, Rack time.Duration
}

// SpeculationConfig says when a running attempt is a straggler: once Quantile
// of its set has succeeded, and it has run for longer than both MinRuntime and
// Multiplier times the median.
type SpeculationConfig struct {
	Quantile   float64
	Multiplier float64
	MinRuntime time.Duration
}

// ExclusionConfig holds the limits at which failures keep work off an executor
// or a host. PolicyMuster reads Application, the two App limits, Timeout and
// RetryElsewhereWait.
type ExclusionConfig struct {
	TaskSet     bool // exclude for one task or one set
	Application bool // exclude for all sets

	TaskFailuresPerExecutor     int
	TaskFailuresPerHost         int
	SetFailedTasksPerExecutor   int
	SetExcludedExecutorsPerHost int
	AppFailedTasksPerExecutor   int
	AppExcludedExecutorsPerHost int

	Timeout              time.Duration // of strikes and of application exclusions
	UnschedulableTimeout time.Duration
	// RetryElsewhereWait is how long a retry waits for a host that has not failed it.
	RetryElsewhereWait time.Duration
}

// Config holds the settings of a TaskScheduler. Start from [DefaultConfig].
type Config struct {
	Policy Policy
	Mode   SchedulingMode // FIFO ignores pools
	Pools  []PoolConfig
	// Racks gives the racks of hosts whose executors do not state one.
	Racks        map[string]string
	LocalityWait LocalityWaits
	Speculation  SpeculationConfig
	Exclusion    ExclusionConfig
	// MaxExecutorLosses is the number of executors that may crash under a task
	// before it fails for good; 0 is no limit.
	MaxExecutorLosses int
	// CheckInterval is the time between searches for stragglers and starved sets.
	CheckInterval time.Duration
	// ReserveAfter is how long a set starves before room is held for it.
	ReserveAfter time.Duration
	// QueuedWork is the most work that may be queued behind each core.
	QueuedWork time.Duration
	// RoundBudget bounds the placements that one round tries; 0 is no limit.
	RoundBudget int
	// Shuffle visits the offers of a round in an order drawn from Seed.
	Shuffle bool
	Seed    uint64
}

// DefaultConfig returns the settings that a driver runs with.
func DefaultConfig() Config {
	const localityWait = 3 * time.Second
	return Config{
		LocalityWait: LocalityWaits{Process: localityWait, Node: localityWait, Rack: localityWait},
		Speculation:  SpeculationConfig{Quantile: 0.75, Multiplier: 2, MinRuntime: 100 * time.Millisecond},
		Exclusion: ExclusionConfig{
			Application:                 true,
			AppFailedTasksPerExecutor:   2,
			AppExcludedExecutorsPerHost: 2,
			Timeout:                     10 * time.Minute,
			RetryElsewhereWait:          5 * time.Second,
		},
		MaxExecutorLosses: 4,
		CheckInterval:     250 * time.Millisecond,
		ReserveAfter:      time.Second,
		QueuedWork:        8 * time.Millisecond,
		RoundBudget:       1 << 15,
		Shuffle:           true,
	}
}
