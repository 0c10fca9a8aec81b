package digest

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/messages"
)

const (
	maxCauses   = 64
	otherCauses = "other causes"
	// listed bounds each list of hosts or tasks.
	listed    = 6
	lineBytes = 300
)

// Cause counts the attempts that failed in the same way, whether or not their tasks ran again.
type Cause struct {
	Cause    string `json:"cause"`
	Attempts uint64 `json:"attempts"`
	// Final counts those that were their task's result.
	Final   uint64   `json:"final"`
	Tasks   []uint64 `json:"tasks"`
	Example string   `json:"example"`
	// Host is where they all ran, if that is one place.
	Host string `json:"host"`
	// Limit is the option whose limit they ran into, if any, and Peak the most bytes or seconds that one of them took.
	Limit string  `json:"limit,omitempty"`
	Peak  float64 `json:"peak,omitempty"`
}

// Host counts the attempts that ended on a host, and those of them that failed or were lost.
type Host struct {
	Host     string `json:"host"`
	Attempts uint64 `json:"attempts"`
	Failed   uint64 `json:"failed"`
}

type failures map[string]*Cause

func (f failures) add(r *messages.TaskResult, host string) {
	name := Clip(r.Outcome.Describe())
	if f[name] == nil && len(f) >= maxCauses {
		name = otherCauses
	}
	cause := f[name]
	if cause == nil {
		cause = &Cause{Cause: name, Host: host}
		f[name] = cause
	}
	if cause.Attempts++; !r.Superseded {
		cause.Final++
	}
	switch o := &r.Outcome; {
	case name == otherCauses:
	case o.Cause == messages.OutOfMemory:
		cause.Limit, cause.Peak = "mem", max(cause.Peak, float64(o.PeakMemory), float64(o.MemoryLimit))
	case o.Cause == messages.TimedOut:
		cause.Limit, cause.Peak = "timeout", max(cause.Peak, o.Duration.Seconds())
	}
	if cause.Host != host {
		cause.Host = ""
	}
	if len(cause.Tasks) < listed && !slices.Contains(cause.Tasks, r.Index+1) {
		cause.Tasks = append(cause.Tasks, r.Index+1)
	}
	if cause.Example == "" {
		text := bytes.TrimSpace(r.Outcome.EndOfStderr())
		cause.Example = Clip(string(text[bytes.LastIndexAny(text, "\r\n")+1:]))
	}
}

// largest lists the causes, the most frequent first.
func (f failures) largest() []Cause {
	causes := []Cause{}
	for _, cause := range f {
		causes = append(causes, *cause)
	}
	slices.SortFunc(causes, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(b.Attempts, a.Attempts), cmp.Compare(a.Cause, b.Cause))
	})
	return causes
}

// failingHosts lists the hosts with the most failures.
func (d *Digest) failingHosts() []Host {
	byName := map[string]Host{}
	for _, l := range d.lanes {
		h := byName[l.host]
		byName[l.host] = Host{l.host, h.Attempts + l.counts[Succeeded] + l.counts[Stopped] + l.counts[Preempted] + l.failures(), h.Failed + l.failures()}
	}
	maps.DeleteFunc(byName, func(_ string, h Host) bool { return h.Failed == 0 })
	hosts := slices.AppendSeq([]Host{}, maps.Values(byName))
	slices.SortFunc(hosts, func(a, b Host) int { return cmp.Or(cmp.Compare(b.Failed, a.Failed), cmp.Compare(a.Host, b.Host)) })
	return hosts[:min(len(hosts), listed)]
}

// Clip cuts a text to what fits a line. The result shares no memory with it.
func Clip(text string) string {
	if len(text) <= lineBytes {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:lineBytes], "") + "…"
}
