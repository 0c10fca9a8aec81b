package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// pythonOptions are the scheduling options of the command line, as a Python program has given them.
type pythonOptions struct {
	// These may differ between the calls of a job.
	stage    messages.Stage
	estimate time.Duration
	hosts    []string

	job         JobOptions
	idleTimeout time.Duration
}

// parsePythonOptions reads a JSON object that gives each option a list of texts, each as it would follow its flag.
func parsePythonOptions(text string) (*pythonOptions, error) {
	var given map[string][]string
	if err := json.Unmarshal([]byte(text), &given); err != nil {
		return nil, err
	}
	o := new(pythonOptions)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if err := o.set(name, given[name]); err != nil {
			return nil, fmt.Errorf("%s cannot be %q: %w", name, strings.Join(given[name], ","), err)
		}
	}
	if given["prefer"] != nil && given["require"] != nil {
		return nil, errors.New("give either prefer or require, not both")
	}
	return o, nil
}

func (o *pythonOptions) set(name string, texts []string) (err error) {
	stage, job, text := &o.stage, &o.job, strings.Join(texts, ",")
	switch name {
	case "cpus":
		stage.CPUs, err = needs.ParseCores(text)
	case "gpus":
		stage.GPUs, err = needs.ParseGPUs(text)
	case "mem":
		stage.Memory, err = needs.ParseList(text, needs.ParseSize)
		if err == nil && stage.Memory[0] > 0 && stage.Memory[0] < 1<<20 {
			err = errors.New("that is too little to start Python; a plain number is in bytes, so add a unit, as in \"4G\"")
		}
	case "timeout":
		stage.Timeouts, err = needs.ParseList(text, needs.ParseDuration)
	case "resources":
		stage.Resources, err = parseResources(text)
	case "retries":
		var attempts int
		attempts, err = parseCount(text, 0)
		stage.MaxAttempts = int32(max(attempts, 1))
	case "retry_delay":
		stage.RetryDelay, err = needs.ParseDuration(text)
	case "estimate":
		o.estimate, err = needs.ParseDuration(text)
	case "prefer", "require":
		if o.hosts, job.RequireHosts = task.Hosts(nil, text), name == "require"; len(o.hosts) == 0 {
			err = errors.New("name a host")
		}
	case "name":
		job.Name = text
	case "pool":
		job.Pool = text
	case "priority":
		job.Priority, err = parseCount(text, -needs.MaxAmount)
	case "jobs":
		job.MaxRunning, err = parseCount(text, 1)
	case "delay":
		job.Delay, err = needs.ParseDuration(text)
	case "locality_wait":
		if job.LocalityWait, err = needs.ParseDuration(text); job.LocalityWait == 0 {
			job.LocalityWait = NoWait
		}
	case "speculate":
		job.Speculate, err = strconv.ParseBool(text)
	case "preemptible":
		job.Preemptible, err = strconv.ParseBool(text)
	case "grace":
		job.Grace, err = needs.ParseDuration(text)
		job.Grace = max(job.Grace, time.Nanosecond) // 0 would be the default
	case "after":
		job.AlsoAfter = texts
	case "after_any":
		job.AfterAny = texts
	case "idle_timeout":
		o.idleTimeout, err = needs.ParseDuration(text)
		o.idleTimeout = max(o.idleTimeout, time.Nanosecond)
	default:
		err = errors.New("there is no such option")
	}
	return err
}

func parseCount(text string, least int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < least || n > needs.MaxAmount {
		return 0, fmt.Errorf("use a whole number from %d to %d", least, needs.MaxAmount)
	}
	return n, nil
}

func parseResources(text string) (resources []messages.Resource, err error) {
	for item := range strings.SplitSeq(text, ",") {
		name, number, _ := strings.Cut(item, "=")
		amount, err := strconv.ParseInt(number, 10, 64)
		if err != nil || name == "" || amount < 1 {
			return nil, errors.New("give each name a whole number above 0")
		}
		resources = append(resources, messages.Resource{Name: name, Amount: amount})
	}
	return resources, nil
}

// optionsCache spares parsing the same options for each function.
type optionsCache map[string]*pythonOptions

func (c *optionsCache) parse(text string) (o *pythonOptions, err error) {
	if o = (*c)[text]; o != nil {
		return o, nil
	}
	if *c == nil || len(*c) == maxStages {
		*c = optionsCache{}
	}
	if o, err = parsePythonOptions(text); err == nil {
		(*c)[text] = o
	}
	return o, err
}
