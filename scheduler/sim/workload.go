package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/muster/muster/scheduler"
)

const (
	maxCPUs = 1 << 16
	// longestAttempt, 30 days, bounds the periodic checks that one attempt spans.
	longestAttempt millis = 30 * 24 * 60 * 60 * 1000
	// defaultAttempts is Spark's.
	defaultAttempts = 4
)

// Workload is a cluster and the jobs that arrive at it.
type Workload struct {
	hosts  []host
	byName map[string]int
	cores  int
	// hostsByCPUs counts the hosts of each size, and slowest is the lowest speed, so that no job looks at every host.
	hostsByCPUs map[int]int
	slowest     float64
	maxShares   map[string]int // of each pool
	penalty     penalty
	pools       []scheduler.PoolConfig
	faults      []fault
	jobs        []job // by arrival
}

type clusterLine struct {
	Hosts   []hostLine `json:"hosts"`
	Penalty struct {
		Rack *float64 `json:"rack"`
		Any  *float64 `json:"any"`
	} `json:"penalty"`
	Pools  []poolLine `json:"pools"`
	Faults []fault    `json:"faults"`
}

type hostLine struct {
	Name      string   `json:"name"`
	Rack      string   `json:"rack"`
	CPUs      int      `json:"cpus"`
	Speed     *float64 `json:"speed"`
	ErrorRate float64  `json:"error_rate"`
}

type host struct {
	hostLine
	speed float64
}

type penalty struct{ rack, elsewhere float64 }

// fault takes a host's executor down; a new one joins after Down.
type fault struct {
	At   millis `json:"at"`
	Host string `json:"host"`
	Down millis `json:"down_ms"`
}

type job struct {
	At          millis `json:"at"`
	Name        string `json:"name"`
	Tasks       []task `json:"tasks"`
	Pool        string `json:"pool"`
	Priority    int    `json:"priority"`
	CPUs        *int   `json:"cpus"`
	Attempts    *int   `json:"attempts"`
	Gang        bool   `json:"gang"`
	Speculate   bool   `json:"speculate"`
	User        string `json:"user"`
	Preemptible bool   `json:"preemptible"`

	graph bool
}

func (j *job) cpus() int { return orDefault(j.CPUs, 1) }

// preferences returns those of some of the job's tasks.
func (j *job) preferences(indexes []int) [][]scheduler.Location {
	prefer := make([][]scheduler.Location, len(indexes))
	for i, index := range indexes {
		for _, name := range j.Tasks[index].Prefer {
			prefer[i] = append(prefer[i], scheduler.Location{Host: name})
		}
	}
	return prefer
}

type task struct {
	Length millis   `json:"ms"`
	Prefer []string `json:"prefer"`
	// After holds numbers of earlier tasks, from 1.
	After    []int  `json:"after"`
	Stage    string `json:"stage"`
	Estimate millis `json:"estimate_ms"`
}

