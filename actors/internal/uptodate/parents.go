package uptodate

import (
	"encoding/binary"
	"fmt"

	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// A task must run again whenever a task that it is after has. That run may have been part of another job, which
// was stopped before this task's turn. So a task's entry notes which runs of its parents it has followed.

// parents is the tasks that a task is after.
type parents struct {
	// keys names those of its graph in its own record.
	keys []string
	// leader is the task with the same number in the job that it runs after task by task, or nil.
	leader *Task
}

func (j *Job) parentsOf(values template.Values, declared *messages.Declared) (p parents, err error) {
	if declared != nil {
		for _, output := range declared.AfterOutputs {
			p.keys = append(p.keys, j.keyOf(clean(output), ""))
		}
	}
	if j.leader != nil {
		p.leader, err = j.leader.locate(values, nil)
	}
	return p, err
}

// lookAtParents notes the latest runs of the task's parents. It returns a reason to run if there is no telling.
func (t *Task) lookAtParents() (reason string) {
	var sum digest // a sum, since the order in which a graph lists them means nothing
	for _, key := range t.parents.keys {
		past, _ := t.record.find(key) // Check meets the same error
		sum += runDigest(past)
	}
	if leader := t.parents.leader; leader != nil {
		if len(leader.outputs) == 0 {
			return "the task before it declares no output, so it always runs"
		}
		past, _ := leader.record.find(leader.key)
		if !past.succeeded() {
			return "the record has no success of the task before it"
		}
		sum += runDigest(past)
		for i := range leader.outputs { // these tell of a run that could not be recorded
			f := &leader.outputs[i]
			if f.look(leader.dir, nil); f.err == nil && f.stamp != past.digest(past.digests()-len(leader.outputs)+i) {
				reason = fmt.Sprintf("the output %q of the task before it has changed", f.name)
			}
		}
	}
	t.parentRuns = sum
	return reason
}

func runDigest(e entry) digest {
	return digestBytes(binary.LittleEndian.AppendUint64(nil, e.version()))
}
