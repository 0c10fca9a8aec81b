package output

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/client"
)

// joblogHeader has GNU parallel's columns, then the arguments by which a resumed run knows a task.
const joblogHeader = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\tArgs\n"

// Joblog writes a line for each ended task. Lines wait for Flush, which should follow that of the
// tasks' output: a task in the log is never run again, so its output must be safe first.
type Joblog struct {
	to      io.Writer
	file    *os.File
	command TaskText
	local   bool
	pending []byte

	mu     sync.Mutex
	blocks map[uint64]blockEntry
}

type blockEntry struct {
	key  string
	size int
}

// NewJoblog writes a job log to w. In a local job the host is ":", as in GNU parallel.
func NewJoblog(w io.Writer, command TaskText, local bool) *Joblog {
	return &Joblog{to: w, command: command, local: local, pending: []byte(joblogHeader), blocks: map[uint64]blockEntry{}}
}

// OpenJoblog writes a job log to a file, which it keeps from other runs. With extend, what the file has stays.
func OpenJoblog(path string, extend bool, command TaskText, local bool) (*Joblog, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot open the job log: %w", err)
	}
	l := NewJoblog(file, command, local)
	l.file = file
	if err := l.prepare(extend); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("the job log %s: %w", path, err)
	}
	return l, nil
}

func (l *Joblog) prepare(extend bool) error {
	info, err := l.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	// Some network file systems have no locks, and the log is of use without one.
	if err := unix.Flock(int(l.file.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return errors.New("another run is writing it; wait for that run, or name another file")
	}
	var whole int64
	if extend {
		if whole, err = scanJoblog(l.file, func(joblogEntry) {}); err != nil {
			return err
		}
	}
	if whole > 0 {
		l.pending = nil
	}
	return l.file.Truncate(whole)
}

// ArgsKey is how a job log names the task with these arguments.
func ArgsKey(args []string) string {
	var key []byte
	for i, arg := range args {
		if i > 0 {
			key = append(key, ' ')
		}
		key = strconv.AppendQuote(key, arg)
	}
	return string(key)
}

// BlockKey is how a job log names the task that reads this block.
func BlockKey(block []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(block)) }

// Expect notes the block that a task reads, which its result will not tell. It may be called
// beside the other methods.
func (l *Joblog) Expect(number uint64, key string, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.blocks[number] = blockEntry{key, size}
}

var oneLine = strings.NewReplacer("\n", `\n`, "\r", `\r`, "\t", `\t`)

// Add logs a result.
func (l *Joblog) Add(r *client.Result) {
	l.mu.Lock()
	input, isBlock := l.blocks[r.Number]
	delete(l.blocks, r.Number)
	l.mu.Unlock()
	if !isBlock {
		input.key = ArgsKey(KnownBy(r.ID, r.Args))
	}
	host := r.Host
	if l.local {
		host = ":"
	}
	exit := r.ExitCode
	if r.Failure != nil && r.Failure.Kind != client.Exited && r.Failure.Kind != client.Signalled {
		exit = -1
	}
	l.pending = fmt.Appendf(l.pending, "%d\t%s\t%.3f\t%10.3f\t%d\t%d\t%d\t%d\t%s\t%s\n",
		r.Number, oneLine.Replace(host), float64(r.Started.UnixMilli())/1000, r.Duration.Seconds(), input.size, r.Stdout.Len(),
		exit, int(unix.SignalNum(r.Signal)), oneLine.Replace(l.command(r.Args, r.Number, r.Slot)), input.key)
}

// Flush writes the waiting lines.
func (l *Joblog) Flush() error {
	if len(l.pending) == 0 {
		return nil
	}
	// A failed write may have left part of a line, so it is not repeated.
	_, err := l.to.Write(l.pending)
	if l.pending = l.pending[:0]; err != nil {
		return fmt.Errorf("cannot write the job log: %w", err)
	}
	return nil
}

// Close releases the file, and drops the lines that were not flushed.
func (l *Joblog) Close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}
