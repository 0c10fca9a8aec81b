package client

import (
	"math"
	"reflect"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// The modes make a value come back as it was sent: strings may hold any bytes, times keep their
// nanoseconds, and only memory limits the length of a slice or a map.
var (
	encoder = sync.OnceValue(func() cbor.EncMode {
		return valid(cbor.EncOptions{Time: cbor.TimeRFC3339Nano, Sort: cbor.SortBytewiseLexical}.EncMode())
	})
	decoder = sync.OnceValue(func() cbor.DecMode {
		return valid(cbor.DecOptions{
			UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, MaxNestedLevels: math.MaxUint16,
		}.DecMode())
	})
)

func valid[Mode any](mode Mode, err error) Mode {
	if err != nil {
		panic(err) // the options are constants
	}
	return mode
}

// codec encodes values of one type, and refuses those that would not arrive as they were sent.
type codec[T any] struct{ typeCheck }

func newCodec[T any]() codec[T] { return codec[T]{checkType(reflect.TypeFor[T]())} }

func (c codec[T]) encode(value *T) ([]byte, error) {
	switch {
	case c.refusal != nil:
		return nil, c.refusal
	case c.mayCycle:
		return encodeAcyclic(reflect.ValueOf(value))
	}
	return encoder().Marshal(value)
}

func decode[T any](data []byte, value *T) error { return decoder().Unmarshal(data, value) }
