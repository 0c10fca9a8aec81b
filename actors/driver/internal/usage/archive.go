package usage

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
)

// The removed jobs that keep a record of their own: the latest to be removed, and the largest of the others.
const (
	recentJobs  = 2000
	largestJobs = 2000
	// largestKept is how long after its last attempt a job is kept for its size.
	largestKept = 366 * day
)

// An archive is the usage of removed jobs: the content of the usage file.
type archive struct {
	// records is in the order of removal.
	records []store.UsageRecord
	// places finds a job in records.
	places map[jobKey]int
}

func keyOf(r *store.UsageRecord) jobKey { return jobKey{r.Job, r.Submitted} }

// put adds a record, in place of any earlier one for the same job.
func (a *archive) put(r store.UsageRecord) {
	if at, known := a.places[keyOf(&r)]; known {
		a.records[at] = r
		return
	}
	if a.places == nil {
		a.places = map[jobKey]int{}
	}
	if r.Job != 0 {
		a.places[keyOf(&r)] = len(a.records)
	}
	a.records = append(a.records, r)
}

func coreSeconds(r *store.UsageRecord) (total float64) {
	for i := range r.Periods {
		total += r.Periods[i].Seconds.Cores
	}
	return total
}

// coreSecondsOf is what the archive has for the job of a record.
func (a *archive) coreSecondsOf(r *store.UsageRecord) float64 {
	if at, known := a.places[keyOf(r)]; known {
		return coreSeconds(&a.records[at])
	}
	return 0
}

// compact merges old periods into longer ones, and the records of most jobs into one for each
// account. No total changes. A job that is still in the store is never merged, as it will be summed up again.
func (a *archive) compact(now time.Time, inStore func(job uint64) bool) {
	own := a.worthKeeping(now)
	sums := map[store.Account]*periods{}
	var jobs []store.UsageRecord
	for at, r := range a.records {
		if r.Job != 0 && (own[at] || inStore(r.Job)) {
			cells := newPeriods(now)
			for _, p := range r.Periods {
				cells.add(p)
			}
			r.Periods = cells.list()
			jobs = append(jobs, r)
			continue
		}
		for _, p := range r.Periods {
			if sums[p.Account] == nil {
				sums[p.Account] = newPeriods(now)
			}
			sums[p.Account].add(p)
		}
	}
	*a = archive{}
	for _, cells := range sums {
		a.put(store.UsageRecord{Periods: cells.list()})
	}
	for _, r := range jobs {
		a.put(r)
	}
}

// worthKeeping marks the places of the recent and the largest jobs.
func (a *archive) worthKeeping(now time.Time) []bool {
	keep, sizes := make([]bool, len(a.records)), make([]float64, len(a.records))
	oldest := now.Add(-largestKept).UnixNano()
	var others []int
	for at := range a.records {
		switch r := &a.records[at]; {
		case r.Job == 0:
		case at >= len(a.records)-recentJobs:
			keep[at] = true
		case slices.ContainsFunc(r.Periods, func(p store.UsagePeriod) bool { return p.To > oldest }):
			others, sizes[at] = append(others, at), coreSeconds(r)
		}
	}
	slices.SortStableFunc(others, func(x, y int) int { return cmp.Compare(sizes[y], sizes[x]) })
	for _, at := range others[:min(len(others), largestJobs)] {
		keep[at] = true
	}
	return keep
}
