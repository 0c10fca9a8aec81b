package store_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

var seeds = flag.Uint64("seeds", 25, "how many histories the crash test tries")

func TestStoreMatchesModelThroughCrashesAndFullDisks(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{t: t, random: rand.New(rand.NewPCG(seed, 0)), dir: t.TempDir(), jobs: map[uint64]*modelJob{}}
			h.store, h.disk = openSimulated(t, h.dir)
			for range 160 {
				switch h.random.IntN(30) {
				case 0:
					h.losePowerDuringStep()
				case 1:
					h.kill()
				case 2, 3:
					h.disk.Fill(h.random.Int64N(300))
					h.step()
					h.step()
					h.disk.Enlarge()
				case 4:
					h.failOneSync()
				case 5:
					h.sync()
					h.store.Evict()
					h.compare()
				default:
					h.step()
				}
			}
			h.sync()
			h.losePowerDuringStep()
		})
	}
}

// A history does the same random things to a store and to its model.
type history struct {
	t      *testing.T
	random *rand.Rand
	dir    string
	disk   *storetest.Disk
	store  *store.Store
	jobs   map[uint64]*modelJob
	// No id up to syncedID may be given out again.
	lastID, syncedID uint64
	serial           uint64
	// mayBeRaised says that some change has asked for format 2.
	mayBeRaised bool
}

// worked lets a call fail only for lack of room.
func (h *history) worked(err error) bool {
	h.t.Helper()
	if !errors.Is(err, store.ErrFull) {
		check(h.t, err)
	}
	return err == nil
}

func (h *history) step() {
	ids := slices.Sorted(maps.Keys(h.jobs))
	if len(ids) == 0 || len(ids) < 4 && h.random.IntN(8) == 0 {
		h.create()
		return
	}
	if h.random.IntN(5) == 0 {
		h.sync()
		return
	}
	id := ids[h.random.IntN(len(ids))]
	job, model := h.store.Job(id), h.jobs[id]
	state, choice := stateOf(model.events), h.random.IntN(16)
	add := func(err error, e event) {
		if h.worked(err) {
			model.events = append(model.events, e)
		}
	}
	switch {
	case state.ended && choice < 2:
		check(h.t, h.store.Remove(job))
		delete(h.jobs, id)
	case state.ended || choice >= 12:
		h.change(job, model, state)
	case choice == 0:
		add(job.End(failedEnd), event{end: true})
	case choice < 3 && !state.sealed:
		broken := []string{"", "", "it broke off"}[h.random.IntN(3)]
		check(h.t, job.SealAfter(state.appends-1, "an earlier input broke off"))
		add(job.SealAfter(state.appends, broken), event{seal: true, broken: broken})
	case choice < 6 && !state.sealed:
		h.appendTasks(job, model, len(state.tasks))
	case len(state.tasks) > 0:
		h.appendResults(job, model, state)
	}
	if h.random.IntN(8) == 0 && h.jobs[id] != nil {
		model.follow(h.t, job)
	}
}

