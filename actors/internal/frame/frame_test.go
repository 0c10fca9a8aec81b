package frame

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

func TestAnUnreadBodyIsSkippedAndACutOneIsAnError(t *testing.T) {
	stream := append(Append(nil, 'a', nil, 4), "skip"...)
	stream = append(Append(stream, 'b', map[string]int{"n": 7}, 5), "cut"...)
	r := NewReader(bytes.NewReader(stream))
	if f, err := r.Next(); err != nil || f.Kind != 'a' || f.Size != 4 {
		t.Fatalf("got %+v, %v", f, err)
	}
	f, err := r.Next()
	var head struct{ N int }
	if err != nil || f.Decode(&head) != nil || head.N != 7 {
		t.Fatalf("got %+v with %+v, %v", f, head, err)
	}
	if _, err := f.Bytes(nil, 4); err == nil {
		t.Error("a body over the limit was read")
	}
	if _, err := io.ReadAll(f.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut body gave %v", err)
	}
}

// Whatever is read must be exactly the bytes of the stream.
func FuzzReader(f *testing.F) {
	f.Add(append(Append(nil, 'a', []int{1}, 2), "xy"...))
	f.Add(bytes.Repeat([]byte{0xff}, 20))
	f.Fuzz(func(t *testing.T, stream []byte) {
		r, at := NewReader(bytes.NewReader(stream)), 0
		for {
			frame, err := r.Next()
			if errors.Is(err, io.EOF) && at != len(stream) {
				t.Fatalf("the stream ended cleanly at %d of %d", at, len(stream))
			} else if err != nil {
				return
			}
			body, err := frame.Bytes(nil, int64(len(stream)))
			if err != nil {
				return
			}
			content := append(bytes.Clone(frame.Head), body...)
			if at += headerBytes; !bytes.HasPrefix(stream[at:], content) {
				t.Fatalf("the frame at %d has %q", at, content)
			}
			at += len(content)
		}
	})
}