// ReadWorkload reads JSON Lines: the cluster, and then a job per line. An error names the line.
func ReadWorkload(r io.Reader) (*Workload, error) {
	w := &Workload{byName: map[string]int{}, hostsByCPUs: map[int]int{}, slowest: math.Inf(1), maxShares: map[string]int{}}
	err := eachLine(r, func(line []byte) error {
		if w.hosts != nil {
			return w.readJob(line)
		}
		if err := w.readCluster(line); err != nil {
			return fmt.Errorf("in the cluster that starts a workload: %w", err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(w.jobs) == 0 {
		return nil, errors.New("the workload has no jobs; give the cluster on the first line and a job on each further one")
	}
	slices.SortStableFunc(w.jobs, func(a, b job) int { return cmp.Compare(a.At, b.At) })
	return w, nil
}

// MakePreemptible makes every job preemptible.
func (w *Workload) MakePreemptible() {
	for i := range w.jobs {
		w.jobs[i].Preemptible = true
	}
}

func (w *Workload) readCluster(line []byte) error {
	c, err := decode[clusterLine](line)
	if err != nil {
		return err
	}
	if len(c.Hosts) == 0 {
		return errors.New(`"hosts" is missing or empty`)
	}
	for _, h := range c.Hosts {
		if err := w.addHost(host{h, orDefault(h.Speed, 1)}); err != nil {
			return fmt.Errorf("host %q: %w", h.Name, err)
		}
	}
	w.penalty = penalty{orDefault(c.Penalty.Rack, 1), orDefault(c.Penalty.Any, 1)}
	if w.penalty.rack <= 0 || w.penalty.elsewhere <= 0 {
		return errors.New(`"penalty" holds factors, which must be above 0`)
	}
	for _, f := range c.Faults {
		if _, ok := w.byName[f.Host]; !ok {
			return fmt.Errorf(`a fault names host %q, which is not in "hosts"`, f.Host)
		}
		if f.Down > longestAttempt {
			return fmt.Errorf(`a fault has a "down_ms" of %v; the limit is 30 days`, f.Down)
		}
		if err := firstError(f.At.check("at"), f.Down.check("down_ms")); err != nil {
			return err
		}
	}
	w.faults = c.Faults
	w.pools, err = parsePools(c.Pools)
	for _, p := range w.pools {
		w.maxShares[p.Name] = p.MaxShare
	}
	return err
}

func (w *Workload) addHost(h host) error {
	_, repeated := w.byName[h.Name]
	switch {
	case h.Name == "":
		return errors.New(`it needs a "name"`)
	case repeated:
		return errors.New("it is listed twice")
	case h.CPUs < 1 || h.CPUs > maxCPUs:
		return fmt.Errorf(`"cpus" is missing or %d; give 1 to %d`, h.CPUs, maxCPUs)
	case h.speed <= 0:
		return fmt.Errorf(`"speed" is %v; give a factor above 0`, h.speed)
	case h.ErrorRate < 0 || h.ErrorRate > 1:
		return fmt.Errorf(`"error_rate" is %v; give a share from 0 to 1`, h.ErrorRate)
	}
	w.byName[h.Name] = len(w.hosts)
	w.hosts = append(w.hosts, h)
	w.cores, w.slowest = w.cores+h.CPUs, min(w.slowest, h.speed)
	w.hostsByCPUs[h.CPUs]++
	return nil
}

func (w *Workload) readJob(line []byte) error {
	j, err := decode[job](line)
	if err != nil {
		return err
	}
	if len(j.Tasks) == 0 {
		return errors.New(`"tasks" is missing or empty`)
	}
	if err := firstError(j.At.check("at"), atLeast("cpus", j.cpus(), 1), atLeast("attempts", orDefault(j.Attempts, 1), 1)); err != nil {
		return err
	}
	if _, listed := w.maxShares[j.Pool]; len(w.pools) > 0 && j.Pool != "" && j.Pool != scheduler.DefaultPool && !listed {
		return fmt.Errorf(`its pool %q is not in the cluster's "pools"; add it there, or spell it the same`, j.Pool)
	}
	slots, largest := 0, 0
	for cpus, hosts := range w.hostsByCPUs {
		slots, largest = slots+cpus/j.cpus()*hosts, max(largest, cpus)
	}
	if slots == 0 {
		return fmt.Errorf("its tasks want %d cpus; the largest host has %d", j.cpus(), largest)
	}
	if j.Gang && slots < len(j.Tasks) {
		return fmt.Errorf("it is a gang of %d tasks; the hosts have room for %d", len(j.Tasks), slots)
	}
	if err := w.checkMaxShare(&j); err != nil {
		return err
	}
	for i, t := range j.Tasks {
		switch {
		case t.Length.duration() <= 0 && t.Length <= maxMillis:
			return fmt.Errorf(`task %d: "ms" is missing or %v; give a time above 0`, i, t.Length)
		case t.Length*millis(max(1, w.penalty.rack, w.penalty.elsewhere)/min(w.slowest, 1)) > longestAttempt:
			return fmt.Errorf(`task %d: with "ms" %v an attempt could take over 30 days, which is the limit`, i, t.Length)
		case slices.Contains(t.Prefer, ""):
			return fmt.Errorf(`task %d: "prefer" holds an empty name`, i)
		}
	}
	if err := j.checkGraph(); err != nil {
		return err
	}
	j.graph = j.isGraph()
	w.jobs = append(w.jobs, j)
	return nil
}

func (w *Workload) checkMaxShare(j *job) error {
	cpus := j.cpus()
	if j.Gang {
		cpus *= len(j.Tasks)
	}
	pool := cmp.Or(j.Pool, scheduler.DefaultPool)
	if most := w.maxShares[pool]; most > 0 && cpus > most {
		return fmt.Errorf(`it wants %d cpus at once; pool %q has a "max_share" of %d`, cpus, pool, most)
	}
	return nil
}

// ideal is the least time in which the cluster could run a job at speed 1.
func (w *Workload) ideal(j *job) millis {
	var sum millis
	for _, t := range j.Tasks {
		sum += t.Length
	}
	longest := slices.Max(pathsTo(j.Tasks, func(t *task) millis { return t.Length }))
	return max(longest, sum*millis(j.cpus())/millis(w.cores))
}

// length returns how long an attempt takes on a host, and whether the task prefers that host.
func (w *Workload) length(t *task, on *host) (length millis, local bool) {
	local = slices.Contains(t.Prefer, on.Name)
	inRack := func(name string) bool {
		i, ok := w.byName[name]
		return ok && on.Rack != "" && w.hosts[i].Rack == on.Rack
	}
	factor := w.penalty.elsewhere
	if local || len(t.Prefer) == 0 {
		factor = 1
	} else if slices.ContainsFunc(t.Prefer, inRack) {
		factor = w.penalty.rack
	}
	return t.Length * millis(factor/on.speed), local
}
