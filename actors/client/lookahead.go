package client

import (
	"context"
	"iter"
	"time"
)

// A lookahead stops reading at whichever of these it reaches first.
const (
	lookaheadTasks = 100_000
	lookaheadBytes = 16 << 20
	lookaheadTime  = time.Second
)

// A lookahead has read the start of a stream of tasks, which for most streams is all of it.
type lookahead struct {
	ahead []Task
	// failure is the error that followed them, if one did.
	failure error
	// rest is nil if the stream has ended.
	rest <-chan taskOrError
	ctx  context.Context
}

type taskOrError struct {
	task Task
	err  error
}

// readAhead reads on another goroutine, since a slow stream must not hold back the tasks that it has given.
func readAhead(ctx context.Context, tasks iter.Seq2[Task, error]) *lookahead {
	items := make(chan taskOrError, 16)
	go func() {
		defer close(items)
		for task, err := range tasks {
			select {
			case items <- taskOrError{task, err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	l, enough := &lookahead{rest: items, ctx: ctx}, time.After(lookaheadTime)
	for bytes := 0; len(l.ahead) < lookaheadTasks && bytes < lookaheadBytes; {
		task, ok := l.next(enough)
		if !ok {
			break
		}
		l.ahead, bytes = append(l.ahead, task), bytes+len(task.Stdin)
		for _, arg := range task.Args {
			bytes += len(arg)
		}
	}
	return l
}

// next reports false at the end of the stream, at its failure, or when timeout fires.
func (l *lookahead) next(timeout <-chan time.Time) (Task, bool) {
	if l.rest == nil {
		return Task{}, false
	}
	select {
	case item, open := <-l.rest:
		if open && item.err == nil {
			return item.task, true
		}
		l.failure = item.err
	case <-l.ctx.Done():
	case <-timeout:
		return Task{}, false
	}
	if l.rest = nil; l.failure == nil {
		l.failure = context.Cause(l.ctx)
	}
	return Task{}, false
}

func (l *lookahead) isEmpty() bool { return len(l.ahead) == 0 && l.rest == nil }

// all yields the whole stream, once.
func (l *lookahead) all() iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		for _, task := range l.ahead {
			if !yield(task, nil) {
				return
			}
		}
		l.ahead = nil
		for task, ok := l.next(nil); ok; task, ok = l.next(nil) {
			if !yield(task, nil) {
				return
			}
		}
		if l.failure != nil {
			yield(Task{}, l.failure)
		}
	}
}
