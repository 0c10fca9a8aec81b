package export

import (
	"bufio"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// tasksAtOnce bounds the tasks, with their inline output, that are held in memory.
const tasksAtOnce = 1024

type clusterLine struct {
	Hosts []hostLine `json:"hosts"`
}

type hostLine struct {
	Name  string `json:"name"`
	Rack  string `json:"rack,omitempty"`
	CPUs  int    `json:"cpus"`
	Speed int    `json:"speed"`
}

// jobLine lacks the tasks, which are streamed into it.
type jobLine struct {
	At        int    `json:"at"`
	Name      string `json:"name"`
	CPUs      int    `json:"cpus"`
	Attempts  int32  `json:"attempts"`
	Gang      bool   `json:"gang,omitempty"`
	Speculate bool   `json:"speculate,omitempty"`
}

type taskLine struct {
	Millis float64  `json:"ms"`
	Prefer []string `json:"prefer,omitempty"`
}

// writeWorkload gives each task the length that it had, and so each host a speed of 1.
func writeWorkload(ctx context.Context, w *bufio.Writer, job *store.Job, executors []messages.ExecutorStatus) error {
	s := job.Spec().Scheduling
	line := jobLine{Name: jobName(job), CPUs: int(max(s.CPUs, 1)), Attempts: max(s.MaxAttempts, 1), Gang: s.Gang, Speculate: s.Speculate}
	hosts, err := hostsOf(ctx, job, line.CPUs, executors)
	if err != nil {
		return err
	}
	head, err := json.Marshal(line)
	if err != nil {
		return err
	}
	_ = writeJSON(w, clusterLine{hosts})
	_, _ = w.WriteString("\n" + string(head[:len(head)-1]) + `,"tasks":[`)
	separator := ""
	for from := task.Index(0); ctx.Err() == nil; {
		tasks, err := job.Tasks(store.Succeeded|store.Failed, from, tasksAtOnce)
		if err != nil {
			return err
		}
		if len(tasks) == 0 {
			_, err = w.WriteString("]}\n")
			return err
		}
		for _, stored := range tasks {
			if from = stored.Index + 1; stored.Result.Executor == "" {
				continue
			}
			_, _ = w.WriteString(separator)
			separator = ","
			length := max(stored.Result.Outcome.Duration, time.Microsecond)
			if err := writeJSON(w, taskLine{float64(length.Microseconds()) / 1e3, decode(stored.Input).Prefer}); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

// hostsOf lists the hosts that ran the job. One that has left has the cores that the job used there.
func hostsOf(ctx context.Context, job *store.Job, taskCPUs int, executors []messages.ExecutorStatus) ([]hostLine, error) {
	used, finished := map[string]int{}, false
	err := eachAttempt(ctx, job, func(a *attempt) error {
		if a.Executor != "" {
			used[a.Host], finished = max(used[a.Host], (a.track+1)*taskCPUs), finished || !a.Superseded
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !finished {
		return nil, rpc.Errorf(rpc.ErrRefused, "no task of job %d has run to its end, so there is nothing to simulate yet", job.ID())
	}
	present := map[string]hostLine{}
	for i := range executors {
		e := &executors[i]
		present[e.Host] = hostLine{Rack: e.Rack, CPUs: present[e.Host].CPUs + int(e.CPUs)}
	}
	var hosts []hostLine
	for _, name := range slices.Sorted(maps.Keys(used)) {
		host := present[name]
		if host.Name, host.Speed = name, 1; host.CPUs < taskCPUs {
			host.CPUs = used[name]
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}
