// Package usage adds up what attempts have held of the cluster; see docs/usage.md.
//
// Nothing is counted as results arrive. A job that the store has is read from its log when somebody
// asks (tally.go). Just before a log is deleted, it is summed into the usage file (archive.go).
// A crash between those two steps leaves the job in both places, so a job's record in the file is
// ignored while the store has the job, and is replaced when the job is removed again.
package usage

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/shortage"
)

// compactionSlack is how much the file may grow, beyond doubling, before it is compacted.
const compactionSlack = 256 << 10

// Ledger is the usage of one store's jobs. It is safe for concurrent use.
type Ledger struct {
	store *store.Store
	log   zerolog.Logger
	now   func() time.Time

	// reporting is full while a report is made, and guards tallies. It is taken before mu, or without waiting.
	reporting chan struct{}
	tallies   map[uint64]*tally

	mu      sync.Mutex
	file    *store.UsageFile
	loaded  bool
	archive archive
	// unsaved has the records of archive that the file lacks, and saveErr says why.
	unsaved []store.UsageRecord
	saveErr error
	// compactAt is the size of the file from which it is worth compacting.
	compactAt uint64
}

// Open reads the usage file, and has the store report its removals. It returns nil for a Memory
// store. Trouble with the file is logged, and shows in reports.
func Open(s *store.Store, log zerolog.Logger) *Ledger {
	file := s.UsageFile()
	if file == nil {
		return nil
	}
	l := &Ledger{store: s, log: log, now: time.Now, reporting: make(chan struct{}, 1), file: file, compactAt: compactionSlack}
	s.SetAccountant(l)
	if err := errors.Join(l.load(), file.Damage()); err != nil {
		log.Warn().Msg(err.Error())
	}
	// A torn or damaged file is replaced now, as a removal may come when there is no room for that.
	if l.loaded && file.Size() == 0 && (len(l.archive.records) > 0 || file.Damage() != nil) {
		_ = file.Replace(l.archive.records) // the next removal tries again
	}
	return l
}

// load reads the file, unless that has been done. The caller holds mu.
func (l *Ledger) load() error {
	if l.loaded {
		return nil
	}
	records, err := l.file.Load()
	if store.Passing(err) {
		return fmt.Errorf("cannot read the usage of removed jobs: %w", err)
	} else if err != nil {
		l.log.Warn().Err(err).Msg("the usage file is damaged, and no copy of it could be kept")
	}
	for _, r := range records {
		l.archive.put(r)
	}
	l.loaded = true
	return nil
}

// Removing makes the usage of jobs durable before the store deletes their logs. Only trouble that
// will pass stops the removal, since removing jobs is how users get rid of damage and make room.
func (l *Ledger) Removing(logs []store.Log) error {
	var records []store.UsageRecord
	damaged := map[uint64]bool{}
	for _, log := range logs {
		record, err := summarize(l.store, log, l.now())
		if shortage.Is(err) || errors.Is(err, store.ErrClosed) {
			return err
		} else if err != nil && !errors.Is(err, store.ErrRemoved) {
			damaged[log.Job] = true
			l.log.Warn().Err(err).Uint64("job", log.Job).Msg("usage counts a removed job only as far as its log could be read")
		}
		if len(record.Periods) > 0 {
			records = append(records, record)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.load(); err != nil {
		return err
	}
	for _, r := range records {
		// A removal that was cut short may have read more of a job that is damaged by now.
		if !damaged[r.Job] || coreSeconds(&r) > l.archive.coreSecondsOf(&r) {
			l.archive.put(r)
			l.unsaved = append(l.unsaved, r)
		}
	}
	l.save()
	if store.Passing(l.saveErr) {
		return l.saveErr
	}
	return nil
}

// Removed saves what did not fit on a full disk before, and compacts the file if that is due.
func (l *Ledger) Removed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.save()
	if l.saveErr != nil {
		l.log.Warn().Msg(l.unsavedWarning())
	}
	if l.file.Size() < l.compactAt && len(l.unsaved) < recentJobs {
		return
	}
	// A report that has counted a job from its log must still be able to leave out that job's record.
	select {
	case l.reporting <- struct{}{}:
		defer func() { <-l.reporting }()
	default:
		return
	}
	l.archive.compact(l.now(), l.store.Has)
	if err := l.replace(); err != nil {
		l.log.Warn().Err(err).Msg("cannot compact the usage file")
	}
	l.compactAt = 2*l.file.Size() + compactionSlack
}

// save writes the unsaved records. The caller holds mu.
func (l *Ledger) save() {
	if len(l.unsaved) == 0 {
		return
	}
	if l.file.Size() > 0 {
		l.saveErr = l.file.Append(l.unsaved)
	}
	if l.file.Size() == 0 { // also if Append has just found the file missing
		l.saveErr = l.replace()
	}
	if l.saveErr == nil {
		l.unsaved = nil
	}
}

func (l *Ledger) replace() error {
	err := l.file.Replace(l.archive.records)
	if err == nil {
		l.unsaved, l.saveErr = nil, nil
	}
	return err
}

func (l *Ledger) unsavedWarning() string {
	return fmt.Sprintf("the usage of some removed jobs is not on disk, and is lost if the driver stops: %v", l.saveErr)
}

// Close makes a last try at what could not be saved. It must come before the store's Close.
func (l *Ledger) Close() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.save()
	if l.saveErr != nil {
		l.log.Warn().Err(l.saveErr).Msg("the usage of some removed jobs is lost")
	}
}
