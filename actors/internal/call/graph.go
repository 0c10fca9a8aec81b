package call

import (
	"maps"
	"strings"

	"github.com/muster/muster/messages"
)

// Graph is what the tasks of one stage of a graph know of their place in it.
type Graph struct {
	Stage messages.Stage
	// Local is set if the job runs in its submitter's process, where a function that a task calls
	// may be served from then on. The versions of all the job's functions begin with Scope.
	Local *Registry
	Scope string
}

// Continuation is the tasks that a function has added. The last one gives its result.
type Continuation struct {
	// Tasks have their arguments inline, however large.
	Tasks []messages.TaskInput
	// Broadcasts has the encoded values that their stages name, by the names of their blobs.
	Broadcasts map[string][]byte
}

// PlainArgument is a task's argument, or nil if that is made of the results of other tasks.
func PlainArgument(input *messages.TaskInput) *messages.Data {
	if input.Node != nil && len(input.Node.After) > 0 {
		return nil
	}
	return input.Data
}

// RemoveScope stops serving the functions whose versions begin with scope.
func (r *Registry) RemoveScope(scope string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.entries, func(_ string, e entry) bool { return strings.HasPrefix(e.function.Version, scope) })
}
