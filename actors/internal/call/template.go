package call

import (
	"encoding/binary"
	"errors"
	"math"
)

// A Template is the argument of a call that takes the results of other calls. It is a CBOR array of
// indefinite length, in which a byte string stands for its bytes and a number for so many of the
// results, in their order. Put end to end, they are the encoded argument. For example, a slice of
// three results is the head of a CBOR array of three, and then the number 3.
//
// A call whose argument is just one result has no template. The zero value is ready for use.
type Template struct {
	items []byte
	// literal or results, but never both, is the last item, which may still grow.
	literal []byte
	results uint64
}

// What the first byte of a CBOR item says (RFC 8949, section 3).
const (
	cborNumber, cborBytes, cborArray = 0 << 5, 2 << 5, 4 << 5
	cborTypeMask                     = 7 << 5
	// Below this, the rest of the byte is the item's number or length. From it on, 1, 2, 4 or 8 bytes follow.
	cborOneByte             = 24
	cborOpenArray, cborStop = 0x9f, 0xff
)

// Literal adds an encoded value.
func (t *Template) Literal(encoded []byte) {
	t.endResults()
	t.literal = append(t.literal, encoded...)
}

// Array begins an array, whose elements are added next.
func (t *Template) Array(length int) {
	t.endResults()
	t.literal = appendHead(t.literal, cborArray, uint64(length))
}

// Result adds the next result.
func (t *Template) Result() {
	t.endLiteral()
	t.results++
}

// Plain returns the argument itself, if no result was added.
func (t *Template) Plain() []byte { return t.literal }

// Encode ends the template.
func (t *Template) Encode() []byte {
	if t.items == nil && t.results == 1 {
		return nil
	}
	t.endLiteral()
	t.endResults()
	return append(t.items, cborStop)
}

func (t *Template) endLiteral() {
	if len(t.literal) > 0 {
		t.beginItem(cborBytes, uint64(len(t.literal)))
		t.items, t.literal = append(t.items, t.literal...), t.literal[:0]
	}
}

func (t *Template) endResults() {
	if t.results > 0 {
		t.beginItem(cborNumber, t.results)
		t.results = 0
	}
}

func (t *Template) beginItem(kind byte, n uint64) {
	if t.items == nil {
		t.items = append(make([]byte, 0, 16), cborOpenArray)
	}
	t.items = appendHead(t.items, kind, n)
}

func appendHead(b []byte, kind byte, n uint64) []byte {
	switch {
	case n < cborOneByte:
		return append(b, kind|byte(n))
	case n <= math.MaxUint8:
		return append(b, kind|cborOneByte, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(b, kind|(cborOneByte+1)), uint16(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(b, kind|(cborOneByte+2)), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(b, kind|(cborOneByte+3)), n)
}

// cutHead is the reverse of appendHead. b is not empty.
func cutHead(b []byte) (kind byte, n uint64, rest []byte, ok bool) {
	kind, n, rest = b[0]&cborTypeMask, uint64(b[0]&^cborTypeMask), b[1:]
	if n < cborOneByte {
		return kind, n, rest, true
	}
	width := 1 << (n - cborOneByte)
	if width > 8 || width > len(rest) {
		return 0, 0, nil, false
	}
	n = 0
	for _, next := range rest[:width] {
		n = n<<8 | uint64(next)
	}
	return kind, n, rest[width:], true
}

var errTemplate = errors.New("its argument does not fit the results that it takes")

// Fill puts results into an encoded Template, and returns the argument.
func Fill(template []byte, results [][]byte) ([]byte, error) {
	if len(template) == 0 && len(results) == 1 {
		return results[0], nil
	}
	if len(template) < 2 || template[0] != cborOpenArray || template[len(template)-1] != cborStop {
		return nil, errTemplate
	}
	size := len(template)
	for _, result := range results {
		size += len(result)
	}
	argument := make([]byte, 0, size)
	for items := template[1 : len(template)-1]; len(items) > 0; {
		kind, n, rest, ok := cutHead(items)
		switch {
		case ok && kind == cborBytes && n <= uint64(len(rest)):
			argument, items = append(argument, rest[:n]...), rest[n:]
		case ok && kind == cborNumber && n <= uint64(len(results)):
			for _, result := range results[:n] {
				argument = append(argument, result...)
			}
			results, items = results[n:], rest
		default:
			return nil, errTemplate
		}
	}
	if len(results) > 0 {
		return nil, errTemplate
	}
	return argument, nil
}
