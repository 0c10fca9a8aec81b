package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/frame"
	"github.com/muster/muster/actors/internal/tuning"
)

// The Python package starts muster as its child, the bridge, which is a Client with three pipes in front.
// Calls and their large values come in order on one, which stalls while the driver is behind. Requests
// have a pipe that never stalls, since freeing a result may be what lets the driver go on. Events go back
// on the third. _bridge.py is the other side.

// The frames of the pipe for calls, of that for requests, and of that for events.
const (
	pyOpen frame.Kind = 'O'
	pyBlob frame.Kind = 'B'
	pyUse  frame.Kind = 'U'
	pyCall frame.Kind = 'C'
	pySeal frame.Kind = 'Z'

	pyRequest frame.Kind = 'R'

	pyReply     frame.Kind = 'a'
	pyPiece     frame.Kind = 'p'
	pyOpened    frame.Kind = 'o'
	pyResults   frame.Kind = 'r'
	pyEnded     frame.Kind = 'e'
	pyCancelled frame.Kind = 'c'
	pyPrinted   frame.Kind = 't'
	pyWarning   frame.Kind = 'w'
	pyClosed    frame.Kind = 'z'
)

// ServePython is what `muster` runs for the Python package, until requests ends. It then cancels the jobs
// that are not detached. Its protocol is private, and changes with any release: do not call it.
func ServePython(ctx context.Context, requests, calls io.Reader, events io.Writer) error {
	tuning.HeapFloor()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	b := &pythonBridge{ctx: ctx, events: pythonEvents{to: bufio.NewWriterSize(events, 64<<10)}, jobs: map[int]*pythonJob{}, fetching: make(chan struct{}, maxFetches)}
	asked := frame.NewReader(requests)
	if err := b.connect(asked); err != nil || b.client == nil {
		return err
	}
	go func() {
		if err := b.takeCalls(frame.NewReader(calls)); err != nil {
			stop(err)
		}
	}()
	go func() { stop(b.takeRequests(asked)) }()
	<-ctx.Done()
	b.finishChores()
	if err := errors.Join(context.Cause(ctx), b.client.Close()); !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

type pythonBridge struct {
	// ctx ends when the program has gone.
	ctx    context.Context
	client *Client
	events pythonEvents
	// fetching bounds the downloads.
	fetching chan struct{}
	// chores counts what is worth a moment's wait after the program has gone.
	chores sync.WaitGroup

	mu        sync.Mutex
	jobs      map[int]*pythonJob
	unremoved []*Job
}

// connect answers the first request. It leaves the client nil if it has told the program why there is none.
func (b *pythonBridge) connect(requests *frame.Reader) error {
	var r struct {
		ID, Protocol, Cores int
		Driver, SecretFile  string
		// Cluster rules out running here.
		Cluster bool
	}
	f, err := requests.Next()
	if err == nil {
		err = f.Decode(&r)
	}
	if err != nil {
		return fmt.Errorf("this command is for muster's Python package, which starts it by itself: %w", err)
	}
	cfg := Config{Driver: r.Driver, SecretFile: r.SecretFile, Log: zerolog.New(&b.events).Level(zerolog.WarnLevel)}
	cfg.Machine.CPUs = r.Cores
	var c *Client
	switch {
	case r.Protocol != frame.Protocol:
		err = errors.New("the muster command is of another release than the Python package; install both from one wheel")
	case r.Cluster:
		c, err = Connect(b.ctx, cfg)
	default:
		c, err = Open(b.ctx, cfg)
	}
	if err == nil {
		if err = c.require(api.FeaturePython, "Python"); err != nil {
			_ = c.Close()
		} else {
			b.client = c
		}
	}
	b.events.reply(r.ID, err == nil && c.IsLocal(), err)
	return nil
}

// job is for a number that the program has given a job. A request may name it before its opening has been read.
func (b *pythonBridge) job(number int) *pythonJob {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.jobs[number] == nil {
		b.jobs[number] = newPythonJob(b, number)
	}
	return b.jobs[number]
}

// pythonEvents is safe for concurrent use. A failed write means that the program has gone, which requests will show.
type pythonEvents struct {
	mu     sync.Mutex
	to     *bufio.Writer
	header []byte
}

// add buffers a frame.
func (e *pythonEvents) add(kind frame.Kind, head any, body []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.header = frame.Append(e.header[:0], kind, head, int64(len(body)))
	_, _ = e.to.Write(e.header)
	_, _ = e.to.Write(body)
}

func (e *pythonEvents) flush() {
	e.mu.Lock()
	defer e.mu.Unlock()
	_ = e.to.Flush()
}

func (e *pythonEvents) send(kind frame.Kind, head any, body []byte) {
	e.add(kind, head, body)
	e.flush()
}

func (e *pythonEvents) reply(id int, value any, err error) {
	head := map[string]any{"id": id, "value": value}
	if err != nil {
		head["error"], head["unreachable"] = err.Error(), errors.Is(err, ErrUnreachable)
	}
	e.send(pyReply, head, nil)
}

// Write takes a line of the log. A driver that restarts is no news to the program; see watchGraph.
func (e *pythonEvents) Write(line []byte) (int, error) {
	if !bytes.Contains(line, []byte(lostDriver)) {
		e.send(pyWarning, json.RawMessage(line), nil)
	}
	return len(line), nil
}

// stream is a writer whose every write is a frame.
func (e *pythonEvents) stream(kind frame.Kind, head any) io.Writer {
	return writerFunc(func(piece []byte) { e.add(kind, head, piece) })
}

type writerFunc func([]byte)

func (f writerFunc) Write(b []byte) (int, error) {
	f(b)
	return len(b), nil
}
