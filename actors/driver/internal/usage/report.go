package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// A Grouping says what the rows of a report stand for.
type Grouping string

// The groupings.
const (
	ByUser Grouping = "user"
	ByPool Grouping = "pool"
	ByJob  Grouping = "job"
)

// A Query asks for a report.
type Query struct {
	// Since may be zero.
	Since time.Time
	By    Grouping
}

// maxNamedFaults bounds the damaged jobs that a report names one by one.
const maxNamedFaults = 5

// Report adds up what was held from the query's start until now. It calls holders once, for the attempts that run.
func (l *Ledger) Report(ctx context.Context, query Query, holders func() ([]control.Holder, error)) (*messages.UsageReport, error) {
	select {
	case l.reporting <- struct{}{}:
		defer func() { <-l.reporting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// The running attempts are asked for first. One that ends meanwhile is then found in its log too, and not missed.
	holding, err := holders()
	if err != nil {
		return nil, err
	}
	running := map[uint64]live{}
	for _, h := range holding {
		job := uint64(h.Job)
		if running[job] == nil {
			running[job] = live{}
		}
		running[job][h.ID] = h
	}
	r := &report{by: query.By, window: span{nanoseconds(query.Since), l.now().UnixNano()}, rows: map[rowKey]store.Held{}, counted: map[jobKey]bool{}}
	// A job is archived before its log is deleted, so one that goes meanwhile is found in the second step.
	if err := l.addStored(ctx, r, running); err != nil {
		return nil, err
	}
	if err := l.addRemoved(r); err != nil {
		return nil, err
	}
	return &messages.UsageReport{Rows: r.sortedRows(), Warnings: r.warnings}, nil
}

// nanoseconds is UnixNano for a time of any year.
func nanoseconds(t time.Time) int64 { return max(0, int64(t.Sub(time.Unix(0, 0)))) }

// A report is a UsageReport in the making.
type report struct {
	by     Grouping
	window span
	// rows is in seconds.
	rows map[rowKey]store.Held
	// counted has the jobs that were read from their logs.
	counted  map[jobKey]bool
	warnings []string
}

type rowKey struct {
	job              jobKey
	name, user, pool string
}

func (r *report) add(job jobKey, name string, account store.Account, seconds store.Held) {
	if seconds.Cores <= 0 {
		return
	}
	var key rowKey
	switch r.by {
	case ByUser:
		key.user = account.User
	case ByPool:
		key.pool = account.Pool
	case ByJob:
		key = rowKey{job: job, name: name, user: account.User}
	}
	r.rows[key] = sum(r.rows[key], seconds)
}

func (l *Ledger) addStored(ctx context.Context, r *report, running map[uint64]live) error {
	logs := l.store.Logs()
	l.forgetRemoved(logs)
	faults := 0
	for _, log := range logs {
		if !log.Ended.IsZero() && log.Ended.UnixNano() <= r.window.from {
			continue
		}
		err := l.addJob(ctx, r, log, running[log.Job])
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil || errors.Is(err, store.ErrRemoved):
		case shortage.Is(err) || errors.Is(err, store.ErrClosed):
			return err
		default:
			if faults++; faults <= maxNamedFaults {
				r.warnings = append(r.warnings, fmt.Sprintf("job %d is counted only as far as its log can be read: %v", log.Job, err))
			}
		}
	}
	if faults > maxNamedFaults {
		r.warnings = append(r.warnings, fmt.Sprintf("%d jobs in all have logs that cannot be read", faults))
	}
	return nil
}

// forgetRemoved drops the tallies of all jobs but these.
func (l *Ledger) forgetRemoved(logs []store.Log) {
	kept := make(map[uint64]*tally, len(l.tallies))
	for _, log := range logs {
		if t := l.tallies[log.Job]; t != nil {
			kept[log.Job] = t
		}
	}
	l.tallies = kept
}

// addJob adds as much of a job as can be read, or nothing if it has just been removed.
func (l *Ledger) addJob(ctx context.Context, r *report, log store.Log, running live) error {
	t := l.tallies[log.Job]
	if t == nil {
		t = &tally{history: history{key: jobKey{id: log.Job}}}
		l.tallies[log.Job] = t
	}
	readErr := t.catchUp(l.store, log.Length, running)
	seconds, err := t.secondsByTerms(ctx, l.store, r.window, running)
	if errors.Is(readErr, store.ErrRemoved) || errors.Is(err, store.ErrRemoved) {
		return store.ErrRemoved
	}
	r.counted[t.key] = true
	for _, terms := range t.specs {
		r.add(t.key, t.name, terms.Account, seconds[terms])
	}
	return cmp.Or(readErr, err)
}

func (l *Ledger) addRemoved(r *report) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.load(); err != nil {
		return err
	}
	for i := range l.archive.records {
		record := &l.archive.records[i]
		if r.counted[keyOf(record)] {
			continue
		}
		for _, p := range record.Periods {
			whole := span{p.From, p.To}
			r.add(keyOf(record), record.Name, p.Account, scaled(p.Seconds, whole.secondsAfter(r.window.from)/whole.secondsAfter(0)))
		}
	}
	if err := l.file.Damage(); err != nil {
		r.warnings = append(r.warnings, err.Error())
	}
	l.save()
	if l.saveErr != nil {
		r.warnings = append(r.warnings, l.unsavedWarning())
	}
	return nil
}

func (r *report) sortedRows() []messages.UsageRow {
	const secondsPerHour = 3600
	rows := make([]messages.UsageRow, 0, len(r.rows))
	for key, seconds := range r.rows {
		rows = append(rows, messages.UsageRow{
			Job: key.job.id, Name: key.name, User: key.user, Pool: key.pool,
			CoreHours: seconds.Cores / secondsPerHour, GPUHours: seconds.GPUs / secondsPerHour, MemoryGiBHours: seconds.Memory / secondsPerHour,
		})
	}
	slices.SortFunc(rows, func(a, b messages.UsageRow) int {
		return cmp.Or(cmp.Compare(b.CoreHours, a.CoreHours), cmp.Compare(a.Job, b.Job), cmp.Compare(a.User, b.User), cmp.Compare(a.Pool, b.Pool))
	})
	return rows
}
