package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/muster/muster/messages"
)

// FormatVersion is the newest format of the state folder that this program reads. A folder stays
// in format 1 until it gets a record that needs more, so that older drivers can still open it.
const FormatVersion = 2

const (
	// catalogTitle starts the catalog of every version, so that any muster can name it.
	catalogTitle = "muster state format %d\n"
	// A cell never straddles a disk sector, so a power loss leaves it old or new.
	cellSize    = 64
	cellPayload = cellSize - 4
	// catalogStep is the least number of cells by which the catalog grows.
	catalogStep = 64
)

// A slot is what the catalog knows of a job. A free one is zero.
type slot struct {
	id uint64
	// length is how much of the log is on disk for certain.
	length uint64
	// endOffset is 0 unless the log ends with the job's end.
	runOffset, endOffset uint64
	ended                int64
	blobBytes            uint64
	keyHash              uint64
	nameHash             uint32
}

func newSlot(id uint64, spec *messages.JobSpec) slot {
	return slot{id: id, keyHash: hashText(spec.Key), nameHash: uint32(hashText(spec.Name))}
}

func hashText(text string) uint64 {
	if text == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(text))
	return binary.LittleEndian.Uint64(sum[:])
}

func (s slot) encode() []byte {
	data := make([]byte, 0, cellSize)
	for _, n := range []uint64{s.id, s.length, s.runOffset, s.endOffset, uint64(s.ended), s.blobBytes, s.keyHash} {
		data = binary.LittleEndian.AppendUint64(data, n)
	}
	return binary.LittleEndian.AppendUint32(data, s.nameHash)
}

func decodeSlot(cell []byte) slot {
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(cell[8*i:]) }
	return slot{word(0), word(1), word(2), word(3), int64(word(4)), word(5), word(6), binary.LittleEndian.Uint32(cell[56:])}
}

func encodeHeader(version int, nextID uint64, cells int) []byte {
	data := make([]byte, cellPayload, cellSize)
	copy(data, fmt.Sprintf(catalogTitle, version))
	binary.LittleEndian.PutUint64(data[32:], nextID)
	binary.LittleEndian.PutUint64(data[40:], uint64(cells))
	return data
}

func sealCell(position int, payload []byte) []byte {
	return binary.LittleEndian.AppendUint32(payload, checksum(1, uint64(position)*cellSize, payload))
}

// A catalog is a header and then a slot for each job, in cells that are overwritten in place. So it
// needs no compaction, and no free space to forget a job.
type catalog struct {
	disk    Disk
	file    *os.File
	version int
	// cells counts the cells that are on disk, the header included.
	cells int
	free  []int
	// restore has the slots that a failed removal may have freed, for the next write to put back.
	restore map[int]slot
}

// catalogContent is a catalog as it was read.
type catalogContent struct {
	version int
	// rebuilt says that it is empty although there may be jobs.
	rebuilt bool
	nextID  uint64
	// slots is by position, so the first stands for the header.
	slots []slot
}

type newerFormatError int

func (e newerFormatError) Error() string {
	return fmt.Sprintf("is in state format %d, and this muster reads up to format %d; upgrade muster, or name another folder with --state", int(e), FormatVersion)
}

func decodeCatalog(data []byte) (catalogContent, error) {
	var version int
	if _, err := fmt.Fscanf(bytes.NewReader(data), catalogTitle, &version); err == nil && version > FormatVersion {
		return catalogContent{}, newerFormatError(version)
	}
	content := catalogContent{version: max(version, 1)}
	seen := map[uint64]bool{}
	for position, cells := 0, uint64(1); uint64(position) < cells; position++ {
		if len(data) < (position+1)*cellSize {
			return content, fmt.Errorf("is cut short at byte %d", len(data))
		}
		cell := data[position*cellSize:][:cellSize]
		var s slot
		if position == 0 {
			content.nextID, cells = binary.LittleEndian.Uint64(cell[32:]), binary.LittleEndian.Uint64(cell[40:])
		} else {
			s = decodeSlot(cell)
		}
		if !bytes.Equal(cell, sealCell(position, bytes.Clone(cell[:cellPayload]))) || s.id != 0 && seen[s.id] {
			return content, fmt.Errorf("is not sound at byte %d", position*cellSize)
		}
		seen[s.id] = true
		content.slots = append(content.slots, s)
	}
	return content, nil
}

