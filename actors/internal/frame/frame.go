// Package frame is the framing between muster and Python processes: the program that calls, and the
// workers. _frames.py in the Python package is its other side.
//
// A frame is a kind (1 byte), the lengths of its head (4) and body (8), a head in JSON, and a body of
// bytes. Integers are little-endian. The head may be empty, as it is wherever speed matters.
package frame

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
)

// Protocol changes whenever the two sides would misread each other.
const Protocol = 1

const (
	headerBytes = 13
	// maxHead fits the numbers of several million parents.
	maxHead     = 64 << 20
	bufferBytes = 64 << 10
)

// Kind says what a frame means. Each pair of processes has its own.
type Kind byte

// Frame is valid until the next one is read.
type Frame struct {
	Kind Kind
	Head []byte
	// Size is the length of the body, which Body reads.
	Size int64
	Body io.Reader
}

// Decode reads the head into a struct, which an empty head leaves as it is.
func (f *Frame) Decode(head any) error {
	if len(f.Head) == 0 {
		return nil
	}
	return json.Unmarshal(f.Head, head)
}

// Bytes reads a body of at most limit bytes. It reuses the memory of buffer, which may be nil.
func (f *Frame) Bytes(buffer []byte, limit int64) ([]byte, error) {
	if f.Size > limit {
		return nil, fmt.Errorf("a frame of kind %q has %d bytes, over the limit of %d", f.Kind, f.Size, limit)
	}
	if int64(cap(buffer)) < f.Size {
		buffer = make([]byte, f.Size)
	}
	_, err := io.ReadFull(f.Body, buffer[:f.Size])
	return buffer[:f.Size], err
}

// Reader reads frames from a stream.
type Reader struct {
	stream *bufio.Reader
	body   body
	frame  Frame
	header [headerBytes]byte
}

// NewReader reads ahead, so nothing else may read the stream.
func NewReader(stream io.Reader) *Reader {
	r := &Reader{stream: bufio.NewReaderSize(stream, bufferBytes)}
	r.body.stream = r.stream
	r.frame.Body = &r.body
	return r
}

// HasData reports whether some of the next frame has been read ahead.
func (r *Reader) HasData() bool { return r.stream.Buffered() > 0 }

// Next skips what is left of the last frame and reads another. It returns io.EOF only between frames.
func (r *Reader) Next() (*Frame, error) {
	if r.body.left > 0 {
		if _, err := io.Copy(io.Discard, &r.body); err != nil {
			return nil, err
		}
	}
	if _, err := io.ReadFull(r.stream, r.header[:]); err != nil {
		return nil, err
	}
	headSize, size := binary.LittleEndian.Uint32(r.header[1:]), binary.LittleEndian.Uint64(r.header[5:])
	if headSize > maxHead || size > math.MaxInt64 {
		return nil, errors.New("a frame is garbled")
	}
	f := &r.frame
	f.Kind, f.Size, r.body.left = Kind(r.header[0]), int64(headSize), int64(headSize)
	var err error
	if f.Head, err = f.Bytes(f.Head, maxHead); err != nil {
		return nil, err
	}
	f.Size, r.body.left = int64(size), int64(size)
	return f, nil
}

// body is like io.LimitedReader, except that a stream which ends early is an error.
type body struct {
	stream *bufio.Reader
	left   int64
}

func (b *body) Read(into []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.stream.Read(into[:min(int64(len(into)), b.left)])
	if b.left -= int64(n); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Append appends all of a frame but its body, which must follow. head is nil, or a value that JSON can encode.
func Append(to []byte, kind Kind, head any, size int64) []byte {
	var encoded []byte
	if head != nil {
		var err error
		if encoded, err = json.Marshal(head); err != nil {
			panic(fmt.Sprintf("frame: a head of kind %q cannot be encoded: %v", kind, err))
		}
	}
	to = binary.LittleEndian.AppendUint32(append(to, byte(kind)), uint32(len(encoded)))
	return append(binary.LittleEndian.AppendUint64(to, uint64(size)), encoded...)
}
