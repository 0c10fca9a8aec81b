package faults

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// stateFile is the catalog or a job's log.
type stateFile struct {
	path    string
	content []byte
	// synced is how much of it a power loss leaves alone.
	synced int
	// ended marks a log that the driver reads only when it is asked to.
	ended bool
}

// stateFiles reads the folder of a stopped driver as docs/state-format.md describes it.
func (s *storm) stateFiles() []stateFile {
	const cellBytes, cellCountAt, syncedAt, endAt = 64, 40, 8, 24
	number := binary.LittleEndian.Uint64
	catalog := s.readState(filepath.Join(s.StateDir, "catalog"))
	catalog.synced = cellBytes * int(number(catalog.content[cellCountAt:]))
	cells := map[string][]byte{}
	for cell := range slices.Chunk(catalog.content[cellBytes:], cellBytes) {
		cells[fmt.Sprint(number(cell), ".log")] = cell
	}
	files := []stateFile{catalog}
	logs, _ := filepath.Glob(filepath.Join(s.StateDir, "jobs", "*.log"))
	for _, path := range logs {
		log := s.readState(path)
		if cell := cells[filepath.Base(path)]; cell != nil {
			log.synced, log.ended = int(number(cell[syncedAt:])), number(cell[endAt:]) != 0
		}
		files = append(files, log)
	}
	return files
}

func (s *storm) readState(path string) stateFile {
	content, err := os.ReadFile(path)
	if err != nil {
		s.T.Fatal(err)
	}
	return stateFile{path: path, content: content}
}

func (s *storm) writeState(path string, content []byte) {
	if err := os.WriteFile(path, content, 0o600); err != nil {
		s.T.Fatal(err)
	}
}

// harm cuts content at a place in [from, to), or zeroes up to a block from there.
func (s *storm) harm(content []byte, from, to int, mayZero bool) []byte {
	const blockBytes = 4096
	at := from + s.details.IntN(to-from)
	zeroed := bytes.Clone(content)
	clear(zeroed[at:min(at+blockBytes, to)])
	if mayZero && s.details.IntN(2) == 0 && !bytes.Equal(zeroed, content) {
		return zeroed
	}
	return content[:at]
}

// losePower kills the driver and harms what it had written but not synced.
func losePower(s *storm, _ *executor) func() {
	s.Driver.Kill()
	for _, j := range s.jobs {
		j.sawPowerLoss = j.sawPowerLoss || !j.client.Ended() || !j.finished()
	}
	for _, log := range s.stateFiles()[1:] {
		if log.synced < len(log.content) {
			s.writeState(log.path, s.harm(log.content, log.synced, len(log.content), true))
			s.totals.add("logs that lost unsynced records", 1)
		}
	}
	return s.StartDriver
}

// damageState harms what was synced. The driver must refuse, and go on once the file is restored.
func damageState(s *storm, _ *executor) func() {
	s.Driver.Kill()
	files := slices.DeleteFunc(s.stateFiles(), func(f stateFile) bool { return f.synced == 0 })
	file := files[s.details.IntN(len(files))]
	s.writeState(file.path, s.harm(file.content, 0, file.synced, !file.ended))
	refusal := s.Run(s.DriverArgs()...)
	if refusal.Exit != 255 || !strings.Contains(refusal.Stderr, file.path) || !strings.Contains(refusal.Stderr, "restore") {
		s.T.Fatalf("with %s damaged, the driver gave %+v", file.path, refusal)
	}
	s.writeState(file.path, file.content)
	return s.StartDriver
}