// change asks for a change, which need not suit the job.
func (h *history) change(job *store.Job, model *modelJob, state *modelState) {
	h.serial++
	c := store.Change{JobChange: messages.JobChange{Kind: messages.ChangeRetry, Request: api.FirstRequest + h.serial}}
	c.Spec.Scheduling.Priority = int32(len(state.changes) + 1)
	// A plain job has only what format 1 can record, so it keeps the index at its end.
	if plain := model.plain && h.random.IntN(12) > 0; plain && !state.ended {
		return
	} else if !plain {
		c.Kind = []messages.ChangeKind{
			messages.ChangeRetry, messages.ChangeRetry, messages.ChangeRetry, messages.ChangeAppend, messages.ChangeAppend,
			messages.ChangeCancelTasks, messages.ChangeRequeue, messages.ChangeUpdate, messages.ChangePause, messages.ChangeResume,
		}[h.random.IntN(10)]
		c.NewRun, c.NoRedo = h.random.IntN(3) == 0, c.Kind == messages.ChangeRetry && h.random.IntN(10) == 0
		if c.Kind == messages.ChangeCancelTasks || c.Kind == messages.ChangeRequeue || c.Kind == messages.ChangeRetry && h.random.IntN(4) > 0 {
			c.Tasks = h.ranges(len(state.tasks))
		}
	}
	outcome, err := job.Change(c)
	if refusal := state.refusal(&c); refusal != nil {
		refused(h.t, err, refusal)
		return
	}
	h.mayBeRaised = h.mayBeRaised || !state.fitsFormat1(&c)
	if h.worked(err) {
		e := event{change: &c, run: job.Run()}
		equal(h.t, "a new run", e.run != cmp.Or(state.run, model.firstRun), state.ended)
		model.events = append(model.events, e)
		state.apply(e)
		equal(h.t, "outcome", outcome, state.outcomes[c.Request])
	}
}

// ranges picks some tasks, and now and then one that the job lacks.
func (h *history) ranges(tasks int) (ranges []messages.TaskRange) {
	for range 1 + h.random.IntN(3) {
		first := h.index(max(tasks, 1)) + 1
		last := min(first+uint64(h.size()-1), uint64(tasks+h.random.IntN(30)/29))
		ranges = append(ranges, messages.TaskRange{First: first, Last: max(first, last)})
	}
	ranges, err := task.Normalize(ranges)
	check(h.t, err)
	return ranges
}

// index favours the borders of pages and words, so that the same tasks are hit again and again.
func (h *history) index(tasks int) uint64 {
	if h.random.IntN(2) == 0 {
		return uint64(min(tasks-1, []int{0, 62, 1022, 2046}[h.random.IntN(4)]+h.random.IntN(4)))
	}
	return uint64(h.random.IntN(tasks))
}

func (h *history) create() {
	h.serial++
	key := fmt.Sprint("key ", h.serial)
	job, _, err := h.store.Create(messages.JobSpec{Key: key})
	if !h.worked(err) {
		return
	}
	if job.ID() <= h.syncedID || h.jobs[job.ID()] != nil {
		h.t.Fatalf("id %d was given out again", job.ID())
	}
	h.jobs[job.ID()], h.lastID = &modelJob{key: key, synced: -1, blobs: map[string]string{}, firstRun: job.Run(), plain: h.random.IntN(3) == 0, followed: map[uint64]bool{}}, job.ID()
}

func (h *history) sync() {
	if h.worked(h.store.Sync()) {
		h.syncedID = max(h.syncedID, h.lastID)
		for _, model := range h.jobs {
			model.synced = len(model.events)
		}
		h.store.Prepare()
	}
}

func (h *history) size() int {
	return 1 + h.random.IntN([]int{3, 3, 30, 30, 30, 900}[h.random.IntN(6)])
}

func (h *history) appendTasks(job *store.Job, model *modelJob, have int) {
	size := h.size()
	if have < 2048 && h.random.IntN(4) == 0 {
		size = max(1, 1023-have%1024+h.random.IntN(3))
	}
	c := chunk(uint64(max(0, have-h.random.IntN(3))), uint64(have+size))
	if h.worked(job.AppendTasks(h.t.Context(), c)) {
		for i := have - int(c.First); i < c.Len(); i++ {
			model.events = append(model.events, event{input: c.Input(i)})
		}
	}
}

