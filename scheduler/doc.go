// Package scheduler decides which task runs where. It is synchronous: it has
// no goroutine, lock, I/O or clock, and equal inputs give equal decisions.
//
// Calls take now, a monotonic reading that never decreases, and append what
// they decided to a [Decisions]. A driver reports events (executors that join
// or are lost, sets, attempts that end) and then runs
//
//	s.Tick(now, &out)
//	offers, all := s.MakeOffers(now)
//	s.ResourceOffers(now, offers, all, &out)
//
// after each burst of them, and again at the time that [TaskScheduler.NextWake]
// names. Reports about attempts, sets or executors that are gone are ignored.
//
// # Glossary
//
// Work:
//
//   - set: the tasks of one job or stage, which share a need and rules ([TaskSet]). It is
//     open while tasks may be added and sealed afterwards. It is live until it
//     completes or is aborted, and is removed once its last attempt has ended.
//   - group: the sets that are the stages of one job, each with a need of its own. They have
//     one rank, share, MaxRunning and LaunchGap. Package dag says when their tasks are ready.
//   - urgency: the number that orders the tasks of a group, highest first. Other sets
//     launch their tasks in order of index.
//   - task: one index in a set. It waits while it has no attempt and has not ended.
//   - attempt: one run of a task on an executor. A queued attempt waits on the
//     executor for a core. A vacated one has done its work and given back its room.
//   - need: the cores, memory, devices, counted resources and capability that one
//     task requires. A set is narrow if each task takes one core and no other
//     resource, and wide if it takes more or the set is a gang.
//   - gang: a set whose tasks, its members, launch all at once or not at all. Spark
//     calls it a barrier stage.
//   - horizon: the index from which a set's tasks are held back.
//   - straggler: an attempt that has run so long that its task may get a
//     speculative copy.
//   - victim: an attempt of a preemptible set, or all those of a gang, that may be
//     killed to make room for a claimant: a waiting set with a right to it.
//
// Room:
//
//   - offer: what an executor has free ([WorkerOffer]).
//   - slot: room for one task of a given need. (In the attempt table, a slot is
//     the position of an attempt's record.)
//   - place: an executor, host or rack that a task prefers. The locality level of
//     an attempt says how near to such a place it runs.
//   - reservation: room held on an executor for a set that has long been short of
//     its share, so that narrow tasks cannot take each core as it frees.
//   - promise: a reservation of the room that victims free, for the set that they
//     were killed for.
//   - concession: memory or devices that a set has given up for another's share, and
//     leaves to that set as they free, although it may rank higher by cores.
//   - headroom: a few cores that large jobs leave free while small ones keep arriving.
//   - exclusion: a ban on an executor or host on which tasks have failed.
//   - epoch: a counter that rises when the executors change, which dates what has
//     been computed from them.
//
// Order:
//
//   - load: the cores (under [PolicySpark], the attempts) that a set, group, user or pool holds.
//   - user: the sets that one user has in one pool.
//   - rank: the position of a pool among the pools, of a user within its pool, or of a
//     set among its user's. A set's claim is the three together. Priority, and the
//     order of a FIFO pool, count across users. The sets of a group have the group's
//     rank, and the one with the most urgent waiting task has the best claim.
//   - leader: the one set of a group that stands for it among its user's sets. A group
//     has none while its MaxRunning or LaunchGap holds it.
//   - share: the cores that a pool, user or set would hold in the long run. It is divided
//     among the contenders: the sets that have attempts, or are ready and not unfit.
//     A group gets the share of one set, and deals it out by urgency.
//   - ready: a set that has a task to launch, and no limit of its own in the way.
//   - ranking: the heaps of ready sets, with the best claim on top.
//   - unfit: a ready set that the executors could not run even if they were idle,
//     or that is wider than its pool's MaxShare.
//   - waitlist: ready sets that rounds have had no room for, kept by their
//     threshold, the least that a round must offer them.
//   - hold out: to pass over free room, for a preferred place or to shun an executor.
//     Such a set is on waitlists that cover only the executors that it would take.
//
// Time:
//
//   - round: one call of [TaskScheduler.ResourceOffers]. A full round has the offers
//     of all executors; others have only those of executors that gained room.
//   - turn: one set's way through the offers of a round.
//   - check: the periodic work of [TaskScheduler.Tick].
//   - review: the part of a check that computes shares and deals out reservations.
//   - pass: one run of preemption, in the Tick after a set gains work and after each check.
//
// # The offer loop
//
// [PolicySpark] follows Spark's resourceOffers. It sorts once, and each set takes
// all it can before the next has a turn (placeInTurns in offers.go):
//
//	shuffle the offers that have a free core
//	for each set, sorted by pool and then within its pool:
//	    if it is a gang and the offers have too few slots: continue
//	    for each of its locality levels, nearest first:
//	        repeat until a pass launches nothing:
//	            for each offer that has room and is not excluded:
//	                launch a task, or else a speculative copy, that is no farther
//	                away than the level and than the set's locality wait allows
//	    if it is a gang and a member found no slot: undo its launches
//	    if it launched nothing and a task is excluded everywhere: abort it, now or later
//
// [PolicyMuster], which drivers run, takes the same turn through levels and offers
// (placeOne in turn.go), but stops after one task and ranks again (placeByRank in
// offers.go, then queueShortTasks in pipeline.go):
//
//	shuffle the offers that have a free core
//	while a core is free and the round has budget left:
//	    set = the best claim in the ranking, or on a waitlist if its threshold is met
//	          (by pool, by user, by set or group, and within a group by urgency)
//	    go on with its turn, past offers that a rule in rules.go refuses it
//	    if that places a task, or a whole gang: launch, and rank the set again
//	    else if no offer, or its pool, has room for it: mark it unfit, or move it to a waitlist
//	    else if it holds out: move it to waitlists until its wait ends
//	    else: skip it for the rest of this loop
//	while an executor's queue is open and the round has budget left:
//	    set = the best claim, as above
//	    if its tasks are short and a queue has room: queue one, and rank the set again
//	    else: skip it, and close the queues of the executors that it could use
//
// # Preemption
//
// Under PolicyMuster, while some live set is preemptible (preempt.go):
//
//	copy the offers; count room that is being freed as free, and promised room as taken
//	for each claimant, best claim first, up to its share; and then once more, past it:
//	    for each of its tasks, or for its whole gang:
//	        book free room, or else that of the victims it may take (giveway.go) that lose least;
//	        shares are compared by what the task lacks there (dominant.go)
//	if short tasks are ending, and no claimant has waited a moment for them: stop
//	kill the victims, and promise each claimant the room that it booked
//
// # Invariants
//
//   - Each task gets at most one [TaskEnd]. Each set is reported once as completed
//     or aborted, and then once as removed.
//   - An offer is its executor's capacity less the needs that its attempts, other than
//     vacated ones, were launched with. An attempt that is being killed holds its room until its end is
//     reported. Only queueing and [TaskScheduler.Adopt] take an offer below zero.
//   - A launch gives a task a second attempt only as a speculative copy.
//   - A gang launches whole in one round, and again only once all its attempts have ended.
//   - No launch takes a pool past its MaxShare.
//   - A task is preempted at most maxPreemptions times, and never for a set of lower
//     priority in its pool. A gang is preempted whole. The sets of a group never preempt each other.
//   - The sets of a group are in one pool, and have one user and priority.
//   - Under PolicyMuster, a task of a group overtakes a more urgent one only on a slot
//     that the other does not fit, is refused by a rule or passes over, or that it prefers itself.
//   - Under PolicyMuster, between rounds, a ready set is in exactly one of the ranking,
//     the waitlists and the list of unfit sets, and any other set is in none. Every
//     change of a set ends in TaskSetManager.refresh, which keeps this true. Here a set
//     counts as ready although its group's limits hold it, and as ranked behind its leader.
//   - Under PolicyMuster, a task waits beside a slot that suits it only if a rule
//     refuses it the slot or a round is due. [TaskScheduler.Why] names the rule.
//   - Under PolicyMuster, rounds and checks do no work for a set that is not ready and
//     has no attempt, or is unfit. A round tests a waitlist as a whole, and checks
//     review a bounded number of contenders each, on average.
package scheduler
