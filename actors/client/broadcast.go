package client

import (
	"context"
	"encoding/hex"
	"fmt"

	"github.com/muster/muster/actors/internal/call"
)

// Broadcast names a value that all the tasks of a job read. It is sent to each executor once, and
// decoded there once, so tasks share it and must not change it.
type Broadcast[T any] string

// BroadcastValue is a value for Func.Given.
type BroadcastValue struct {
	file   string
	encode func() ([]byte, error)
}

// file is a file name that any name can be turned into.
func (b Broadcast[T]) file() string { return "value-" + hex.EncodeToString([]byte(b)) }

// Of gives the broadcast a value, which is encoded when a job starts.
func (b Broadcast[T]) Of(value T) BroadcastValue {
	return BroadcastValue{b.file(), func() ([]byte, error) {
		data, err := newCodec[T]().encode(&value)
		if err != nil {
			return nil, fmt.Errorf("the broadcast value %q cannot be encoded: %w", string(b), err)
		}
		return data, nil
	}}
}

// Get returns the value in a running function.
func (b Broadcast[T]) Get(ctx context.Context) (value T, err error) {
	var shared *call.Broadcast
	if task := call.TaskOf(ctx); task != nil {
		shared = task.Broadcasts[b.file()]
	}
	if shared == nil {
		return value, fmt.Errorf("the job has no broadcast value %q; supply it with Func.Given", string(b))
	}
	loaded, err := shared.Load(ctx, func(data []byte) (any, error) {
		decoded := new(T)
		return decoded, decode(data, decoded)
	})
	if err != nil {
		return value, fmt.Errorf("the broadcast value %q: %w", string(b), err)
	}
	decoded, ok := loaded.(*T)
	if !ok {
		return value, fmt.Errorf("the broadcast value %q is read as two different types", string(b))
	}
	return *decoded, nil
}
