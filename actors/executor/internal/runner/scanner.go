package runner

import (
	"sync"
	"time"
)

// groupSample is what a scan of the machine's processes finds of one group.
type groupSample struct {
	resident uint64 // pages that members share are counted for each
	members  []int  // the living
	zombies  int
}

func (g groupSample) with(pid int, resident uint64, zombie bool) groupSample {
	if zombie {
		g.zombies++
	} else {
		g.resident, g.members = g.resident+resident, append(g.members, pid)
	}
	return g
}

// scanner shares one scan of the machine's processes among all tasks.
type scanner struct {
	mu       sync.Mutex
	groups   map[int]groupSample
	scanned  time.Time
	nextScan time.Time // no scan before this, so that scans take at most a tenth of a core
}

// group returns a sample taken after since, or nothing. It scans anew if the last scan is older than maxAge.
func (s *scanner) group(id int, since time.Time, maxAge time.Duration) groupSample {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); now.After(s.nextScan) && now.Sub(s.scanned) > maxAge {
		s.groups, s.scanned = scanGroups(), now
		s.nextScan = now.Add(10 * time.Since(now))
	}
	if s.scanned.Before(since) {
		return groupSample{}
	}
	return s.groups[id]
}
