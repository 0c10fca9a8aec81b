package scheduler

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Fits returns nil if some known executor could run the set's tasks when idle
// (for a gang: all set.Tasks of them at once, on all executors together).
// Otherwise the error is a sentence that names the largest offer, or the MaxShare
// of the set's pool if that is too small.
func (s *TaskScheduler) Fits(set TaskSet) error {
	n, err := newNeed(set.Request)
	if err != nil {
		return err
	}
	if _, text, _ := s.whyUnfit(n, set.Tasks, set.Gang); text != "" {
		return errors.New(text)
	}
	together := 1
	if set.Gang {
		together = set.Tasks
	}
	if pool := s.pools.builder.poolFor(set.Pool); pool.MaxShare > 0 && together*s.weightOf(n) > pool.MaxShare {
		return errors.New(exceedsText(&pool, n, set.Tasks, set.Gang))
	}
	return nil
}

// whyUnfit says why idle executors could not run tasks with a need, or returns "".
// change is the option of `muster update` that would lift that obstacle, if one does.
func (s *TaskScheduler) whyUnfit(n *need, tasks int, gang bool) (rule Rule, text, change string) {
	if len(s.cluster.offers) == 0 {
		return RuleNoExecutors, "no executor has joined; start one with `muster executor`", ""
	}
	want := tasksWant(tasks)
	var capable []*WorkerOffer
	slots := 0
	for _, o := range s.cluster.offers {
		if e := o.owner; e.has(n.capability) {
			capable = append(capable, &e.idle)
			slots += e.idle.slots(n)
		}
	}
	switch {
	case len(capable) == 0:
		return RuleCapability, fmt.Sprintf("%s %s, which no executor has; start an executor that has it", want, n.capability), ""
	case slots == 0:
		demands := n.demands()
		for _, d := range demands {
			if most := d.most(capable); most == 0 {
				return RuleTooLarge, fmt.Sprintf("%s %s; no executor has any", want, d.text), d.change(0)
			} else if most < d.amount {
				return RuleTooLarge, fmt.Sprintf("%s %s; the largest executor has %s", want, d.text, d.format(most)), d.change(most)
			}
		}
		return RuleTooLarge, fmt.Sprintf("%s %s; no executor has all of that", want, n), ""
	case gang && slots < tasks:
		return RuleTooLarge, fmt.Sprintf("a gang of %s wants %s each, all at once; the executors together have room for %d", plural(tasks, "task"), n, slots), ""
	}
	return "", "", ""
}

// demand is one resource of a need, in the terms that users see.
type demand struct {
	text   string
	amount int64
	of     func(*WorkerOffer) int64
	format func(int64) string
	option string // as --unset names it; "" if there is none
}

// change returns the option of `muster update` that lowers the demand to an amount.
func (d demand) change(amount int64) string {
	name, isCounted := strings.CutPrefix(d.option, "resource:")
	switch {
	case d.option == "" || d.option == "cpus" && amount == 0 || isCounted && strings.ContainsFunc(name, needsQuoting):
		return ""
	case amount == 0:
		return "--unset " + d.option
	case isCounted:
		return fmt.Sprintf("--resource %s=%d", name, amount)
	case d.option == "mem" && amount >= 1<<20:
		return fmt.Sprintf("--mem %dM", amount>>20)
	}
	return fmt.Sprintf("--%s %d", d.option, amount)
}

func needsQuoting(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./", r)
}

func (d demand) most(offers []*WorkerOffer) (most int64) {
	for _, o := range offers {
		most = max(most, d.of(o))
	}
	return most
}

func (n *need) demands() []demand {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	demands := []demand{{plural(n.cpus, "cpu"), int64(n.cpus), func(o *WorkerOffer) int64 { return int64(o.Cores) }, number, "cpus"}}
	if n.memory > 0 {
		demands = append(demands, demand{bytesText(n.memory) + " of memory", n.memory, func(o *WorkerOffer) int64 { return o.Memory }, bytesText, "mem"})
	}
	for _, d := range n.devices {
		text := plural(d.count, d.kind)
		if d.share < wholeDevice {
			text = fmt.Sprintf("%.3g of a %s", float64(d.share)/float64(wholeDevice), d.kind)
		}
		one, option := deviceNeed{d.kind, 1, d.share}, ""
		if d.kind == "gpu" {
			option = "gpus"
		}
		demands = append(demands, demand{text, int64(d.count), func(o *WorkerOffer) int64 { return o.deviceSlots(one) }, number, option})
	}
	for _, c := range n.counted {
		of := func(o *WorkerOffer) int64 { return o.counted[c.name] }
		demands = append(demands, demand{number(c.amount) + " " + c.name, c.amount, of, number, "resource:" + c.name})
	}
	return demands
}

func (n *need) String() string {
	var parts []string
	for _, d := range n.demands() {
		parts = append(parts, d.text)
	}
	return listText(parts)
}

func tasksWant(tasks int) string {
	if tasks < 1 {
		return "each task wants"
	}
	return counted(tasks, "task wants", "tasks want")
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

func plural(n int, noun string) string { return counted(n, noun, noun+"s") }

// listText joins "a", "a and b" or "a, b and c", and cuts a long list short.
func listText(items []string) string {
	const most = 4
	if len(items) > most+1 {
		items = append(slices.Clone(items[:most]), fmt.Sprintf("%d more", len(items)-most))
	}
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}

func bytesText(n int64) string {
	size, unit := float64(n), "bytes"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	return strconv.FormatFloat(math.Round(size*100)/100, 'f', -1, 64) + " " + unit
}
