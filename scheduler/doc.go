// Package scheduler decides which task runs where. It is synchronous: it has
// no goroutine, lock, I/O or clock, and equal inputs give equal decisions.
//
// Every call takes now, a monotonic reading that never decreases, and appends
// what it decided to a [Decisions]. A driver reports events (executors that
// join or are lost, sets, attempts that end) and then runs
//
//	s.Tick(now, &out)
//	offers, all := s.MakeOffers(now)
//	s.ResourceOffers(now, offers, all, &out)
//
// after each burst of them, and again at the time that [TaskScheduler.NextWake]
// names. Reports about attempts, sets or executors that are gone are ignored.
package scheduler
