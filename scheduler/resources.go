package scheduler

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// wholeDevice is one device in integer shares, so that fractions do not drift.
// Every number up to 16 divides it, as does every power of ten up to a million.
const wholeDevice int64 = 720720 * 1_000_000

// maxAmount bounds cores and whole devices, so that their sums cannot overflow.
const maxAmount = 1 << 24

// Capacity is all that an executor has.
type Capacity struct {
	Cores   int
	Memory  int64               // bytes
	Devices map[string][]string // kind, such as "gpu", to addresses in the order to hand them out
	Counted map[string]int64
}

func (c Capacity) check() error {
	if c.Cores < 0 || c.Cores > maxAmount {
		return fmt.Errorf("%d cores is not between 0 and %d", c.Cores, maxAmount)
	}
	if c.Memory < 0 {
		return errors.New("its memory is negative")
	}
	for _, kind := range slices.Sorted(maps.Keys(c.Devices)) {
		if distinct := slices.Compact(slices.Sorted(slices.Values(c.Devices[kind]))); len(distinct) != len(c.Devices[kind]) {
			return fmt.Errorf("it lists a %s address twice", kind)
		}
	}
	return nil
}

// WorkerOffer is what an executor has free. There is one per executor, for as
// long as it is known: launches deduct from it, and ends of attempts give back
// to it, with no action by the caller.
type WorkerOffer struct {
	// Cores is negative by the number of attempts that wait in the executor's queue.
	Cores  int
	Memory int64

	owner   *executor
	cluster *cluster
	devices map[string][]deviceShare
	counted map[string]int64
}

type deviceShare struct {
	address string
	free    int64
}

func newOffer(c Capacity, owner *executor, in *cluster) WorkerOffer {
	o := WorkerOffer{Cores: c.Cores, Memory: c.Memory, owner: owner, cluster: in, counted: maps.Clone(c.Counted)}
	if len(c.Devices) > 0 {
		o.devices = map[string][]deviceShare{}
	}
	for kind, addresses := range c.Devices {
		for _, address := range addresses {
			o.devices[kind] = append(o.devices[kind], deviceShare{address, wholeDevice})
		}
	}
	return o
}

// Restate overwrites the free cores and devices (kind to address to free share),
// for a caller that keeps its own account, as a recorded trace does.
func (o *WorkerOffer) Restate(cores int, devices map[string]map[string]float64) {
	o.addCores(cores - o.Cores)
	o.devices = map[string][]deviceShare{}
	for kind, shares := range devices {
		for _, address := range slices.Sorted(maps.Keys(shares)) {
			o.devices[kind] = append(o.devices[kind], deviceShare{address, toShares(shares[address])})
		}
	}
}

// toShares rounds down, so that n tasks of 1/n always fit, after allowing for
// the error of the float itself.
func toShares(fraction float64) int64 { return int64(fraction*float64(wholeDevice) + 0.01) }

// need is a Request in the form that offers are tested against.
type need struct {
	cpus       int
	memory     int64
	devices    []deviceNeed
	counted    []countedNeed
	capability string
	coresOnly  bool
}

// needKey is equal for equal needs.
type needKey struct {
	cpus             int
	memory           int64
	capability, rest string
}

func (n *need) key() needKey {
	key := needKey{cpus: n.cpus, memory: n.memory, capability: n.capability}
	if len(n.devices)+len(n.counted) > 0 {
		key.rest = fmt.Sprintf("%#v %#v", n.devices, n.counted)
	}
	return key
}

type deviceNeed struct {
	kind  string
	count int   // of devices
	share int64 // of each
}

type countedNeed struct {
	name   string
	amount int64
}

func newNeed(r Request) (*need, error) {
	if r.CPUs < 0 || r.CPUs > maxAmount {
		return nil, fmt.Errorf("a task wants %d cpus; give a number from 1 to %d", r.CPUs, maxAmount)
	}
	if r.Memory < 0 {
		return nil, errors.New("a task wants a negative amount of memory")
	}
	n := &need{cpus: max(r.CPUs, 1), memory: r.Memory, capability: r.Capability}
	for _, kind := range slices.Sorted(maps.Keys(r.Devices)) {
		switch amount := r.Devices[kind]; {
		case amount == 0:
		case amount > 0 && amount < 1:
			n.devices = append(n.devices, deviceNeed{kind, 1, max(toShares(amount), 1)})
		case amount >= 1 && amount <= maxAmount && amount == math.Trunc(amount):
			n.devices = append(n.devices, deviceNeed{kind, int(amount), wholeDevice})
		default:
			return nil, fmt.Errorf("a task wants %v of %s; give a fraction below 1, or a whole number up to %d", amount, kind, maxAmount)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Counted)) {
		switch amount := r.Counted[name]; {
		case amount < 0:
			return nil, fmt.Errorf("a task wants %d of %s; it cannot be negative", amount, name)
		case amount > 0:
			n.counted = append(n.counted, countedNeed{name, amount})
		}
	}
	n.coresOnly = n.memory == 0 && len(n.devices) == 0 && len(n.counted) == 0
	return n, nil
}

// fits says whether the offer has room for one task.
func (o *WorkerOffer) fits(n *need) bool {
	return o.Cores >= n.cpus && (n.coresOnly || o.slotsBesideCores(n) > 0)
}

// slots returns the number of tasks that the offer has room for.
func (o *WorkerOffer) slots(n *need) int {
	return int(max(0, min(int64(o.Cores/n.cpus), o.slotsBesideCores(n))))
}

func (o *WorkerOffer) slotsBesideCores(n *need) int64 {
	slots := int64(math.MaxInt64)
	if n.memory > 0 {
		slots = o.Memory / n.memory
	}
	for _, c := range n.counted {
		slots = min(slots, o.counted[c.name]/c.amount)
	}
	for _, d := range n.devices {
		slots = min(slots, o.deviceSlots(d))
	}
	return slots
}

func (o *WorkerOffer) deviceSlots(d deviceNeed) int64 {
	var shares int64
	for _, have := range o.devices[d.kind] {
		shares += max(have.free, 0) / d.share
	}
	return shares / int64(d.count)
}

func (o *WorkerOffer) addCores(cores int) {
	if !o.owner.draining {
		before, after := max(o.Cores, 0), max(o.Cores+cores, 0)
		o.cluster.addFree(o.owner, after-before, min(after, 1)-min(before, 1))
	}
	o.Cores += cores
}

// take deducts one task and returns its devices.
func (o *WorkerOffer) take(n *need) []Device {
	if n.coresOnly {
		o.addCores(-n.cpus)
		return nil
	}
	devices := o.chooseDevices(n)
	o.add(n, devices, -1)
	return devices
}

// add gives back the needs of one task, or with sign -1 deducts them.
func (o *WorkerOffer) add(n *need, devices []Device, sign int64) {
	o.addCores(int(sign) * n.cpus)
	if n.coresOnly {
		return
	}
	o.Memory += sign * n.memory
	for _, c := range n.counted {
		if _, has := o.counted[c.name]; has { // an adopted attempt may want what the executor lacks
			o.counted[c.name] += sign * c.amount
		}
	}
	for _, d := range n.devices {
		shares := o.devices[d.kind]
		for i := range shares {
			if slices.Contains(devices, Device{d.kind, shares[i].address}) {
				shares[i].free += sign * d.share
			}
		}
	}
}
