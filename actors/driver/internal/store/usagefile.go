package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

const (
	usageName     = "usage"
	usageTitle    = "muster usage format 1\n"
	damagedSuffix = ".damaged"
	// usageSalt stands for a job's id in the checksums of the usage file.
	usageSalt = 1
)

// An Accountant is told of each removal, so that it can keep what the jobs have used.
type Accountant interface {
	// Removing is called while the logs, which no longer change, can still be walked. An error stops the removal.
	Removing([]Log) error
	// Removed is called once the logs are deleted and their room is free.
	Removed()
}

// SetAccountant must be called before any job can be removed.
func (s *Store) SetAccountant(a Accountant) { s.accountant = a }

func (s *Store) removeAccounted(jobs []*Job) error {
	if s.accountant == nil {
		return s.medium.remove(jobs)
	}
	logs := make([]Log, len(jobs))
	for i, job := range jobs {
		logs[i] = job.describeLog()
	}
	if err := s.accountant.Removing(logs); err != nil {
		return err
	}
	if err := s.medium.remove(jobs); err != nil {
		return err
	}
	s.accountant.Removed()
	return nil
}

// Has reports whether a job has this id. It does no I/O.
func (s *Store) Has(id uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, found := s.search(id)
	return found
}

// A UsageFile keeps UsageRecords: a header cell with the length that is synced, and then records
// as in a log. It is outside SizeLimit, since a removal must work at that limit.
// It is not safe for concurrent use, except for Damage.
type UsageFile struct {
	folder *folder
	// length is where the next record goes. It is 0 while the file is missing or not sound.
	length uint64
}

// UsageFile returns nil for a Memory store.
func (s *Store) UsageFile() *UsageFile {
	if f, onDisk := s.medium.(*folder); onDisk {
		return &UsageFile{folder: f}
	}
	return nil
}

func (u *UsageFile) path(suffix string) string { return u.folder.path(usageName + suffix) }

// Size is the length of the file, or 0 if it cannot be appended to and must be replaced.
func (u *UsageFile) Size() uint64 { return u.length }

// Load returns the sound records, oldest first. A file that has lost any is kept under another
// name, which Damage reports.
func (u *UsageFile) Load() ([]UsageRecord, error) {
	u.length = 0
	data, err := os.ReadFile(u.path(""))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case Passing(err):
		return nil, err
	case err != nil:
		return nil, errors.Join(os.RemoveAll(u.path(damagedSuffix)), os.Rename(u.path(""), u.path(damagedSuffix)))
	}
	records, length, sound := decodeUsageFile(data)
	if !sound {
		// A link leaves the sound records in place until the file has been replaced.
		err = errors.Join(os.RemoveAll(u.path(damagedSuffix)), os.Link(u.path(""), u.path(damagedSuffix)))
		return records, markFull(err)
	}
	// Anything past the header's length was left by a crash, and may never have been synced.
	if length == uint64(len(data)) && length == syncedUsage(data) {
		u.length = length
	}
	return records, nil
}

// Damage returns an error for as long as the copy of a damaged file exists.
func (u *UsageFile) Damage() error {
	if !exists(u.path(damagedSuffix)) {
		return nil
	}
	return fmt.Errorf("%s was damaged, so removed jobs may be missing; restore it from a backup, or delete the damaged copy %s to end this warning",
		u.path(""), u.path(damagedSuffix))
}

func usageHeader(length uint64) []byte {
	data := make([]byte, cellPayload, cellSize)
	copy(data, usageTitle)
	binary.LittleEndian.PutUint64(data[32:], length)
	return sealCell(0, data)
}

// syncedUsage is the length in a file's header, or 0 if the header is not sound.
func syncedUsage(data []byte) uint64 {
	if len(data) < cellSize {
		return 0
	}
	length := binary.LittleEndian.Uint64(data[32:])
	if !bytes.Equal(data[:cellSize], usageHeader(length)) {
		return 0
	}
	return length
}

// decodeUsageFile also returns where the records end, and whether all that was synced is there.
func decodeUsageFile(data []byte) (records []UsageRecord, at uint64, sound bool) {
	synced := syncedUsage(data)
	sound = synced != 0
	for at = cellSize; at < uint64(len(data)); {
		r, size, ok := usageAt(data, at)
		switch {
		case ok:
			records, at = append(records, r), at+size
		case sound && at >= synced:
			return records, at, true // the torn end of an append, whose jobs were not removed
		default:
			sound = false
			at++ // a checksum holds only in its own place, so the next sound record can be searched for
		}
	}
	return records, at, sound && at >= synced
}

func usageAt(data []byte, at uint64) (r UsageRecord, size uint64, ok bool) {
	// Looking at the kind first spares the search most checksums.
	if rest := data[at:]; len(rest) < headerSize || cutKind(rest) != kindUsage {
		return r, 0, false
	}
	rec, err := parseRecord(usageSalt, at, data[at:])
	if err == nil {
		r, err = decodeUsage(rec.payload)
	}
	return r, rec.size(), err == nil
}

func cutKind(header []byte) kind { return kind(header[headerSize-1]) }

func encodeUsage(offset uint64, records []UsageRecord) []byte {
	b := batch{job: usageSalt, offset: offset}
	for i := range records {
		b.addUsage(&records[i])
	}
	return b.data
}

// Append makes more records durable, spending the reserve if the disk is full. Size must not be 0.
func (u *UsageFile) Append(records []UsageRecord) error {
	file, err := os.OpenFile(u.path(""), os.O_WRONLY, fileMode)
	if err != nil {
		u.length = 0
		return err
	}
	defer func() { _ = file.Close() }()
	data := encodeUsage(u.length, records)
	if err := u.writeSynced(file, data, u.length); err != nil {
		if file.Truncate(int64(u.length)) != nil {
			u.length = 0
		}
		return err
	}
	u.length += uint64(len(data))
	// The header only serves to notice damage, so it can wait for the next sync, or stay behind.
	_ = u.folder.disk.WriteAt(file, usageHeader(u.length), 0)
	return nil
}

// Replace makes these records the file's durable content, in one step.
func (u *UsageFile) Replace(records []UsageRecord) error {
	file, err := os.OpenFile(u.path(".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return markFull(err)
	}
	data := encodeUsage(cellSize, records)
	length := cellSize + uint64(len(data))
	err = errors.Join(u.writeSynced(file, append(usageHeader(length), data...), 0), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), u.path(""))
	}
	if err != nil {
		_ = os.Remove(file.Name()) // it holds room that may be scarce
		return markFull(err)
	}
	u.length = 0 // until the new name is durable, a record that was appended could be lost with it
	if err := u.folder.syncPath(u.folder.dir); err != nil {
		return err
	}
	u.length = length
	return nil
}

func (u *UsageFile) writeSynced(file *os.File, data []byte, offset uint64) error {
	disk := u.folder.disk
	write := func() error {
		if err := disk.WriteAt(file, data, int64(offset)); err != nil {
			return markFull(err)
		}
		return markFull(disk.Sync(file))
	}
	if len(data) > reserveBytes/4 { // most of the reserve must stay for the ends of jobs
		return write()
	}
	return u.folder.withReserve(write)
}
