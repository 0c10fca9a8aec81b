package run

import (
	"iter"
	"strings"
	"sync"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
)

// resumption leaves out the tasks that a job log has. Input is read beside results, hence the lock.
type resumption struct {
	history     *output.History // nil if the run does not resume
	retryFailed bool
	// saySkipped says how many tasks were skipped. Only its first call does anything.
	saySkipped func()

	mu      sync.Mutex
	skipped uint64
	failed  output.Failures // among the skipped
}

func (o *options) joblogPath() (path string, extend bool) {
	path, extend = strings.CutPrefix(o.joblog, "+")
	return path, extend || o.resume || o.resumeFailed
}

func (o *options) resumable() bool {
	return o.joblog != "" && o.joblog != "-" && o.graphFile == "" && o.job.AfterEach == ""
}

func (p *plan) readHistory(say func(format string, args ...any)) (r *resumption, err error) {
	r = &resumption{retryFailed: p.resumeFailed, saySkipped: func() {}}
	if !p.resume && !p.resumeFailed {
		return r, nil
	}
	path, _ := p.joblogPath()
	if r.history, err = output.ReadHistory(path, succeedsWith(&p.command), p.line); err != nil {
		return nil, err
	}
	if other := r.history.Other; other != nil {
		say("the command is not the one in the job log %s, which ran `%.200s` where this runs `%.200s`; "+
			"tasks are skipped by their values alone, so name a new log to run them all", path, other.Logged, other.Now)
	}
	r.saySkipped = sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		say("skipped %s found in the job log %s", output.Count(r.skipped, "task"), path)
	})
	return r, nil
}

// remaining filters tasks, and tells the log, if there is one, of the blocks that it passes on.
func (r *resumption) remaining(tasks iter.Seq2[client.Task, error], log *output.Joblog) iter.Seq2[client.Task, error] {
	if r.history == nil && log == nil {
		return tasks
	}
	return func(yield func(client.Task, error) bool) {
		for task, err := range tasks {
			if err != nil {
				yield(task, err)
				return
			}
			var key string
			if task.Stdin != nil {
				key = output.BlockKey(task.Stdin)
			} else if r.history != nil {
				key = output.ArgsKey(task.Args)
			}
			if r.history != nil && r.skips(key, &task) {
				continue
			}
			if log != nil && task.Stdin != nil {
				log.Expect(task.Number, key, len(task.Stdin))
			}
			if !yield(task, nil) {
				return
			}
		}
		r.saySkipped()
	}
}

func (r *resumption) skips(key string, task *client.Task) bool {
	past := r.history.Take(key)
	if past == output.NotRun || past == output.Failed && r.retryFailed {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.skipped++; past == output.Failed {
		r.failed.Add("failed in an earlier run", task.Number, task.Args)
	}
	return true
}

// report adds the failures that were skipped to those of this run, and counts all that were skipped.
func (r *resumption) report(failures *output.Failures) (skipped uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	failures.Merge(&r.failed)
	r.failed = output.Failures{}
	return r.skipped
}
