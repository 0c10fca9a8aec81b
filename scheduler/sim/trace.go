package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/muster/muster/scheduler"
)

// traceConfig is the first line of a trace.
type traceConfig struct {
	Mode         string     `json:"mode"`
	Pools        []poolLine `json:"pools"`
	CPUsPerTask  int        `json:"cpus_per_task"`
	MaxFailures  int        `json:"max_failures"`
	LocalityWait struct {
		Process millis `json:"process"`
		Node    millis `json:"node"`
		Rack    millis `json:"rack"`
	} `json:"locality_wait_ms"`
	Racks       map[string]string `json:"racks"`
	Speculation struct {
		Enabled    bool    `json:"enabled"`
		Quantile   float64 `json:"quantile"`
		Multiplier float64 `json:"multiplier"`
		MinRuntime millis  `json:"min_runtime_ms"`
	} `json:"speculation"`
	Exclusion struct {
		TaskSet                     bool   `json:"task_set"`
		Application                 bool   `json:"application"`
		TaskFailuresPerExecutor     int    `json:"task_failures_per_executor"`
		TaskFailuresPerHost         int    `json:"task_failures_per_host"`
		SetFailedTasksPerExecutor   int    `json:"set_failed_tasks_per_executor"`
		SetExcludedExecutorsPerHost int    `json:"set_excluded_executors_per_host"`
		AppFailedTasksPerExecutor   int    `json:"app_failed_tasks_per_executor"`
		AppExcludedExecutorsPerHost int    `json:"app_excluded_executors_per_host"`
		Timeout                     millis `json:"timeout_ms"`
		UnschedulableTimeout        millis `json:"unschedulable_timeout_ms"`
	} `json:"exclusion"`
}

func (t *traceConfig) coreConfig() (scheduler.Config, error) {
	mode, modeErr := parseMode(t.Mode)
	pools, poolsErr := parsePools(t.Pools)
	wait, spec, x := t.LocalityWait, t.Speculation, t.Exclusion
	err := firstError(modeErr, poolsErr,
		atLeast("cpus_per_task", t.CPUsPerTask, 1), atLeast("max_failures", t.MaxFailures, 1),
		wait.Process.check("process"), wait.Node.check("node"), wait.Rack.check("rack"),
		spec.MinRuntime.check("min_runtime_ms"), x.Timeout.check("timeout_ms"), x.UnschedulableTimeout.check("unschedulable_timeout_ms"))
	if err == nil && (spec.Quantile < 0 || spec.Quantile > 1 || spec.Multiplier < 0) {
		err = errors.New(`speculation needs a "quantile" from 0 to 1 and a "multiplier" that is not negative`)
	}
	return scheduler.Config{
		Policy: scheduler.PolicySpark, Mode: mode, Pools: pools, Racks: t.Racks,
		LocalityWait: scheduler.LocalityWaits{Process: wait.Process.duration(), Node: wait.Node.duration(), Rack: wait.Rack.duration()},
		Speculation:  scheduler.SpeculationConfig{Quantile: spec.Quantile, Multiplier: spec.Multiplier, MinRuntime: spec.MinRuntime.duration()},
		Exclusion: scheduler.ExclusionConfig{
			TaskSet: x.TaskSet, Application: x.Application,
			TaskFailuresPerExecutor: x.TaskFailuresPerExecutor, TaskFailuresPerHost: x.TaskFailuresPerHost,
			SetFailedTasksPerExecutor: x.SetFailedTasksPerExecutor, SetExcludedExecutorsPerHost: x.SetExcludedExecutorsPerHost,
			AppFailedTasksPerExecutor: x.AppFailedTasksPerExecutor, AppExcludedExecutorsPerHost: x.AppExcludedExecutorsPerHost,
			Timeout: x.Timeout.duration(), UnschedulableTimeout: x.UnschedulableTimeout.duration(),
		},
	}, err
}