// openCatalog reads the catalog, after making an empty one for a new folder or on request.
func (f *folder) openCatalog() (catalogContent, error) {
	path, discard := f.path(catalogName), f.path(catalogName+discardSuffix)
	data, err := os.ReadFile(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return catalogContent{}, err
	}
	content, err := decodeCatalog(data)
	if _, newer := errors.AsType[newerFormatError](err); newer {
		return content, fmt.Errorf("%s %w", f.dir, err)
	}
	if missing {
		err = errors.New("is missing")
	}
	if exists(discard) || missing && !exists(f.path(jobsName)) {
		content = catalogContent{version: 1, nextID: 1, slots: make([]slot, 1)}
		// Until the logs have been read, an older driver must not take them in: it would cut them short.
		if content.rebuilt = exists(f.path(jobsName)); content.rebuilt {
			content.version = FormatVersion
		}
		if err := f.createCatalog(content.version); err != nil {
			return content, err
		}
	} else if err != nil {
		return content, damaged(path, err.Error(), "have it rebuilt from the jobs' logs by creating the file "+discard)
	}
	file, err := os.OpenFile(path, os.O_RDWR, fileMode)
	if err != nil {
		return content, err
	}
	f.catalog = &catalog{disk: f.disk, file: file, version: content.version, cells: len(content.slots), restore: map[int]slot{}}
	for position, s := range slices.Backward(content.slots) {
		if s.id == 0 && position > 0 {
			f.catalog.free = append(f.catalog.free, position)
		}
	}
	return content, nil
}

func (f *folder) createCatalog(version int) error {
	file, err := os.OpenFile(f.path(catalogName+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return markFull(err)
	}
	err = errors.Join(f.disk.WriteAt(file, sealCell(0, encodeHeader(version, 1, 1)), 0), f.disk.Sync(file), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), f.path(catalogName))
	}
	if err == nil {
		err = os.RemoveAll(f.path(catalogName + discardSuffix))
	}
	if err != nil {
		return markFull(err)
	}
	return f.syncPath(f.dir)
}

// take finds a free cell. New cells reach the disk before a header counts them.
func (c *catalog) take() (int, error) {
	if len(c.free) == 0 {
		cells := (c.cells + c.cells/8 + catalogStep) / catalogStep * catalogStep
		var data []byte
		for position := c.cells; position < cells; position++ {
			data = append(data, sealCell(position, slot{}.encode())...)
		}
		if err := c.disk.WriteAt(c.file, data, int64(c.cells)*cellSize); err != nil {
			return 0, markFull(err)
		}
		if err := c.disk.Sync(c.file); err != nil {
			return 0, markFull(err)
		}
		for position := cells - 1; position >= c.cells; position-- {
			c.free = append(c.free, position)
		}
		c.cells = cells
	}
	position := c.free[len(c.free)-1]
	c.free = c.free[:len(c.free)-1]
	return position, nil
}

// store makes slots, given by position, durable along with the next id.
func (c *catalog) store(slots map[int]slot, nextID uint64) error {
	all := maps.Clone(c.restore)
	maps.Copy(all, slots)
	for position, s := range all {
		if err := c.disk.WriteAt(c.file, sealCell(position, s.encode()), int64(position)*cellSize); err != nil {
			return markFull(err)
		}
	}
	if err := c.disk.WriteAt(c.file, sealCell(0, encodeHeader(c.version, nextID, c.cells)), 0); err != nil {
		return markFull(err)
	}
	if err := c.disk.Sync(c.file); err != nil {
		return markFull(err)
	}
	clear(c.restore)
	return nil
}

func (f *folder) raiseFormat() error {
	if f.raised.Load() {
		return nil
	}
	f.committing.Lock()
	defer f.committing.Unlock()
	f.catalog.version = FormatVersion
	err := f.storeSlots(nil)
	f.raised.Store(err == nil)
	return err
}

// settleFormat makes a catalog that was rebuilt, or restored from a backup, name the format that
// the jobs need. Those that it did not know in full have just been read.
func (f *folder) settleFormat(rebuilt bool) error {
	needed := slices.ContainsFunc(f.store.entries, func(e *entry) bool {
		return e.pinned != nil && (e.pinned.state.changed || needsFormat2(e.pinned.state.spec))
	})
	switch {
	case needed && f.catalog.version < FormatVersion:
		f.catalog.version = FormatVersion
	case !needed && rebuilt:
		f.catalog.version = 1
	default:
		return nil
	}
	return ignore(f.storeSlots(nil), ErrFull)
}
