package control

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/messages"
)

// unsetters takes back each option that a change can set, by the name of its flag.
var unsetters = map[string]func(*messages.JobSpec){
	"cpus":          func(spec *messages.JobSpec) { spec.Scheduling.CPUs = 0 },
	"delay":         func(spec *messages.JobSpec) { spec.Scheduling.LaunchGap = 0 },
	"estimate":      func(spec *messages.JobSpec) { spec.Scheduling.Estimate = 0 },
	"gpus":          func(spec *messages.JobSpec) { spec.Scheduling.GPUs = 0 },
	"grace":         func(spec *messages.JobSpec) { spec.Work.Grace = 0 },
	"jobs":          func(spec *messages.JobSpec) { spec.Scheduling.MaxRunning = 0 },
	"locality-wait": func(spec *messages.JobSpec) { spec.Scheduling.LocalityWait = 0 },
	"mem":           func(spec *messages.JobSpec) { spec.Scheduling.Memory = 0 },
	"pool":          func(spec *messages.JobSpec) { spec.Scheduling.Pool = "" },
	"preemptible":   func(spec *messages.JobSpec) { spec.Scheduling.Preemptible = false },
	"priority":      func(spec *messages.JobSpec) { spec.Scheduling.Priority = 0 },
	"resource":      func(spec *messages.JobSpec) { spec.Scheduling.Resources = nil },
	"retries":       func(spec *messages.JobSpec) { spec.Scheduling.MaxAttempts = 0 },
	"retry-delay":   func(spec *messages.JobSpec) { spec.Scheduling.RetryDelay = 0 },
	"timeout":       func(spec *messages.JobSpec) { spec.Work.Timeout = 0 },
	"env": func(spec *messages.JobSpec) {
		if env := variablesOf(spec); env != nil {
			*env = nil
		}
	},
}

// variablesOf is nil for a Go function, which has its executor's.
func variablesOf(spec *messages.JobSpec) *[]string {
	switch {
	case spec.Work.Command != nil:
		return &spec.Work.Command.Env
	case spec.Work.Python != nil:
		return &spec.Work.Python.Env
	}
	return nil
}

// changedSpec is a job's spec with the options of an update or a retry. It shares nothing that it changes.
func changedSpec(j *job, r *changeRequest) (messages.JobSpec, error) {
	spec, request := *j.Spec, r.Request
	if command := spec.Work.Command; command != nil {
		copied := *command
		spec.Work.Command = &copied
	} else if python := spec.Work.Python; python != nil {
		spec.Work.Python = new(*python)
	} else if len(request.Env) > 0 {
		return spec, invalid("job %d runs a function, which has no environment of its own", j.ID)
	}
	for _, option := range request.Unset {
		if err := unset(&spec, option); err != nil {
			return spec, err
		}
	}
	setLimits(&spec, request)
	settleVarying(&spec, request)
	if r.Recalls {
		spec.Gate = messages.GateClosed
	}
	for _, entry := range request.Env {
		if !strings.Contains(entry, "=") || strings.Contains(entry, "\x00") {
			return spec, invalid("the environment entry %q is not NAME=VALUE", entry)
		}
	}
	if env := variablesOf(&spec); len(request.Env) > 0 {
		*env = withVariables(*env, request.Env)
	}
	if python := spec.Work.Python; python != nil && !slices.Equal(python.Env, j.Spec.Work.Python.Env) {
		session, _, _ := strings.Cut(python.Session, "+") // its workers have the old variables, so it needs others
		python.Session = fmt.Sprintf("%s+%x", session, request.Change.Request)
	}
	if r.released {
		spec.Gate = messages.GateOpen
	}
	// The results that stand would halt it at once.
	if j.End != nil && spec.Halt != nil && (spec.Halt.OnSuccess || j.End.Halted && len(request.Change.Tasks) > 0) {
		spec.Halt = nil
	}
	return spec, nil
}

func unset(spec *messages.JobSpec, option string) error {
	switch kind, name, isItem := strings.Cut(option, ":"); {
	case isItem && kind == "resource":
		spec.Scheduling.Resources = withoutResource(spec.Scheduling.Resources, name)
	case isItem && kind == "env":
		if env := variablesOf(spec); env != nil {
			*env = withoutVariable(*env, name)
		}
	case unsetters[option] != nil:
		unsetters[option](spec)
	default:
		return invalid("there is no option %q to unset; use one of %s, or resource:NAME or env:NAME", option, strings.Join(slices.Sorted(maps.Keys(unsetters)), ", "))
	}
	return nil
}

