package store

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/internal/shortage"
)

// A spool is a blob in an unlinked file, which it leaves with its last user.
type spool struct {
	name         string
	file         *spoolFile
	offset, size int64
	users        int
}

// spools is what the jobs of a Memory store share.
type spools struct {
	// mu guards every spool and every memoryBlobs.
	mu        sync.Mutex
	byContent map[string]*spool
	// unused has the files to close once mu is free, as closing a large one takes a while.
	unused []*spool
	files  spoolFiles
}

func (s *spools) unlock() {
	unused := s.unused
	s.unused = nil
	s.mu.Unlock()
	for _, sp := range unused {
		freed := shortage.Freeing(sp.size)
		s.files.leave(sp.file, sp.offset, sp.size)
		freed()
	}
}

func (s *spools) leave(sp *spool) {
	if sp.users--; sp.users > 0 {
		return
	}
	if s.byContent[sp.name] == sp {
		delete(s.byContent, sp.name)
	}
	s.unused = append(s.unused, sp)
}

type memoryBlobs struct {
	spools *spools
	held   map[string]*heldBlob
	// bytes is the size of those.
	bytes     int64
	arguments arguments
	ended     bool
	// adopted is the size of the held blobs that tasks have handed over, whether or not a result names them yet.
	adopted atomic.Int64
	// activeAt is when the job last got a blob or a record, or nil.
	activeAt atomic.Pointer[time.Time]
}

type heldBlob struct {
	*spool
	// claims counts the unconsumed records that name the blob, and promises those yet to come.
	claims, promises int
	adopted          bool
}

func (b *memoryBlobs) put(name string, r io.Reader) error {
	if have, err := b.link(name); have || err != nil {
		return err
	}
	file, err := shortage.NewBlobFile()
	if err != nil {
		return markFull(err)
	}
	if _, err = io.Copy(file, r); err == nil {
		err = b.keep(name, file, false)
	}
	if shortage.IsNoSpace(err) {
		shortage.NoteTempFull()
	}
	if err != nil {
		_ = file.Close()
	}
	return markFull(err)
}

func (b *memoryBlobs) adopt(name string, file *os.File) error { return b.keep(name, file, true) }

func (b *memoryBlobs) keep(name string, file *os.File, adopted bool) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	s, sp := b.spools, &spool{name: name, size: info.Size()}
	sp.file, sp.offset = s.files.take(file, sp.size)
	b.noteActivity()
	s.mu.Lock()
	defer s.unlock()
	if b.ended {
		s.unused = append(s.unused, sp) // the caller closes the file once more, which does no harm
		return ErrEnded
	}
	if b.promise(name) {
		s.unused = append(s.unused, sp)
		return nil
	}
	if IsShared(name) {
		if s.byContent == nil {
			s.byContent = map[string]*spool{}
		}
		s.byContent[name] = sp
	}
	b.hold(sp)
	if adopted {
		b.held[name].adopted = true
		b.adopted.Add(sp.size)
	}
	return nil
}

func (b *memoryBlobs) noteActivity() { b.activeAt.Store(new(time.Now())) }

func (b *memoryBlobs) link(name string) (bool, error) {
	b.spools.mu.Lock()
	defer b.spools.unlock()
	if b.ended {
		return false, ErrEnded
	}
	return b.promise(name), nil
}

// promise keeps a blob that is here already for one more record.
func (b *memoryBlobs) promise(name string) bool {
	held, shared := b.held[name], b.spools.byContent[name]
	switch {
	case held == nil && shared == nil:
		return false
	case held == nil:
		b.hold(shared)
	case shared != nil:
		held.promises++
	}
	return true
}

func (b *memoryBlobs) hold(sp *spool) {
	if b.held == nil {
		b.held = map[string]*heldBlob{}
	}
	sp.users++
	b.bytes += sp.size
	b.arguments.add(sp.name, sp.size)
	b.held[sp.name] = &heldBlob{spool: sp, promises: 1}
}

// update changes the counts of the named blobs, and frees those that nothing needs any more.
func (b *memoryBlobs) update(change func(*heldBlob), names ...string) {
	b.spools.mu.Lock()
	defer b.spools.unlock()
	for _, name := range names {
		if held := b.held[name]; held != nil {
			change(held)
			b.freeIfUnneeded(held)
		}
	}
}

func (b *memoryBlobs) freeIfUnneeded(held *heldBlob) {
	if held.claims <= 0 && (held.promises <= 0 || b.ended) {
		if held.adopted {
			b.adopted.Add(-held.size)
		}
		delete(b.held, held.name)
		b.bytes -= held.size
		b.arguments.remove(held.name)
		b.spools.leave(held.spool)
	}
}

func (b *memoryBlobs) claim(name string) {
	b.update(func(held *heldBlob) { held.claims, held.promises = held.claims+1, max(0, held.promises-1) }, name)
}

func (b *memoryBlobs) discard(name string) {
	b.update(func(held *heldBlob) { held.promises = max(0, held.promises-1) }, name)
}

func (b *memoryBlobs) free(name string) {
	if !IsShared(name) {
		b.update(func(held *heldBlob) { held.claims, held.promises = 0, 0 }, name)
	}
}

func (b *memoryBlobs) release(names []string) {
	if len(names) > 0 {
		b.update(func(held *heldBlob) { held.claims-- }, names...)
	}
}

func (b *memoryBlobs) size(names []string) (total int64) {
	b.update(func(held *heldBlob) { total += held.size }, names...)
	return total
}

func (b *memoryBlobs) names() []string {
	b.spools.mu.Lock()
	defer b.spools.unlock()
	return slices.Collect(maps.Keys(b.held))
}

func (b *memoryBlobs) wantsClaims() bool {
	b.spools.mu.Lock()
	defer b.spools.unlock()
	return len(b.held) > 0
}

func (b *memoryBlobs) setEnded(ended bool) {
	b.spools.mu.Lock()
	defer b.spools.unlock()
	b.ended = ended
	for _, held := range b.held {
		b.freeIfUnneeded(held)
	}
}

func (b *memoryBlobs) close() {
	b.spools.mu.Lock()
	defer b.spools.unlock()
	for _, held := range b.held {
		b.spools.leave(held.spool)
	}
	b.held, b.bytes, b.arguments, b.ended = nil, 0, arguments{}, true
	b.adopted.Store(0)
}

func (b *memoryBlobs) open(name string) (Blob, error) {
	s := b.spools
	s.mu.Lock()
	defer s.unlock()
	held := b.held[name]
	if held == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoBlob, name)
	}
	held.users++
	return &openSpool{io.NewSectionReader(held.file, held.offset, held.size), sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.unlock()
		s.leave(held.spool)
	})}, nil
}

type openSpool struct {
	*io.SectionReader
	leave func()
}

func (o *openSpool) Close() error {
	o.leave()
	return nil
}
