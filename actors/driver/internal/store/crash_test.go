package store_test

import (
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
	"github.com/muster/muster/messages"
)

var seeds = flag.Uint64("seeds", 25, "how many histories the crash test tries")

func TestStoreMatchesModelThroughCrashesAndFullDisks(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{t: t, random: rand.New(rand.NewPCG(seed, 0)), dir: t.TempDir(), jobs: map[uint64]*modelJob{}}
			h.store, h.disk = openSimulated(t, h.dir)
			for range 120 {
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
	state, choice := stateOf(model.events), h.random.IntN(12)
	add := func(err error, e event) {
		if h.worked(err) {
			model.events = append(model.events, e)
		}
	}
	switch {
	case state.ended && choice < 4:
		check(h.t, h.store.Remove(job))
		delete(h.jobs, id)
	case state.ended:
		add(retryWith(job, messages.JobSpec{Scheduling: messages.Scheduling{Priority: state.runs + 1}}), event{reopen: true})
	case choice == 0:
		add(job.End(failedEnd), event{end: true})
	case choice == 1 && !state.sealed:
		add(job.Seal(""), event{seal: true})
	case choice < 5 && !state.sealed:
		h.appendTasks(job, model, len(state.inputs))
	case len(state.inputs) > 0:
		h.appendResults(job, model, state)
	}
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
	h.jobs[job.ID()], h.lastID = &modelJob{key: key, synced: -1, blobs: map[string]string{}}, job.ID()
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
	c := chunk(uint64(max(0, have-h.random.IntN(3))), uint64(have+h.size()))
	if h.worked(job.AppendTasks(h.t.Context(), c)) {
		for i := have - int(c.First); i < c.Len(); i++ {
			model.events = append(model.events, event{input: c.Input(i)})
		}
	}
}

func (h *history) appendResults(job *store.Job, model *modelJob, state modelState) {
	results := make([]messages.TaskResult, h.size())
	var events []event
	for i := range results {
		result := &results[i]
		if *result = success(h.random.Uint64N(uint64(len(state.inputs)))); h.random.IntN(3) == 0 {
			*result = failure(result.Index, h.random.Int32N(20))
			result.Superseded = h.random.IntN(2) == 0
		}
		h.serial++
		result.ID.Serial = h.serial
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
		if _, done := state.current[result.Index]; result.Superseded || !done {
			events = append(events, event{result: result})
		}
		if !result.Superseded {
			state.current[result.Index] = 0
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
			kept = eventsIn(h.t, job)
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
	}
}
