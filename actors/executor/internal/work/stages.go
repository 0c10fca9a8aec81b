package work

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

// stage is the function that some tasks of a graph call.
type stage struct {
	call.Graph
	handler call.Handler
}

// maxStages bounds what is remembered of a graph whose tasks all differ.
const maxStages = 1 << 12

// stages holds what the tasks of a graph of functions share on this executor.
type stages struct {
	mu sync.Mutex
	// known is by Node.Stage.
	known map[string]*stage
	// broadcasts has a folder for each value, so that stages with the same value decode it once.
	broadcasts map[broadcastKey]*sharedFiles
}

type broadcastKey struct{ path, blob string }

func (j *Job) stageOf(node *messages.Node) (*stage, error) {
	j.stages.mu.Lock()
	defer j.stages.mu.Unlock()
	if known := j.stages.known[string(node.Stage)]; known != nil {
		return known, nil
	}
	s := new(stage)
	if s.Stage.Unmarshal(node.Stage) != nil || s.Stage.Function == nil {
		return nil, errors.New("its stage names no function")
	}
	if s.handler = j.env.Functions.Find(s.Stage.Function); s.handler == nil {
		return nil, fmt.Errorf("this executor does not have the %s", s.Stage.Function.Capability())
	}
	if j.env.isLocal() {
		s.Local, s.Scope = j.env.Functions, j.Work.Function.Version
	}
	if j.stages.known == nil || len(j.stages.known) == maxStages {
		j.stages.known = map[string]*stage{}
	}
	j.stages.known[string(node.Stage)] = s
	return s, nil
}

// isLocal reports whether the driver is in this process.
func (e *Environment) isLocal() bool { return e.Driver.Adopt != nil }

// prepareGraphCall is prepareCall for a task of a graph.
func (j *Job) prepareGraphCall(ctx context.Context, a *Attempt, node *messages.Node, task *call.Task) (callee, error) {
	stage, err := j.stageOf(node)
	if err != nil {
		return callee{}, err
	}
	task.Graph = &stage.Graph
	if node.ReturnsArgument {
		return callee{handler: func(_ context.Context, argument []byte) ([]byte, error) { return argument, nil }}, nil
	}
	c, files := callee{handler: stage.handler}, stage.Stage.Function.Broadcasts
	if len(files) > 0 {
		task.Broadcasts = make(map[string]*call.Broadcast, len(files))
	}
	for i := range files {
		folder := j.stages.folderFor(&files[i])
		staged, err := j.broadcasts(ctx, a, folder, files[i:i+1])
		if err != nil {
			return callee{}, err
		}
		maps.Copy(task.Broadcasts, staged.broadcasts)
		c.folders = append(c.folders, stagedFolder{folder, staged})
	}
	return c, nil
}

func (s *stages) folderFor(file *messages.File) *sharedFiles {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broadcasts == nil {
		s.broadcasts = map[broadcastKey]*sharedFiles{}
	}
	key := broadcastKey{file.Path, file.Data.Blob}
	if s.broadcasts[key] == nil {
		s.broadcasts[key] = &sharedFiles{staging: make(semaphore, 1)}
	}
	return s.broadcasts[key]
}

// release needs no lock, since no attempt of the job is running.
func (s *stages) release() {
	for _, folder := range s.broadcasts {
		folder.release()
	}
}
