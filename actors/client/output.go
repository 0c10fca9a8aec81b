package client

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/muster/muster/actors/internal/cborjson"
	"github.com/muster/muster/messages"
)

// JSON shows a Go function's argument or result as one line of JSON. What JSON lacks becomes a string: bytes
// in base64, a time, "NaN", "Infinity", "-Infinity", and a map's key of any type. An empty output is null.
func (o Output) JSON(ctx context.Context) ([]byte, error) {
	if o.Len() == 0 {
		return []byte("null"), nil
	}
	data, err := o.Bytes(ctx)
	if err != nil {
		return nil, err
	}
	return cborjson.Convert(decoder(), data)
}

// Tail reads backwards in windows that double from the first size up to the largest.
const firstWindow, largestWindow = 64 << 10, 4 << 20

// Tail is the last so many lines of the output, whatever was given to ResultOptions.Live. A last line needs no
// line end to count. It fetches little more than those lines.
func (o Output) Tail(ctx context.Context, lines int) (Output, error) {
	o.ahead = o.ahead.tails()
	tail := o
	tail.from = o.data.Len()
	if lines > 0 && o.Len() > 0 {
		var err error
		if tail.from, err = o.startOfLastLines(ctx, lines); err != nil {
			return Output{}, err
		}
	}
	tail.shown = tail.from
	return tail, nil
}

func (o Output) startOfLastLines(ctx context.Context, lines int) (uint64, error) {
	// The last byte belongs to the last line, even if it is a line end.
	for end, size := o.data.Len()-1, uint64(firstWindow); end > o.from; size = min(2*size, largestWindow) {
		start := end - min(size, end-o.from)
		window, err := o.between(ctx, start, end)
		if err != nil {
			return 0, err
		}
		for at := bytes.LastIndexByte(window, '\n'); at >= 0; at = bytes.LastIndexByte(window[:at], '\n') {
			if lines--; lines == 0 {
				return start + uint64(at) + 1, nil
			}
		}
		end = start
	}
	return o.from, nil
}

var errWindowFull = errors.New("the window is full")

// window is a writer that fails once it is at its capacity, which ends a download.
type window []byte

func (w *window) Write(piece []byte) (int, error) {
	n := min(len(piece), cap(*w)-len(*w))
	if *w = append(*w, piece[:n]...); len(*w) == cap(*w) {
		return n, errWindowFull
	}
	return n, nil
}

func (o Output) between(ctx context.Context, start, end uint64) ([]byte, error) {
	if o.data.Blob == "" {
		return o.data.Inline[start:end], nil
	}
	w := make(window, 0, end-start)
	o.from = start
	switch err := o.CopyTo(ctx, &w); {
	case errors.Is(err, errWindowFull):
		return w, nil
	case err == nil:
		return nil, io.ErrUnexpectedEOF
	default:
		return nil, err
	}
}

// backlogFrom is LiveOutput.Backlog for the part of a piece that starts at offset.
func backlogFrom(piece *messages.LiveOutput, offset uint64) int64 {
	end := piece.BacklogEnd
	if end == 0 { // An executor of the first release does not say, but fills its pieces for as long as it is behind.
		const fullPiece = 64 << 10
		if end = piece.Offset + uint64(len(piece.Data)) + 1; len(piece.Data) == fullPiece {
			end++
		}
	}
	return max(0, int64(end-1)-int64(offset))
}
