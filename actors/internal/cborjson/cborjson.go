// Package cborjson shows CBOR, in which a Go function's arguments and results travel, as JSON.
//
// What JSON lacks becomes a string: bytes in base64, a time in RFC 3339, "NaN", "Infinity" and
// "-Infinity", and a map's key that is not one already. Integers keep all their digits.
package cborjson

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// The first byte of an item has its major type in the top three bits, and in the others a small
// number or the size of the number that follows (RFC 8949, section 3).
const (
	majorArray, majorMap, majorTag = 4, 5, 6

	oneByteFollows, indefinite = 24, 31

	lastKnownTag = 0xc3 // tags 0 and 1 are times, 2 and 3 are big integers
	float32Head  = 0xfa
	breakByte    = 0xff // ends an item of indefinite length
)

// Convert returns one line of JSON. The mode decides which data is acceptable.
//
// It walks arrays and maps itself, and leaves all else to the library. Decoding them into Go values
// would lose the order of members, and fail for a key that is an array or a struct.
func Convert(mode cbor.DecMode, data []byte) ([]byte, error) {
	if err := mode.Wellformed(data); err != nil {
		return nil, err
	}
	c := &converter{mode: mode, rest: data}
	c.encoder = json.NewEncoder(&c.out)
	c.encoder.SetEscapeHTML(false)
	if err := c.item(); err != nil {
		return nil, err
	}
	return c.out.Bytes(), nil
}

// converter reads data that is known to be well-formed.
type converter struct {
	mode    cbor.DecMode
	rest    []byte
	out     bytes.Buffer
	encoder *json.Encoder
}

func (c *converter) item() error {
	switch c.skipTags() {
	case majorArray:
		return c.list('[', ']', c.item)
	case majorMap:
		return c.list('{', '}', c.member)
	}
	return c.scalar()
}

// skipTags passes the tags that mean nothing to the library, and returns the major type that follows.
func (c *converter) skipTags() byte {
	for c.rest[0]>>5 == majorTag && c.rest[0] > lastKnownTag {
		c.head()
	}
	return c.rest[0] >> 5
}

// head consumes the start of an array, a map or a tag, and returns its number, or -1 for an indefinite length.
func (c *converter) head() (number int) {
	info := c.rest[0] & 0x1f
	c.rest = c.rest[1:]
	switch {
	case info < oneByteFollows:
		return int(info)
	case info == indefinite:
		return -1
	}
	size := 1 << (info - oneByteFollows)
	for _, b := range c.rest[:size] {
		number = number<<8 | int(b)
	}
	c.rest = c.rest[size:]
	return number
}

func (c *converter) list(opening, closing byte, element func() error) error {
	c.out.WriteByte(opening)
	for i, length := 0, c.head(); i != length; i++ {
		if c.rest[0] == breakByte {
			c.rest = c.rest[1:]
			break
		}
		if i > 0 {
			c.out.WriteByte(',')
		}
		if err := element(); err != nil {
			return err
		}
	}
	return c.out.WriteByte(closing)
}

func (c *converter) member() error {
	if err := c.key(); err != nil {
		return err
	}
	c.out.WriteByte(':')
	return c.item()
}

func (c *converter) key() error {
	if major := c.skipTags(); major == majorArray || major == majorMap {
		// Diagnostic notation reads like JSON, and its keys need no quotes that would have to be escaped again.
		var raw cbor.RawMessage
		if err := c.decode(&raw); err != nil {
			return err
		}
		if text, err := cbor.Diagnose(raw); err == nil {
			return c.write(text)
		}
		return c.write([]byte(raw))
	}
	start := c.out.Len()
	if err := c.scalar(); err != nil || c.out.Bytes()[start] == '"' {
		return err
	}
	text := string(c.out.Bytes()[start:])
	c.out.Truncate(start)
	return c.write(text)
}

func (c *converter) scalar() error {
	single := c.rest[0] == float32Head
	var value any
	if err := c.decode(&value); err != nil {
		return err
	}
	switch v := value.(type) {
	case float64:
		value = finite(v, single)
	case big.Int:
		value = &v
	case time.Time:
		value = v.Format(time.RFC3339Nano)
	}
	return c.write(value)
}

func finite(f float64, single bool) any {
	switch {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case single: // as a float64, 0.1 would read 0.10000000149011612
		return float32(f)
	}
	return f
}

func (c *converter) decode(into any) (err error) {
	c.rest, err = c.mode.UnmarshalFirst(c.rest, into)
	return err
}

func (c *converter) write(value any) error {
	if err := c.encoder.Encode(value); err != nil {
		return err
	}
	c.out.Truncate(c.out.Len() - len("\n"))
	return nil
}
