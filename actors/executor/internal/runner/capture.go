package runner

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/shortage"
)

const (
	readSize = 256 << 10
	// maxPipeSize bounds what can be in a pipe when its task ends, so that a process that escaped
	// from the group and keeps writing cannot keep the task from ending.
	maxPipeSize = 1 << 20
)

var buffers = sync.Pool{New: func() any { return new([readSize]byte) }}

// stream is a pipe from the task and the output that came through it.
type stream struct {
	read, write int // -1 when closed
	output      Output
	cutShort    bool
}

func (s *stream) open() (err error) {
	s.read, s.write, err = newPipe()
	return os.NewSyscallError("pipe", err)
}

// readOnce moves what one read of the pipe gives to the stream's output.
func (p *Process) readOnce(s *stream, fd int) (int, error) {
	buffer, _ := buffers.Get().(*[readSize]byte)
	defer buffers.Put(buffer)
	n, err := syscall.Read(fd, buffer[:])
	for errors.Is(err, syscall.EINTR) {
		n, err = syscall.Read(fd, buffer[:])
	}
	if n > 0 && !s.cutShort {
		p.store(s, buffer[:n])
	}
	return n, err
}

func (p *Process) store(s *stream, b []byte) {
	p.capturing.Lock()
	defer p.capturing.Unlock()
	if limit := p.task.OutputLimit; limit > 0 && int64(len(b)) > limit-p.captured {
		b, s.cutShort = b[:limit-p.captured], true
		p.kill(OutputOverLimit, nil)
	}
	p.captured += int64(len(b))
	if err := p.spool(&s.output, b); err != nil {
		s.cutShort = true
		p.kill(SpoolFailed, fmt.Errorf("cannot store the task's output: %w", shortage.Mark(err)))
	}
	if p.task.OnOutput != nil && len(b) > 0 {
		p.task.OnOutput()
	}
}

var errEnding = errors.New("the task is being ended")

func (p *Process) spool(output *Output, b []byte) error {
	before := output.Size()
	err := output.append(b, p.runner.cfg.SpoolDir)
	if err == nil || p.task.OnSpoolError == nil {
		return err
	}
	return p.task.OnSpoolError(err, func() error {
		p.mu.Lock()
		ending := p.killed || p.grace != nil
		p.mu.Unlock()
		if ending {
			return errEnding
		}
		return output.append(b[output.Size()-before:], p.runner.cfg.SpoolDir)
	})
}

// drain takes what the pipes still hold once the group has ended. It does not wait for their end,
// since another fork or an escaped process may hold them open.
func (p *Process) drain() {
	fds := [...]unix.PollFd{
		{Fd: int32(p.streams[0].read), Events: unix.POLLIN},
		{Fd: int32(p.streams[1].read), Events: unix.POLLIN},
	}
	_, err := unix.Poll(fds[:], 0)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(fds[:], 0)
	}
	for i := range p.streams {
		s := &p.streams[i]
		if s.read < 0 || err == nil && fds[i].Revents&unix.POLLIN == 0 {
			continue
		}
		// A read takes all that a pipe holds, so only a full buffer leaves more.
		if n, _ := p.readOnce(s, s.read); n == readSize && unix.SetNonblock(s.read, true) == nil {
			p.readRest(s, s.read)
		}
	}
}

// readRest reads a pipe that does not block until it is empty.
func (p *Process) readRest(s *stream, fd int) {
	for total := 0; total < maxPipeSize; {
		n, _ := p.readOnce(s, fd)
		if n <= 0 {
			return
		}
		total += n
	}
}

// follow takes over the stream's pipe and reads it on a goroutine. That ends with the pipe or, after
// interrupt, once the pipe is empty. A buffer is borrowed only while there is something to read.
func (p *Process) follow(s *stream, running *sync.WaitGroup) (interrupt func()) {
	fd := s.read
	s.read = -1
	pipe := pollable(fd)
	running.Go(func() {
		defer pipe.Close()
		enlarged := false
		for open := true; open; {
			err := whenReadable(pipe, func() bool {
				n, err := p.readOnce(s, fd)
				if open = n != 0; n >= memoryOutput && !enlarged {
					enlarged = true
					enlargePipe(fd)
				}
				return !errors.Is(err, syscall.EAGAIN)
			})
			if errors.Is(err, os.ErrDeadlineExceeded) {
				p.readRest(s, fd)
				return
			} else if err != nil {
				p.kill(SpoolFailed, fmt.Errorf("%w: cannot wait for the task's output: %w", shortage.ErrBusy, err))
				return
			}
		}
	})
	return func() { _ = pipe.SetReadDeadline(time.Now()) } // fails if the pipe has ended
}

// pollable hands a descriptor to Go's poller. The file owns it from then on.
func pollable(fd int) *os.File {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on an open descriptor
	return os.NewFile(uintptr(fd), "task")
}

// whenReadable calls try, and again each time the file becomes readable, until it returns true.
func whenReadable(file *os.File, try func() bool) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Read(func(uintptr) bool { return try() })
}
