package driver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// tasksLoaded hands the next of a job's tasks to the scheduler.
func (d *DriverActor) tasksLoaded(m *jobs.Loaded) {
	job := d.byRun[m.Run]
	if job == nil || job.End != nil {
		return
	}
	job.Loading, job.Complete, job.Total, job.Placed = m.More, m.Last, m.Total, job.Placed || m.Placed
	if err := d.addTasks(job, m); err != nil {
		d.endJob(job, brokenBy(err.Error()))
	}
	if job.Spec.Scheduling.Gang {
		d.endIfHopeless(job)
	}
	if m.Last {
		d.scheduler.Seal(d.now, job.Set, &d.decisions)
	}
	d.haltIfDue(job, 1)
	d.applyDecisions()
	if job.Wanted > 0 {
		d.resumeDeferred()
	}
	d.feed(job)
	d.reviveOffers()
}

func (d *DriverActor) addTasks(job *jobs.Job, m *jobs.Loaded) error {
	if m.Failure != "" {
		return errors.New(m.Failure)
	}
	if len(m.Indexes) == 0 {
		return nil
	}
	var prefer [][]scheduler.Location
	if m.Placed {
		prefer = make([][]scheduler.Location, len(m.Inputs))
		for i, encoded := range m.Inputs {
			var input messages.TaskInput
			_ = input.Unmarshal(encoded) // the executor fails a garbled task
			prefer[i] = d.preferences(&input, job.Spec.Scheduling.RequireHosts)
		}
	}
	if err := d.scheduler.AddTasks(d.now, job.Set, len(m.Indexes), prefer); err != nil {
		return err
	}
	first := job.Add(m.Indexes, m.Inputs)
	for i := 0; i < len(m.Indexes) && job.End == nil; i++ {
		if earlier := m.Earlier[m.Indexes[i]]; earlier != nil {
			d.restoreAttempts(job, first+i, earlier)
		}
		if m.Succeeded[m.Indexes[i]] {
			d.scheduler.RestoreEnded(d.now, job.Set, first+i, true, &d.decisions)
		} else if len(m.Inputs[i]) > d.maxTaskBytes {
			d.reject(job, first+i, messages.TooLarge, d.tooLarge(m.Indexes[i], m.Inputs[i]))
		} else if d.local && m.Placed && job.Spec.Scheduling.RequireHosts {
			d.requireThisHost(job, first+i, prefer[i])
		}
	}
	return nil
}

// preferences are the hosts that a task names or, failing that, the executors that hold its largest file.
func (d *DriverActor) preferences(input *messages.TaskInput, required bool) (places []scheduler.Location) {
	for _, host := range input.Prefer {
		places = append(places, scheduler.Location{Host: host})
	}
	if len(places) > 0 || len(input.Files) == 0 || required {
		return places
	}
	largest := slices.MaxFunc(input.Files, func(a, b messages.File) int { return cmp.Compare(a.Data.Len(), b.Data.Len()) })
	for _, e := range d.fleet.Holders(largest.Data.Blob) {
		places = append(places, scheduler.Location{Host: e.Spec.Host, Executor: e.Spec.ID})
	}
	return places
}

func (d *DriverActor) restoreAttempts(job *jobs.Job, position int, earlier []messages.TaskResult) {
	failures := 0
	for i := range earlier {
		job.NoteAttempt(position, earlier[i].ID)
		if earlier[i].Outcome.Cause.Counts() {
			failures++
		}
	}
	d.scheduler.RestoreFailures(job.Set, position, failures)
}

// reject fails a task that can never be launched.
func (d *DriverActor) reject(job *jobs.Job, position int, cause messages.Cause, text string) {
	d.scheduler.FailTask(d.now, job.Set, position, &d.decisions)
	own := slices.IndexFunc(d.decisions.Ended, func(end scheduler.TaskEnd) bool { return end.Set == job.Set && end.Index == position })
	if own >= 0 {
		d.decisions.Ended = slices.Delete(d.decisions.Ended, own, own+1)
		d.taskEndedUnrun(job, position, messages.Outcome{Cause: cause, ExitCode: messages.NoExitCode, Error: text})
	}
}

func (d *DriverActor) tooLarge(index uint64, encoded []byte) string {
	var input messages.TaskInput
	_ = input.Unmarshal(encoded) // read only for its number
	return fmt.Sprintf("task %d is %d bytes when serialized, over the limit of %d; pass long values in a file",
		api.TaskNumber(index, &input), len(encoded), d.maxTaskBytes)
}

func (d *DriverActor) requireThisHost(job *jobs.Job, position int, required []scheduler.Location) {
	for e := range d.fleet.All() {
		if len(required) > 0 && !slices.Contains(required, scheduler.Location{Host: e.Spec.Host}) {
			var hosts []string
			for _, place := range required {
				hosts = append(hosts, place.Host)
			}
			text := fmt.Sprintf("requires host %s, but a local run has only %s; name a driver with --driver", strings.Join(hosts, " or "), e.Spec.Host)
			d.reject(job, position, messages.Unschedulable, text)
		}
	}
}

// abridge shortens an oversized input to what identifies its task in a listing.
func abridge(encoded []byte) []byte {
	const keptArgs, keptBytes = 8, 64
	var input messages.TaskInput
	_ = input.Unmarshal(encoded) // a garbled input is shown as empty
	short := messages.TaskInput{Number: input.Number}
	for _, arg := range input.Args[:min(len(input.Args), keptArgs)] {
		if len(arg) > keptBytes {
			arg = arg[:keptBytes] + "..."
		}
		short.Args = append(short.Args, arg)
	}
	abridged, _ := short.Marshal() // a TaskInput has no member that can fail
	return abridged
}