// setLimits replaces those that the request sets.
func setLimits(spec *messages.JobSpec, request *messages.ChangeRequest) {
	s, given := &spec.Scheduling, &request.Scheduling
	spec.Work.Timeout, spec.Work.Grace = cmp.Or(request.Timeout, spec.Work.Timeout), cmp.Or(request.Grace, spec.Work.Grace)
	s.Pool, s.Priority, s.Preemptible = cmp.Or(given.Pool, s.Pool), cmp.Or(given.Priority, s.Priority), given.Preemptible || s.Preemptible
	s.CPUs, s.Memory, s.GPUs = cmp.Or(given.CPUs, s.CPUs), cmp.Or(given.Memory, s.Memory), cmp.Or(given.GPUs, s.GPUs)
	s.MaxAttempts, s.RetryDelay = cmp.Or(given.MaxAttempts, s.MaxAttempts), cmp.Or(given.RetryDelay, s.RetryDelay)
	s.MaxRunning, s.LaunchGap = cmp.Or(given.MaxRunning, s.MaxRunning), cmp.Or(given.LaunchGap, s.LaunchGap)
	s.LocalityWait, s.Estimate = cmp.Or(given.LocalityWait, s.LocalityWait), cmp.Or(given.Estimate, s.Estimate)
	for _, resource := range given.Resources {
		s.Resources = append(withoutResource(s.Resources, resource.Name), resource)
	}
}

// settleVarying has the options of a request win over those that differ between tasks.
func settleVarying(spec *messages.JobSpec, request *messages.ChangeRequest) {
	s, given := &spec.Scheduling, &request.Scheduling
	varying, newly := *cmp.Or(s.Varying, new(messages.VaryingNeeds)), cmp.Or(given.Varying, new(messages.VaryingNeeds))
	var none string
	for _, option := range []struct {
		flag        string
		plain       bool
		text, newly *string
	}{
		{"cpus", given.CPUs != 0, &varying.CPUs, &newly.CPUs}, {"mem", given.Memory != 0, &varying.Memory, &newly.Memory},
		{"gpus", given.GPUs != 0, &varying.GPUs, &newly.GPUs}, {"timeout", request.Timeout != 0, &varying.Timeout, &newly.Timeout},
		{"estimate", given.Estimate != 0, &varying.Estimate, &newly.Estimate}, {"resource", len(given.Resources) > 0, &none, &none},
		{"retries", given.MaxAttempts != 0, &none, &none}, {"retry-delay", given.RetryDelay != 0, &none, &none},
	} {
		if !option.plain && *option.newly == "" && !slices.Contains(request.Unset, option.flag) {
			continue
		}
		*option.text = *option.newly
		if spec.Graph != messages.NoGraph && !slices.Contains(s.Overrides, option.flag) {
			s.Overrides = append(slices.Clip(s.Overrides), option.flag)
		}
	}
	if s.Varying = &varying; varying == (messages.VaryingNeeds{}) {
		s.Varying = nil
	}
}

// stagesDiffer reports whether a graph's tasks may need something else under a new spec.
func stagesDiffer(before, after *messages.JobSpec) bool {
	a, b := &before.Scheduling, &after.Scheduling
	return !reflect.DeepEqual(needs.Plain(before), needs.Plain(after)) || !reflect.DeepEqual(a.Varying, b.Varying) ||
		a.Estimate != b.Estimate || !slices.Equal(a.Overrides, b.Overrides)
}

func withoutResource(resources []messages.Resource, name string) []messages.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(r messages.Resource) bool { return r.Name == name })
}

// withoutVariable also drops a shell function of that name, as bash exports it.
func withoutVariable(env []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, name+"=") || strings.HasPrefix(entry, "BASH_FUNC_"+name+"%%=")
	})
}

// templateDiffers reports whether executors must be sent a job anew.
func templateDiffers(before, after *messages.JobSpec) bool {
	return !reflect.DeepEqual(before.Work, after.Work) || !reflect.DeepEqual(needsOf(before), needsOf(after))
}
