package work

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/actors/executor/internal/worker"
	"github.com/muster/muster/actors/internal/taskenv"
	"github.com/muster/muster/messages"
)

// verdictLife lets thousands of calls fail without each starting Python in vain.
const verdictLife = 2 * time.Second

// pythonState is what a job of Python calls has on this executor.
type pythonState struct {
	mu sync.Mutex
	// unfit is why its last worker did not start, or nil. tried is when that was, or 0 if none has been started.
	unfit error
	tried time.Duration
	// cached has the blobs that it has put into the executor's cache.
	cached map[string]bool
}

// workerKey is the zero Key for any other kind of job.
func (j *Job) workerKey(a *Attempt) worker.Key {
	if j.Work.Python == nil {
		return worker.Key{}
	}
	key := worker.Key{Session: j.Work.Python.Session, CPUs: int32(j.CoresOf(a)), Memory: j.memoryOf(a)}
	if a.Placement != nil {
		key.GPUs = strings.Join(a.Placement.GPUs, ",")
	}
	return key
}

// workerSpec sizes thread pools even for a call that names no cores, where a command's are left alone:
// NumPy would otherwise start a thread for each core in each worker.
func (j *Job) workerSpec(key worker.Key) *worker.Spec {
	python := j.Work.Python
	env := slices.Concat(os.Environ(), python.Env, []string{"MUSTER_HOST=" + j.env.Host, "MUSTER_EXECUTOR=" + j.env.Executor})
	env = slices.Concat(env, taskenv.CPUs(key.CPUs, env), j.env.GPUs.Env(strings.FieldsFunc(key.GPUs, func(r rune) bool { return r == ',' })))
	return &worker.Spec{Key: key, Python: python, Env: env, Umask: umaskOf(python.Umask)}
}

// takeWorker gives the call an idle worker, or a new one.
func (c *pythonCall) takeWorker(ctx context.Context) error {
	j, key := c.job, c.job.workerKey(c.attempt)
	if c.worker = j.env.Workers.Take(key); c.worker != nil {
		c.attempt.setProcess(c.worker.Process())
		return nil
	}
	if fresh, unfit := j.pythonVerdict(); fresh && unfit != nil {
		return unfit
	}
	err := j.env.retryStart(ctx, func() (err error) {
		c.worker, err = worker.Start(j.env.Runner, j.workerSpec(key))
		return err
	})
	if err == nil {
		c.attempt.setProcess(c.worker.Process())
		err = c.worker.Greet(c.printed.output())
	}
	if j.noteVerdict(err); err != nil || j.Work.Python.Setup == nil {
		return err
	}
	folder, err := j.env.Cache.NewFolder()
	if err != nil {
		return err
	}
	setup := j.Work.Python.Setup
	return c.worker.SetUp(folder, func() { removeFolder(folder) }, int64(setup.Len()), func(to io.Writer) error { return j.copyCached(ctx, setup, to) })
}

// pythonVerdict says whether workers start here. Good news stays fresh until one does not.
func (j *Job) pythonVerdict() (fresh bool, unfit error) {
	p := &j.python
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tried != 0 && (p.unfit == nil || j.env.Clock.Now()-p.tried < verdictLife), p.unfit
}

func (j *Job) noteVerdict(err error) {
	if err == nil || errors.As(err, new(worker.UnfitError)) {
		j.python.mu.Lock()
		defer j.python.mu.Unlock()
		j.python.unfit, j.python.tried = err, j.env.Clock.Now()
	}
}

// checkPython is check for a job of Python calls. It starts a worker, if need be, only to see whether it can.
func (j *Job) checkPython() *messages.HostFault {
	if fresh, _ := j.pythonVerdict(); !fresh {
		w, err := worker.Start(j.env.Runner, j.workerSpec(worker.Key{}))
		if err == nil {
			err = w.Greet(worker.Output{io.Discard, io.Discard})
			j.env.Workers.Release(w, false)
		}
		j.noteVerdict(err)
	}
	if _, unfit := j.pythonVerdict(); unfit != nil {
		return newFault(messages.ScopeJob, unfit)
	}
	return nil
}

// releasePython needs no lock, since no attempt of the job is running.
func (j *Job) releasePython() {
	if python := j.Work.Python; python != nil {
		j.env.Workers.JobEnded(python.Session)
		go j.env.Cache.drop(j.python.cached)
	}
}
