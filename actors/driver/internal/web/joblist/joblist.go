// Package joblist finds jobs by what their specs say. The store keeps the spec of an ended job on
// disk, so this package reads each once and remembers the little that a search needs.
package joblist

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

const (
	// searchedBytes is how much of a job's command is searched.
	searchedBytes = 256
	// maxChoices bounds the users and the pools that are offered.
	maxChoices = 200
	// readingTime is how long a call that can do without all jobs reads those that are not known yet.
	readingTime = 50 * time.Millisecond
)

// The states that a Filter has beside those of a job's status.
const (
	Paused     = "paused"
	Unfinished = "unfinished"
)

// States lists the values of Filter.State.
func States() []string {
	return []string{Unfinished, messages.StateWaiting, messages.StateRunning, Paused, messages.StateSucceeded, messages.StateFailed, messages.StateCancelled}
}

// Index knows the jobs of a store. It is safe for concurrent use.
type Index struct {
	Store *store.Store

	mu sync.Mutex
	// jobs is by id.
	jobs []entry
}

type entry struct {
	id uint64
	// length is that of the job's log when brief was made. brief is nil until then.
	length uint64
	brief  *brief
}

type brief struct {
	name, user, pool string
	// text is all that is searched, in lower case.
	text  string
	after []Link
	// ended is its final state, or empty.
	ended string
}

// update returns all jobs. Unless complete is set, it leaves those unread for which it has no time.
// The caller holds mu.
func (x *Index) update(complete bool) []entry {
	logs, known := x.Store.Logs(), x.jobs
	jobs := make([]entry, len(logs))
	deadline, inTime := time.Now().Add(readingTime), true
	for i, log := range slices.Backward(logs) {
		for len(known) > 0 && known[len(known)-1].id > log.Job {
			known = known[:len(known)-1]
		}
		if jobs[i].id = log.Job; len(known) > 0 && known[len(known)-1].id == log.Job {
			jobs[i] = known[len(known)-1]
		}
		if e := &jobs[i]; inTime && (e.brief == nil || e.length != log.Length) {
			e.length, e.brief = log.Length, briefOf(x.Store.Job(log.Job))
			inTime = complete || time.Now().Before(deadline)
		}
	}
	x.jobs = jobs
	return jobs
}

// briefOf is nil for a job that is gone, or cannot be read just now.
func briefOf(job *store.Job) *brief {
	if job == nil || store.Passing(job.Unreadable()) {
		return nil
	}
	spec, summary := job.Spec(), job.Summary()
	b := &brief{name: spec.Name, user: spec.User, pool: cmp.Or(spec.Scheduling.Pool, scheduler.DefaultPool), after: linksOf(job.ID(), spec)}
	var work string
	if c := spec.Work.Command; c != nil {
		work = strings.Join(c.Words, " ")
	} else if f := spec.Work.Function; f != nil {
		work = f.Name
	} else if python := spec.Work.Python; python != nil {
		work = service.FunctionsOf(python, summary.End)
	}
	b.text = strings.ToLower(strings.Join([]string{b.name, b.user, b.pool, work[:min(len(work), searchedBytes)]}, "\n"))
	if summary.End != nil {
		b.ended = service.StateOf(&summary, 0)
	}
	return b
}

// Filter selects jobs. An empty member lifts its condition.
type Filter struct {
	// Each word of Search must be a job's id, or part of its name, user, pool or command, in any letter case.
	Search                  string
	Name, User, Pool, State string
}

// Found is the answer to a search.
type Found struct {
	// IDs has the jobs that match, newest first.
	IDs []uint64
	// Users and Pools have those of all the jobs that have been read, in order.
	Users, Pools []string
}

// Find lists the jobs that match. running counts the attempts that a job has running.
func (x *Index) Find(f Filter, running func(job uint64) uint64) (found Found) {
	x.mu.Lock()
	defer x.mu.Unlock()
	everything, words := f == Filter{}, strings.Fields(strings.ToLower(f.Search))
	users, pools := map[string]bool{}, map[string]bool{}
	for _, e := range slices.Backward(x.update(!everything)) {
		b := e.brief
		if b != nil && len(users) < maxChoices && b.user != "" {
			users[b.user] = true
		}
		if b != nil && len(pools) < maxChoices {
			pools[b.pool] = true
		}
		if everything || b != nil && e.matches(&f, words) && x.inState(&e, f.State, running) {
			found.IDs = append(found.IDs, e.id)
		}
	}
	found.Users, found.Pools = slices.Sorted(maps.Keys(users)), slices.Sorted(maps.Keys(pools))
	return found
}

func (e *entry) matches(f *Filter, words []string) bool {
	b := e.brief
	if f.Name != "" && f.Name != b.name || f.User != "" && f.User != b.user || f.Pool != "" && f.Pool != b.pool {
		return false
	}
	return !slices.ContainsFunc(words, func(word string) bool {
		return !strings.Contains(b.text, word) && (word[0] > '9' || word != strconv.FormatUint(e.id, 10))
	})
}

func (x *Index) inState(e *entry, state string, running func(job uint64) uint64) bool {
	switch {
	case state == "":
		return true
	case e.brief.ended != "":
		return state == e.brief.ended
	case state == Unfinished:
		return true
	}
	job := x.Store.Job(e.id)
	if job == nil {
		return false
	}
	summary := job.Summary()
	return state == Paused && summary.Paused || state == service.StateOf(&summary, running(e.id))
}
