package store

import (
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster/muster/messages"
)

// The numbers of the fields of TaskResult, AttemptID, Outcome and Holding in job.proto.
const (
	resultID, resultStarted, resultOutcome, resultHeld = 3, 9, 10, 12
	heldCPUs, heldMemory, heldGPUs                     = 1, 2, 3
	idEpoch, idSerial                                  = 1, 2
	outcomeCause, outcomeDuration                      = 1, 5
)

// decode reads the payload of a result. Unlike TaskResult.Unmarshal it copies no input or output
// and allocates nothing, which matters for a log of ten million tasks.
func (a *AttemptStep) decode(payload []byte) error {
	result, err := decodeResult(payload)
	var top, id, outcome wireFields
	if err != nil || !top.read(result.encoded) || !id.read(top.nested(resultID)) || !outcome.read(top.nested(resultOutcome)) {
		return errMalformed
	}
	*a = AttemptStep{
		ID:      messages.AttemptID{Epoch: uint32(id.numbers[idEpoch]), Serial: id.numbers[idSerial]},
		Started: int64(top.numbers[resultStarted]), Duration: time.Duration(outcome.numbers[outcomeDuration]), Cause: messages.Cause(outcome.numbers[outcomeCause]),
	}
	if encoded := top.nested(resultHeld); encoded != nil {
		var held wireFields
		if !held.read(encoded) {
			return errMalformed
		}
		a.Held = messages.Holding{CPUs: int32(held.numbers[heldCPUs]), Memory: held.numbers[heldMemory], GPUs: math.Float64frombits(held.numbers[heldGPUs])}
	}
	return nil
}

// wireFields has the low-numbered fields of a protobuf message. For a field of bytes, numbers has
// its length and starts its place in data.
type wireFields struct {
	data    []byte
	numbers [resultHeld + 1]uint64
	starts  [resultHeld + 1]uint32
}

func (w *wireFields) read(data []byte) (sound bool) {
	w.data = data
	for at := 0; at < len(data); {
		field, wireType, size := protowire.ConsumeTag(data[at:])
		if size < 0 {
			return false
		}
		at += size
		var value uint64
		start := 0
		switch wireType {
		case protowire.VarintType:
			value, size = protowire.ConsumeVarint(data[at:])
		case protowire.Fixed64Type:
			value, size = protowire.ConsumeFixed64(data[at:])
		case protowire.Fixed32Type:
			var short uint32
			short, size = protowire.ConsumeFixed32(data[at:])
			value = uint64(short)
		case protowire.BytesType:
			var content []byte
			content, size = protowire.ConsumeBytes(data[at:])
			value, start = uint64(len(content)), at+size-len(content)
		default:
			return false
		}
		if size < 0 {
			return false
		}
		at += size
		if int(field) < len(w.numbers) {
			w.numbers[field], w.starts[field] = value, uint32(start)
		}
	}
	return true
}

// nested is the content of a field of bytes, or nil.
func (w *wireFields) nested(field int) []byte {
	if w.starts[field] == 0 {
		return nil
	}
	return w.data[w.starts[field]:][:w.numbers[field]]
}
