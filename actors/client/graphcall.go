package client

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/messages"
)

// Call adds a call of f to a graph, and returns without waiting for it. If the call cannot be made,
// the future has the error, and so have those of the calls that take it.
func (f Func[In, Out]) Call(g *Graph, in In) Future[Out] {
	s, err := f.stageIn(g)
	if err != nil {
		return Future[Out]{g.refuse(err)}
	}
	added := graphCall{stage: s}
	if added.data, err = f.in.encode(&in); err != nil {
		return Future[Out]{g.refuse(fmt.Errorf("the argument of %s cannot be encoded: %w", f.id.Name, err))}
	}
	if f.prefer != nil {
		added.prefer = slices.Clone(f.prefer(in))
	}
	return Future[Out]{g.add(added)}
}

// CallOn is Call with an argument that may not have been computed yet. The call starts once it has
// been, and gets it from the driver, not from this program. [All] and [Both] combine futures into one.
func (f Func[In, Out]) CallOn(g *Graph, in Future[In]) Future[Out] {
	s, err := f.stageIn(g)
	if err != nil {
		return Future[Out]{g.refuse(err)}
	}
	arg, err := in.term.argumentIn(g)
	if err != nil {
		return Future[Out]{g.refuse(err)}
	}
	return Future[Out]{g.add(graphCall{stage: s, argument: arg})}
}

// graphCall is a call on its way to becoming a task.
type graphCall struct {
	stage *stage
	argument
	prefer []string
}

// stage is what the calls of one variant of a function have in common.
type stage struct {
	// encoded is a messages.Stage.
	encoded  []byte
	estimate time.Duration
	// broadcasts has the encoded values that the job may still lack, by the names of their blobs.
	broadcasts map[string][]byte
}

// maxStages bounds what a graph remembers where each call has options of its own.
const maxStages = 1 << 10

func (f *Func[In, Out]) stageIn(g *Graph) (*stage, error) {
	if g == nil || g.stages == nil {
		return nil, errors.New("a Graph must come from NewGraph, or be the one that a function of DefineGraph is given")
	}
	g.staging.Lock()
	defer g.staging.Unlock()
	if known := g.stages[f.variant]; known != nil {
		return known, nil
	}
	if err := f.check(); err != nil {
		return nil, err
	}
	if g.futures != nil {
		if err := g.futures.refusal(); err != nil {
			return nil, err
		}
	}
	needs, err := f.options.stage()
	if err != nil {
		return nil, fmt.Errorf("%s cannot run in a graph: %w", f.id.Name, err)
	}
	function := messages.Function{Name: f.id.Name, Version: f.id.Version}
	contents, err := encodeBroadcasts(&function, f.broadcasts)
	if err != nil {
		return nil, err
	}
	s := &stage{estimate: f.options.Estimate}
	if len(contents) > 0 {
		s.broadcasts = map[string][]byte{}
	}
	for i, content := range contents {
		s.broadcasts[function.Broadcasts[i].Data.Blob] = content
	}
	for _, inherited := range f.id.Broadcasts {
		if !slices.ContainsFunc(function.Broadcasts, func(own messages.File) bool { return own.Path == inherited.Path }) {
			function.Broadcasts = append(function.Broadcasts, inherited)
		}
	}
	if g.local != nil && !f.isSelf {
		function.Version = g.scope + "-" + strconv.FormatUint(f.body.serial, 10) // closures that share a name must not stand in for each other
		_, handler := f.definition()
		g.local.Add(function, handler)
	}
	needs.Function = &function
	if s.encoded, err = needs.Marshal(); err != nil {
		return nil, err
	}
	if g.futures != nil {
		if err := g.futures.introduce(&function, s); err != nil {
			return nil, err
		}
	}
	if len(g.stages) == maxStages {
		clear(g.stages)
	}
	g.stages[f.variant] = s
	return s, nil
}

// stage has what each call needs. It refuses the options that only a whole job can have.
func (o *JobOptions) stage() (messages.Stage, error) {
	rest := *o
	rest.CPUs, rest.Memory, rest.GPUs, rest.Resources, rest.Attempts, rest.RetryDelay, rest.Timeout, rest.Estimate = 0, 0, 0, nil, 0, 0, 0, 0
	if others := reflect.ValueOf(&rest).Elem(); !others.IsZero() {
		for field, content := range others.Fields() {
			if !content.IsZero() {
				return messages.Stage{}, fmt.Errorf("the option %s is for a whole job; give it to NewGraph", field.Name)
			}
		}
	}
	s := o.scheduling()
	switch {
	case min(s.CPUs, s.MaxAttempts) < 0 || min(o.RetryDelay, o.Timeout, o.Estimate) < 0:
		return messages.Stage{}, errors.New("its cores, attempts, retry delay, timeout and estimate cannot be negative")
	case slices.ContainsFunc(s.Resources, func(r messages.Resource) bool { return r.Name == "" || r.Amount < 1 }):
		return messages.Stage{}, errors.New("each resource needs a name and an amount above 0")
	}
	stage := messages.Stage{CPUs: s.CPUs, GPUs: s.GPUs, Resources: s.Resources, MaxAttempts: s.MaxAttempts, RetryDelay: s.RetryDelay}
	if o.Memory != 0 {
		stage.Memory = []uint64{o.Memory}
	}
	if o.Timeout != 0 {
		stage.Timeouts = []time.Duration{o.Timeout}
	}
	return stage, o.checkMemory()
}

// optionsOf is the reverse of JobOptions.stage.
func optionsOf(s *messages.Stage) JobOptions {
	o := JobOptions{CPUs: int(s.CPUs), GPUs: s.GPUs, Resources: messages.Amounts(s.Resources), Attempts: int(s.MaxAttempts), RetryDelay: s.RetryDelay}
	if len(s.Memory) > 0 {
		o.Memory = s.Memory[0]
	}
	if len(s.Timeouts) > 0 {
		o.Timeout = s.Timeouts[0]
	}
	return o
}
