package scheduler

import (
	"fmt"
	"math"
	"slices"
)

// rivals returns the sets among which are all that are ready.
func (s *TaskScheduler) rivals() setList {
	if s.policy.rerank {
		return s.contenders.sets
	}
	return s.live
}

// competition says why slots that free will go to other sets first.
func (m *TaskSetManager) competition(tasks int) []Reason {
	s, p := m.s, m.pool
	var reasons []Reason
	if slices.ContainsFunc(s.rivals(), func(other *TaskSetManager) bool { return other.pool != p && other.ready() }) {
		if due := roundShare(s.poolShares()[p.pos]); float64(p.load) >= due {
			state := "is over its share"
			if float64(p.load) == due {
				state = "has its full share"
			}
			text := fmt.Sprintf("pool %s %s: it holds %s and is due %.4g; a higher weight would help", p.config.Name, state, plural(p.load, "core"), due)
			reasons = append(reasons, Reason{Rule: RuleShare, Tasks: tasks, Text: text})
		}
	}
	return append(reasons, m.rivalsInPool(tasks)...)
}

// rivalsInPool counts the sets that are ahead in the set's own pool.
func (m *TaskSetManager) rivalsInPool(tasks int) []Reason {
	p, own := m.pool, m.claim()
	var higher, ahead int
	users, groups := map[*user]bool{}, map[*group]bool{}
	for _, other := range m.s.rivals() {
		if other.sameJob(m) || other.pool != p || !other.ready() || groups[other.group] {
			continue
		}
		if other.group != nil {
			groups[other.group] = true
		}
		switch theirs := other.claim(); {
		case other.outranks(m):
			higher++
		case !theirs.before(&own):
		case other.user != m.user && p.config.Mode == FAIR:
			users[other.user] = true
		default:
			ahead++
		}
	}
	var reasons []Reason
	add := func(rule Rule, format string, args ...any) {
		reasons = append(reasons, Reason{Rule: rule, Tasks: tasks, Text: fmt.Sprintf(format, args...)})
	}
	if higher > 0 {
		add(RulePriority, "%s a higher priority in pool %s", counted(higher, "job has", "jobs have"), p.config.Name)
	}
	if len(users) > 0 {
		add(RuleShare, "%s ahead in pool %s, where this job's user holds %s",
			counted(len(users), "other user is", "other users are"), p.config.Name, plural(m.user.load, "core"))
	}
	if ahead > 0 {
		add(RuleShare, "%s ahead in %s pool %s", counted(ahead, "job is", "jobs are"), p.config.Mode, p.config.Name)
		if m.spec.Priority < math.MaxInt32 {
			reasons[len(reasons)-1].Text += fmt.Sprintf("; `muster update JOB --priority %d` goes first", m.spec.Priority+1)
		}
	}
	return reasons
}
