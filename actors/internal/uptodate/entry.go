package uptodate

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
)

// An entry is what is known of one task: a version of 8 bytes, and then digests of 8 bytes each. An
// entry with no digests erases those before it. The empty entry stands for none.
type entry string

// The places of an entry's digests. The stamps of the inputs and then of the outputs come last.
const (
	commandDigest = iota
	variablesDigest
	namesDigest
	parentsDigest
	firstStamp
)

const wordBytes = 8

func newEntry(version uint64, digests []digest) entry {
	text := binary.LittleEndian.AppendUint64(make([]byte, 0, wordBytes*(1+len(digests))), version)
	for _, d := range digests {
		text = binary.LittleEndian.AppendUint64(text, uint64(d))
	}
	return entry(text)
}

func (e entry) word(i int) uint64 {
	if len(e) < wordBytes*(i+1) {
		return 0
	}
	return binary.LittleEndian.Uint64([]byte(e[wordBytes*i:][:wordBytes]))
}

func (e entry) version() uint64     { return e.word(0) }
func (e entry) digest(i int) digest { return digest(e.word(1 + i)) }
func (e entry) digests() int        { return len(e)/wordBytes - 1 }
func (e entry) succeeded() bool     { return e.digests() > 0 }

// replaces orders the entries of one task, the same way in whatever order they are read. Of two with
// one version, an erasure wins: it is a prefix of the other.
func (e entry) replaces(other entry) bool {
	return other == "" || e.version() > other.version() || e.version() == other.version() && e < other
}

// A log is a series of frames. A frame's header has four numbers of 4 bytes: the length of its body, that
// length inverted, a checksum of all that follows, and the length of the key. The body is a key and an entry.
// The inverted length tells a damaged length from a frame that is still being written.
const (
	checksumAt  = 8
	keyLengthAt = 12
	headerBytes = 16
)

var errDamaged = errors.New("it is damaged")

func appendFrame(log []byte, key string, e entry) []byte {
	start, length := len(log), uint32(len(key)+len(e))
	for _, number := range [...]uint32{length, ^length, 0, uint32(len(key))} {
		log = binary.LittleEndian.AppendUint32(log, number)
	}
	log = append(append(log, key...), e...)
	binary.LittleEndian.PutUint32(log[start+checksumAt:], crc32.ChecksumIEEE(log[start+keyLengthAt:]))
	return log
}

// readFrames passes on each whole frame, and returns how many bytes those took. An unfinished frame at
// the end is no damage, nor are the zeros that a power loss can leave in its place.
func readFrames(log []byte, each func(key string, e entry)) (read int, err error) {
	text := string(log) // one copy, of which keys and entries are parts
	for len(log)-read >= headerBytes {
		frame := log[read:]
		number := func(at int) uint32 { return binary.LittleEndian.Uint32(frame[at:]) }
		length, keyLength := int64(number(0)), int64(number(keyLengthAt))
		switch {
		case number(0) != ^number(4) && slices.Max(frame) == 0:
			return read, nil
		case number(0) != ^number(4), length < keyLength+wordBytes:
			return read, errDamaged
		case int64(len(frame)) < headerBytes+length:
			return read, nil
		case crc32.ChecksumIEEE(frame[keyLengthAt:headerBytes+length]) != number(checksumAt):
			return read, errDamaged
		}
		body := text[read+headerBytes:][:length]
		each(body[:keyLength], entry(body[keyLength:]))
		read += headerBytes + int(length)
	}
	return read, nil
}
