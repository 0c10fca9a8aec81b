package output

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Past is what a job log says of a task.
type Past int

// What a task may have done before.
const (
	NotRun Past = iota
	Succeeded
	Failed
)

// History is what earlier runs did, by arguments.
type History struct {
	tallies map[digest]tally
	// Other is the first task that ran another command, or nil.
	Other *OtherCommand
}

type digest [16]byte

type tally struct{ succeeded, failed uint32 }

func digestOf(key string) digest {
	sum := sha256.Sum256([]byte(key))
	return digest(sum[:len(digest{})])
}

// ReadHistory reads a job log, which may be absent. A task succeeded if its exit code is among okExits.
// command gives what a task would run now.
func ReadHistory(path string, okExits []int, command TaskText) (*History, error) {
	h := &History{tallies: map[digest]tally{}}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return h, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the job log: %w", err)
	}
	defer file.Close()

	// The number tells a task that ran again from another with the same arguments.
	type task struct {
		key    digest
		number uint64
	}
	failing := map[task]bool{}
	_, err = scanJoblog(file, func(e joblogEntry) {
		if h.Other == nil {
			h.Other = e.otherCommand(command)
		}
		this := task{digestOf(e.key), e.number}
		t := h.tallies[this.key]
		if failing[this] {
			t.failed--
			delete(failing, this)
		}
		if e.signal == 0 && slices.Contains(okExits, e.exit) {
			t.succeeded++
		} else {
			t.failed++
			failing[this] = true
		}
		h.tallies[this.key] = t
	})
	if err != nil {
		return nil, fmt.Errorf("the job log %s: %w", path, err)
	}
	return h, nil
}

// Take tells what the next task with this key did. Each logged run answers for one task only.
func (h *History) Take(key string) Past {
	d := digestOf(key)
	t, past := h.tallies[d], Succeeded
	switch {
	case t.succeeded > 0:
		t.succeeded--
	case t.failed > 0:
		t.failed, past = t.failed-1, Failed
	default:
		return NotRun
	}
	h.tallies[d] = t
	return past
}

type joblogEntry struct {
	number       uint64
	exit, signal int
	command, key string
}

// scanJoblog visits the entries of a log. It returns the length of its whole lines: a run that was
// killed may have left part of one.
func scanJoblog(r io.Reader, visit func(joblogEntry)) (whole int64, err error) {
	errForeign := errors.New("it does not begin with muster's header, which ends with the column Args; name a new file")
	reader := bufio.NewReaderSize(r, 64<<10)
	if start, _ := reader.Peek(len(joblogHeader) - 1); !strings.HasPrefix(joblogHeader, string(start)) {
		return 0, errForeign
	}
	for number := 1; ; number++ {
		line, err := reader.ReadString('\n')
		if err == io.EOF {
			return whole, nil
		} else if err != nil {
			return 0, err
		}
		whole += int64(len(line))
		if line = strings.TrimRight(line, "\r\n"); line == "" || line+"\n" == joblogHeader {
			continue
		}
		entry, ok := parseEntry(line)
		if !ok {
			return 0, fmt.Errorf("line %d is damaged; delete it, and its task will run again", number)
		}
		visit(entry)
	}
}

func parseEntry(line string) (joblogEntry, bool) {
	cells := strings.Split(line, "\t")
	if len(cells) != strings.Count(joblogHeader, "\t")+1 {
		return joblogEntry{}, false
	}
	number, badNumber := strconv.ParseUint(cells[0], 10, 64)
	exit, badExit := strconv.Atoi(cells[6])
	signal, badSignal := strconv.Atoi(cells[7])
	return joblogEntry{number, exit, signal, cells[8], cells[9]}, errors.Join(badNumber, badExit, badSignal) == nil
}
