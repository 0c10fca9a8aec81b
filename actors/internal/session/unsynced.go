package session

import (
	"maps"
	"slices"

	"github.com/muster/muster/messages"
)

// unsyncedResults holds the results that an executor has sent and the driver does not have on disk yet.
// It never changes an update, since in a local run the driver reads the same memory.
type unsyncedResults struct {
	// updates are the status updates that have results, in the order in which they were sent.
	updates []*messages.StatusUpdate
	// unwritten holds, by run, copies of the results that a partial acknowledgement has left out. They are
	// older than those in updates. Each is copied once, so later acknowledgements do not look at it again.
	unwritten map[uint64][]sentResult
}

// sentResult is a result with the number of the update that carried it.
type sentResult struct {
	seq    uint64
	status messages.TaskStatus
}

func (u *unsyncedResults) add(update *messages.StatusUpdate) { u.updates = append(u.updates, update) }

func (u *unsyncedResults) empty() bool { return len(u.updates)+len(u.unwritten) == 0 }

// acknowledge forgets the results that the driver says it has on disk.
func (u *unsyncedResults) acknowledge(ack *messages.HeartbeatAck) {
	u.forget(ack.Synced, nil)
	if ack.Partial != nil {
		except := make(map[uint64]bool, len(ack.Partial.UnwrittenRuns))
		for _, run := range ack.Partial.UnwrittenRuns {
			except[run] = true
		}
		u.forget(ack.Partial.Synced, except)
	}
}

// forget drops the results in the updates up to the number synced, except those of some runs.
func (u *unsyncedResults) forget(synced uint64, except map[uint64]bool) {
	for run, results := range u.unwritten {
		for !except[run] && len(results) > 0 && results[0].seq <= synced {
			results[0], results = sentResult{}, results[1:]
		}
		if u.unwritten[run] = results; len(results) == 0 {
			delete(u.unwritten, run)
		}
	}
	for len(u.updates) > 0 && u.updates[0].Link.Seq <= synced {
		if len(except) > 0 {
			u.copyUnwritten(u.updates[0], except)
		}
		u.updates[0], u.updates = nil, u.updates[1:]
	}
}

func (u *unsyncedResults) copyUnwritten(update *messages.StatusUpdate, runs map[uint64]bool) {
	if u.unwritten == nil {
		u.unwritten = map[uint64][]sentResult{}
	}
	for i := range update.Tasks {
		if task := &update.Tasks[i]; task.State == messages.TaskEnded && runs[task.Ref.Run] {
			u.unwritten[task.Ref.Run] = append(u.unwritten[task.Ref.Run], sentResult{update.Link.Seq, *task})
		}
	}
}

// takeAll removes and returns all results. Those of one run are in the order in which they were sent.
func (u *unsyncedResults) takeAll() (all []messages.TaskStatus) {
	for _, run := range slices.Sorted(maps.Keys(u.unwritten)) { // a seeded simulation must not depend on map order
		for i := range u.unwritten[run] {
			all = append(all, u.unwritten[run][i].status)
		}
	}
	for _, update := range u.updates {
		for i := range update.Tasks {
			if update.Tasks[i].State == messages.TaskEnded {
				all = append(all, update.Tasks[i])
			}
		}
	}
	*u = unsyncedResults{}
	return all
}