// operation is any further line of a trace. Pointers tell a missing member from a zero.
type operation struct {
	At     *millis         `json:"at"`
	Op     string          `json:"op"`
	Expect json.RawMessage `json:"expect"` // ignored

	TaskSet   *scheduler.SetID   `json:"task_set"`
	Job       int                `json:"job"`
	Stage     int                `json:"stage"`
	Tasks     []traceTask        `json:"tasks"`
	Pool      string             `json:"pool"`
	CPUs      *int               `json:"cpus"`
	Resources map[string]float64 `json:"resources"`
	Barrier   bool               `json:"barrier"`

	Offers []traceOffer `json:"offers"`
	All    bool         `json:"all"`

	TaskID      *scheduler.AttemptID `json:"task_id"`
	Reason      string               `json:"reason"`
	Executor    string               `json:"executor"`
	CausedByApp bool                 `json:"caused_by_app"`
}

type traceTask struct {
	Prefer []struct {
		Host     string `json:"host"`
		Executor string `json:"executor"`
	} `json:"prefer"`
}

type traceOffer struct {
	Executor  string                        `json:"executor"`
	Host      string                        `json:"host"`
	Cores     *int                          `json:"cores"`
	Resources map[string]map[string]float64 `json:"resources"`
}

// outcome is what replay prints for an operation.
type outcome struct {
	Launches     []traceLaunch         `json:"launches,omitempty"`
	Kills        []scheduler.AttemptID `json:"kills,omitempty"`
	Speculatable []traceTaskRef        `json:"speculatable,omitempty"`
	Completed    []scheduler.SetID     `json:"completed,omitempty"`
	Aborted      []traceAbort          `json:"aborted,omitempty"`
	Removed      []scheduler.SetID     `json:"removed,omitempty"`
}

type traceLaunch struct {
	TaskID      scheduler.AttemptID `json:"task_id"`
	TaskSet     scheduler.SetID     `json:"task_set"`
	Index       int                 `json:"index"`
	Attempt     int                 `json:"attempt"`
	Executor    string              `json:"executor"`
	Locality    string              `json:"locality"`
	Speculative bool                `json:"speculative"`
	Resources   map[string][]string `json:"resources,omitempty"`
}

type traceTaskRef struct {
	TaskSet scheduler.SetID `json:"task_set"`
	Index   int             `json:"index"`
}

type traceAbort struct {
	TaskSet scheduler.SetID `json:"task_set"`
	Reason  string          `json:"reason"`
}

func newOutcome(d *scheduler.Decisions, executorNames []string) outcome {
	o := outcome{Completed: slices.Sorted(slices.Values(d.Completed)), Removed: slices.Sorted(slices.Values(d.Removed))}
	for _, l := range d.Launches {
		resources := map[string][]string{}
		for _, device := range l.Devices {
			resources[device.Kind] = append(resources[device.Kind], device.Address)
		}
		o.Launches = append(o.Launches, traceLaunch{l.ID, l.Set, l.Index, l.Attempt, executorNames[l.Executor], l.Locality.String(), l.Speculative, resources})
	}
	for _, k := range d.Kills {
		o.Kills = append(o.Kills, k.ID)
	}
	for _, t := range d.Speculatable {
		o.Speculatable = append(o.Speculatable, traceTaskRef{t.Set, t.Index})
	}
	for _, a := range d.Aborted {
		o.Aborted = append(o.Aborted, traceAbort{a.Set, a.Reason.String()})
	}
	slices.Sort(o.Kills)
	slices.SortFunc(o.Speculatable, func(a, b traceTaskRef) int {
		return cmp.Or(cmp.Compare(a.TaskSet, b.TaskSet), cmp.Compare(a.Index, b.Index))
	})
	slices.SortFunc(o.Aborted, func(a, b traceAbort) int { return cmp.Compare(a.TaskSet, b.TaskSet) })
	return o
}