func (h *history) appendResults(job *store.Job, model *modelJob, state *modelState) {
	results := make([]messages.TaskResult, h.size())
	var events []event
	for i := range results {
		result := &results[i]
		if *result = success(h.index(len(state.tasks))); h.random.IntN(3) == 0 {
			*result = failure(result.Index, h.random.Int32N(20))
			result.Superseded = h.random.IntN(2) == 0
		}
		h.serial++
		result.ID.Serial, result.Attempt, result.Executor = h.serial, int32(h.serial), []string{"", "e", "e"}[h.random.IntN(3)]
		if name := fmt.Sprint("out-", h.serial); i == 0 && h.random.IntN(3) == 0 {
			model.blobs[name] = strings.Repeat(name, h.random.IntN(300))
			if !h.worked(job.PutBlob(name, strings.NewReader(model.blobs[name]))) {
				return
			}
			model.synced = max(model.synced, 0)
			result.Outcome.Stdout = &messages.Data{Blob: name}
		} else if h.random.IntN(50) == 0 {
			result.Outcome.Stdout = &messages.Data{Inline: make([]byte, 3000)}
		}
		if result.Superseded || state.tasks[result.Index].state == store.NoResult {
			events = append(events, event{result: result})
			state.apply(event{result: result})
		}
	}
	if h.worked(job.AppendResults(results)) {
		model.events = append(model.events, events...)
	}
}

func (h *history) failOneSync() {
	var calls atomic.Int64
	failing := 1 + h.random.Int64N(3)
	h.disk.Intercept(func(call storetest.Call, _ string) error {
		if call == storetest.Sync && calls.Add(1) == failing {
			return syscall.ENOSPC
		}
		return nil
	})
	h.sync()
	h.disk.Intercept(nil)
}

// kill stops the store as kill -9 does: nothing is lost, and nothing is synced either.
func (h *history) kill() {
	h.disk.Intercept(func(storetest.Call, string) error { return syscall.EIO })
	_ = h.store.Close()
	h.disk.Intercept(nil)
	h.store = openWith(h.t, h.dir, store.Options{Disk: h.disk})
	h.compare()
}

// losePowerDuringStep cuts the power at one of a step's calls to the disk, or after the last.
func (h *history) losePowerDuringStep() {
	var mu sync.Mutex
	var image string
	calls, random := h.random.IntN(5), rand.New(rand.NewPCG(h.random.Uint64(), 0))
	h.disk.Intercept(func(storetest.Call, string) error {
		mu.Lock()
		defer mu.Unlock()
		if calls--; calls == -1 {
			image = h.disk.PowerLoss(random)
		}
		return nil
	})
	before, syncedBefore, syncedID := maps.Clone(h.jobs), map[uint64]int{}, h.syncedID
	for id, model := range before {
		syncedBefore[id] = model.synced
	}
	h.step()
	h.disk.Intercept(nil)
	if image == "" {
		image = h.disk.PowerLoss(random)
	} else {
		// The step never returned, so it promised nothing.
		h.syncedID = syncedID
		for id, model := range before {
			if model.synced = syncedBefore[id]; h.jobs[id] == nil {
				h.jobs[id], model.synced = model, -1
			}
		}
	}
	check(h.t, h.store.Close())
	h.dir, h.lastID = image, 0
	h.store, h.disk = openSimulated(h.t, image)
	for id, model := range h.jobs {
		kept := -1
		if job := h.store.Job(id); job != nil {
			kept = model.eventsIn(h.t, job)
		}
		if kept < model.synced || kept > len(model.events) {
			h.t.Fatalf("job %d kept %d events of %d, of which %d were synced", id, kept, len(model.events), model.synced)
		}
		if model.events = model.events[:max(0, kept)]; kept < 0 {
			delete(h.jobs, id)
		}
	}
	h.compare()
}

func (h *history) compare() {
	equal(h.t, "number of jobs", len(h.store.Jobs(0, 0)), len(h.jobs))
	for id, model := range h.jobs {
		job := h.store.JobByKey(model.key)
		if job == nil || job.ID() != id {
			h.t.Fatalf("job %d is not found by its key", id)
		}
		model.compare(h.t, job)
		if stateOf(model.events).format2 {
			equal(h.t, "the format of a folder with a change", formatOf(h.t, h.dir), 2)
		}
	}
	if !h.mayBeRaised {
		equal(h.t, "the format of a folder without a change", formatOf(h.t, h.dir), 1)
	}
}
