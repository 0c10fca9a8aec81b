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

// census shares one scan of the machine's processes among all tasks.
type census struct {
	mu      sync.Mutex
	groups  map[int]groupSample
	scanned time.Time
	rested  time.Time // no scan before this, so that scans take at most a tenth of a core
}

// group returns a sample taken after since, or nothing. It scans anew if the last scan is older than maxAge.
func (c *census) group(id int, since time.Time, maxAge time.Duration) groupSample {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); now.After(c.rested) && now.Sub(c.scanned) > maxAge {
		c.groups, c.scanned = scanGroups(), now
		c.rested = now.Add(10 * time.Since(now))
	}
	if c.scanned.Before(since) {
		return groupSample{}
	}
	return c.groups[id]
}
