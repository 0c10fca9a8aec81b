package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
)

// BlockOptions say how a stream is cut into blocks of whole records.
type BlockOptions struct {
	Size int // bytes that a block holds at most, unless one record is longer
	// Records part where RecordEnd is followed by RecordStart. With neither, a block ends at any byte.
	RecordStart, RecordEnd string
	Lines                  int  // a record is this many lines instead
	Records                int  // a block is this many records, whatever their size
	HeaderLines            int  // the first lines begin every block
	SkipFirst              bool // the first line is dropped
	RemoveSeparators       bool
}

// Blocks cuts a stream into the standard input of tasks.
type Blocks struct {
	source   io.Reader
	o        BlockOptions
	boundary []byte
	perUnit  int // boundaries in the smallest piece that may be cut off
	header   []byte
	buffer   []byte
	begun    bool
	ended    bool
}

// NewBlocks reads blocks from source.
func NewBlocks(source io.Reader, o BlockOptions) *Blocks {
	if o.Lines > 0 {
		o.RecordStart, o.RecordEnd = "", "\n"
	}
	return &Blocks{source: source, o: o, boundary: []byte(o.RecordEnd + o.RecordStart), perUnit: max(1, o.Lines)}
}

// Next returns the next block, which the caller may keep, or io.EOF.
func (b *Blocks) Next() ([]byte, error) {
	if !b.begun {
		b.begun = true
		if err := b.readHeader(); err != nil {
			return nil, err
		}
	}
	end, err := b.findEnd()
	if err != nil {
		return nil, err
	}
	if end == 0 {
		return nil, io.EOF
	}
	block := b.take(end)
	if b.o.RemoveSeparators {
		block = bytes.TrimSuffix(bytes.TrimPrefix(block, []byte(b.o.RecordStart)), []byte(b.o.RecordEnd))
		block = bytes.ReplaceAll(block, b.boundary, nil)
	}
	if len(b.header) > 0 {
		block = slices.Concat(b.header, block)
	}
	return block, nil
}

func (b *Blocks) readHeader() error {
	newline := []byte("\n")
	if b.o.SkipFirst {
		end, err := b.after(1, newline, 1)
		if err != nil {
			return err
		}
		b.take(end)
	}
	end, err := b.after(b.o.HeaderLines, newline, 1)
	b.header = b.take(end)
	return err
}

func (b *Blocks) take(n int) []byte {
	taken := b.buffer[:n:n]
	b.buffer = b.buffer[n:]
	return taken
}

// findEnd reads until the end of the next block is known.
func (b *Blocks) findEnd() (int, error) {
	cut := len(b.o.RecordEnd)
	if b.o.Records > 0 && len(b.boundary) > 0 {
		return b.after(min(b.o.Records, MaxBlock)*min(b.perUnit, MaxBlock), b.boundary, cut)
	}
	for len(b.buffer) < b.o.Size && !b.ended {
		if err := b.fill(b.o.Size); err != nil {
			return 0, err
		}
	}
	window := b.buffer[:min(len(b.buffer), b.o.Size)]
	// As in GNU parallel, the lines that are too few for a last record make a block of their own.
	if len(b.boundary) == 0 || len(window) < b.o.Size && b.perUnit == 1 {
		return len(window), nil
	}
	last := bytes.LastIndex(window, b.boundary)
	if b.perUnit > 1 {
		for spare := bytes.Count(window, b.boundary) % b.perUnit; spare > 0; spare-- {
			last = bytes.LastIndex(window[:last], b.boundary)
		}
	}
	if last >= 0 && last+cut > 0 {
		return last + cut, nil
	}
	return b.after(b.perUnit, b.boundary, cut)
}

// after returns where the nth record ends, or the stream if that is sooner. A record ends cut bytes
// into a boundary.
func (b *Blocks) after(n int, boundary []byte, cut int) (int, error) {
	end, from := 0, 0
	for n > 0 {
		if i := bytes.Index(b.buffer[from:], boundary); i >= 0 {
			if end = from + i + cut; end > 0 {
				n--
			}
			from += i + len(boundary)
			continue
		}
		if b.ended {
			return len(b.buffer), nil
		}
		if len(b.buffer) >= MaxBlock {
			return 0, fmt.Errorf("a block of --pipe has passed the limit of %d bytes with no end; check --recstart and --recend, or lower -N", MaxBlock)
		}
		from = max(from, len(b.buffer)-len(boundary)+1)
		if err := b.fill(0); err != nil {
			return 0, err
		}
	}
	return end, nil
}

// fill reads once. Blocks are slices of the buffer, so a full buffer is replaced, never reused.
func (b *Blocks) fill(expected int) error {
	if len(b.buffer) == cap(b.buffer) {
		size := max(2*len(b.buffer), readSize)
		if expected > 0 {
			// A large block size costs its memory only when there is input to fill it.
			size = max(min(expected, max(size, 16<<20)), readSize)
		}
		if size > MaxBlock/4 {
			// One last step, since each copy needs room beside the original. Blocks that were sent make room first.
			if expected == 0 || expected > MaxBlock/2 {
				size = MaxBlock + readSize
			}
			runtime.GC()
		}
		b.buffer = append(make([]byte, 0, size), b.buffer...)
	}
	n, err := b.source.Read(b.buffer[len(b.buffer):cap(b.buffer)])
	b.buffer = b.buffer[:len(b.buffer)+n]
	if b.ended = err != nil; b.ended && !errors.Is(err, io.EOF) {
		return fmt.Errorf("cannot read the input of --pipe: %w", cause(err))
	}
	return nil
}
