package runner

import (
	"sync"
	"time"

	"github.com/muster/muster/actors/executor/internal/proctree"
)

var ownStart = sync.OnceValue(proctree.OwnStart)

// scanner shares scans of the machine's processes among all tasks. A task that ends by itself, with no limit
// on memory, needs none.
type scanner struct {
	mu           sync.Mutex
	table        *proctree.Table
	began, ended time.Time
}

// after returns a table that was read after since.
func (s *scanner) after(since time.Time) *proctree.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.began.After(since) {
		s.scan()
	}
	return s.table
}

// recent is like after, but also scans anew unless the last scan has only just ended. So stopping thousands of
// tasks one by one spends a fifth of its time on scans, instead of making one for each.
func (s *scanner) recent(since time.Time) *proctree.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.began.After(since) || s.hasRested(4) {
		s.scan()
	}
	return s.table
}

// sample returns a table that was read after since, or nil. It scans anew if the last scan is older than
// maxAge, but takes at most a tenth of a core.
func (s *scanner) sample(since time.Time, maxAge time.Duration) *proctree.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasRested(9) && time.Since(s.began) > maxAge {
		s.scan()
	}
	if !s.began.After(since) {
		return nil
	}
	return s.table
}

// hasRested reports whether the time since the last scan is so many times what that scan took.
func (s *scanner) hasRested(times int) bool {
	return time.Since(s.ended) > time.Duration(times)*s.ended.Sub(s.began)
}

func (s *scanner) scan() {
	s.began = time.Now()
	s.table = proctree.Scan(ownStart())
	s.ended = time.Now()
}
