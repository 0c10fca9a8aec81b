package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"
	"slices"
	"sync"
)

const (
	// headerSize covers a record's checksum, the length of its payload and its kind.
	headerSize = 9
	maxPayload = 256 << 20
	// pooledBytes keeps one huge batch from staying allocated.
	pooledBytes = 4 << 20
)

type kind byte

const (
	kindSpec kind = iota + 1
	kindTasks
	kindSeal
	kindResult
	kindEnd
	kindIndex
	// kindChange is new in format 2.
	kindChange
)

var (
	// castagnoli is made on first use, since that would add a fiftieth to the time of a short local run.
	castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

	errShort     = errors.New("a record is cut short")
	errChecksum  = errors.New("a record fails its checksum")
	errMalformed = errors.New("a record is malformed")
)

// A record is one entry of a job's log.
type record struct {
	kind    kind
	offset  uint64
	payload []byte
}

func (r record) size() uint64 { return headerSize + uint64(len(r.payload)) }
func (r record) end() uint64  { return r.offset + r.size() }

// An allowance says how far past the limits a write may go.
type allowance int

const (
	withinLimit allowance = iota
	pastLimit
	// fromReserve also spends the space that is set aside for a full disk.
	fromReserve
)

// A recordLog holds the records of one job.
type recordLog interface {
	// append writes whole records at the log's end, or nothing. It does not keep data.
	append(offset uint64, data []byte, allowed allowance) error
	// records yields the records in [from, to) that the log holds, and stops after an error.
	// A payload is valid until the next is yielded.
	records(from, to uint64) iter.Seq2[record, error]
}

// checksum depends on the job and the offset, so that sound bytes in the wrong place fail it.
func checksum(job, offset uint64, data []byte) uint32 {
	return crc32.Update(uint32(job)*0x9e3779b1^uint32(offset), castagnoli(), data)
}

// recordSize is the length that the record at the start of data claims, or at least a header's.
func recordSize(data []byte) uint64 {
	if len(data) < headerSize {
		return headerSize
	}
	return headerSize + uint64(binary.LittleEndian.Uint32(data[4:]))
}

// cutRecord is the record at the start of data, which must hold all of it.
func cutRecord(offset uint64, data []byte) record {
	return record{kind: kind(data[8]), offset: offset, payload: data[headerSize:recordSize(data)]}
}

// parseRecord checks and returns the record at the start of data.
func parseRecord(job, offset uint64, data []byte) (record, error) {
	size := recordSize(data)
	switch {
	case size > headerSize+maxPayload:
		return record{}, errChecksum
	case size > uint64(len(data)):
		return record{}, errShort
	case data[8] == 0 || binary.LittleEndian.Uint32(data) != checksum(job, offset, data[4:size]):
		return record{}, errChecksum
	}
	return cutRecord(offset, data), nil
}

// A batch is records on their way into a log, in one write.
type batch struct {
	job, offset uint64
	data        []byte
	// start is where the open record begins.
	start int
	// inMemory leaves the checksums out, since only what comes from a disk is checked.
	inMemory bool
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// newBatch starts a write to the end of the job's log.
func (j *Job) newBatch() *batch {
	b := batches.Get().(*batch)
	*b = batch{job: j.id, offset: j.state.length, data: b.data[:0], inMemory: j.backlog != nil}
	return b
}

func (b *batch) free() {
	if cap(b.data) <= pooledBytes {
		batches.Put(b)
	}
}

func (b *batch) begin(k kind) {
	b.start = len(b.data)
	b.data = append(b.data, 0, 0, 0, 0, 0, 0, 0, 0, byte(k))
}

func (b *batch) number(n uint64) { b.data = binary.AppendUvarint(b.data, n) }

func (b *batch) text(s string) {
	b.number(uint64(len(s)))
	b.data = append(b.data, s...)
}

// message adds a protobuf message of a known size. Unless its size comes first, it takes the rest of its record.
func (b *batch) message(size int, marshal func([]byte) (int, error)) {
	start := len(b.data)
	b.data = slices.Grow(b.data, size)[:start+size]
	_, _ = marshal(b.data[start:]) // no stored message has a member that can fail
}

func (b *batch) finish() {
	data := b.data[b.start:]
	binary.LittleEndian.PutUint32(data[4:], uint32(len(data)-headerSize))
	if !b.inMemory {
		binary.LittleEndian.PutUint32(data, checksum(b.job, b.offset+uint64(b.start), data[4:]))
	}
}

func (b *batch) records() iter.Seq[record] {
	return func(yield func(record) bool) {
		for at := uint64(0); at < uint64(len(b.data)); {
			rec := cutRecord(b.offset+at, b.data[at:])
			if !yield(rec) {
				return
			}
			at += rec.size()
		}
	}
}

// fields reads a payload. After a malformed field, err is set and the rest read as zero.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) fail() { f.rest, f.err = nil, errMalformed }

func (f *fields) number() uint64 {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 {
		f.fail()
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

// count reads the number of things that follow, each of at least a byte.
func (f *fields) count() uint64 {
	n := f.number()
	if n > uint64(len(f.rest)) {
		f.fail()
		return 0
	}
	return n
}

func (f *fields) bytes() []byte {
	n := f.count()
	data := f.rest[:n:n]
	f.rest = f.rest[n:]
	return data
}

func (f *fields) message(unmarshal func([]byte) error) error {
	if f.err == nil && unmarshal(f.rest) != nil {
		f.fail()
	}
	return f.err
}
