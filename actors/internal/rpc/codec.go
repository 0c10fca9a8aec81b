package rpc

import (
	"fmt"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/muster/muster/messages"
)

// gogoCodec calls a message's generated methods; gRPC's own codec would go through reflection.
// The caller chooses it by name, which leaves Proto.Actor's streams on the same port alone.
type gogoCodec struct{}

func init() { encoding.RegisterCodecV2(gogoCodec{}) }

// gogoMessage is what the generator gives each type of package messages.
type gogoMessage interface {
	// Marshal encodes the message into a new slice, which belongs to the caller.
	Marshal() ([]byte, error)
	// Unmarshal decodes into the message, which should be empty. It copies what it keeps, so the
	// caller may reuse the bytes.
	Unmarshal([]byte) error
}

func (gogoCodec) Name() string { return "muster" }

func (gogoCodec) Marshal(v any) (mem.BufferSlice, error) {
	message, ok := v.(gogoMessage)
	if !ok {
		return nil, fmt.Errorf("%T is not a gogo message", v)
	}
	data, err := message.Marshal()
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (gogoCodec) Unmarshal(data mem.BufferSlice, v any) error {
	message, ok := v.(gogoMessage)
	if !ok {
		return fmt.Errorf("%T is not a gogo message", v)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free() // generated code copies whatever it keeps
	return messages.Decode(message, buffer.ReadOnlyData())
}
