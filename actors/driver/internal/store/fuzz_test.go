package store

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"testing"
)

func addFixtures(f *testing.F, names ...string) {
	for _, name := range names {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
}

// The checksums are mended, or no input would reach the decoders.
func FuzzRecords(f *testing.F) {
	addFixtures(f, "format-1/jobs/1.log", "format-1/jobs/2.log", "format-2/jobs/4.log", "format-2/jobs/5.log")
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Clone(data)
		l := newJobState()
		for offset := uint64(0); offset < uint64(len(data)); {
			rest := data[offset:]
			if size := recordSize(rest); size <= uint64(len(rest)) {
				binary.LittleEndian.PutUint32(rest, checksum(1, offset, rest[4:size]))
			}
			rec, err := parseRecord(1, offset, rest)
			if err != nil {
				break
			}
			if stored := (jobState{tasks: l.tasks}); stored.applyIndex(rec) == nil {
				stored.view(0, Any, 0)
			}
			_ = new(jobState).applySummary(rec)
			_ = new(jobState).applyHead(rec)
			if l.apply(rec) == nil {
				namesByTask(rec)
			}
			offset = rec.end()
		}
		for filter, want := range map[Filter]uint64{Succeeded: l.succeeded, Failed: l.failed, Cancelled: l.cancelled, Any: l.tasks} {
			var got uint64
			for indexes := slices.Collect(l.matching(0, filter)); len(indexes) > 0; indexes = slices.Collect(l.matching(indexes[len(indexes)-1]+1, filter)) {
				got += uint64(len(indexes))
			}
			if got != want {
				t.Fatalf("filter %d matches %d tasks, and the count says %d", filter, got, want)
			}
		}
	})
}

func FuzzCatalog(f *testing.F) {
	addFixtures(f, "format-1/catalog", "format-2/catalog")
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Clone(data)
		for at := 0; at+cellSize <= len(data); at += cellSize {
			sealCell(at/cellSize, data[at:at+cellPayload])
		}
		content, err := decodeCatalog(data)
		for position := 1; err == nil && position < len(content.slots); position++ {
			if cell := data[position*cellSize:][:cellPayload]; !bytes.Equal(content.slots[position].encode(), cell) {
				t.Fatalf("slot %d was read as %+v from %x", position, content.slots[position], cell)
			}
		}
	})
}
