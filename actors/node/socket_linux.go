package node

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// quietSocket reads and writes a TCP socket without telling Go's scheduler of the system calls, which
// never block. Otherwise each message to an idle process also wakes the runtime's monitor thread, and
// a round trip takes a tenth longer. That thread is what preempts goroutines, and now sleeps until the
// next timer. So this is only for drivers and executors, which always have a heartbeat's timer set.
type quietSocket struct {
	*net.TCPConn
	raw syscall.RawConn
}

// quieten returns other kinds of connection as they are.
func quieten(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil { // it fails only for a connection that is closed
			return quietSocket{tcp, raw}
		}
	}
	return conn
}

func rawTransfer(call, fd uintptr, b []byte) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))) //nolint:gosec // as package syscall does
		if errno == 0 {
			return int(n), 0
		} else if errno != syscall.EINTR {
			return 0, errno
		}
	}
}

func (s quietSocket) Read(b []byte) (n int, err error) {
	var errno syscall.Errno
	err = s.raw.Read(func(fd uintptr) bool {
		n, errno = rawTransfer(syscall.SYS_READ, fd, b)
		return errno != syscall.EAGAIN
	})
	switch {
	case err != nil:
	case errno != 0:
		err = &net.OpError{Op: "read", Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: os.NewSyscallError("read", errno)}
	case n == 0 && len(b) > 0:
		err = io.EOF
	}
	return n, err
}

// Write tries once. Package net waits for room for the rest, or reports what is wrong.
func (s quietSocket) Write(b []byte) (n int, err error) {
	_ = s.raw.Write(func(fd uintptr) bool {
		n, _ = rawTransfer(syscall.SYS_WRITE, fd, b)
		return true
	})
	if n == len(b) {
		return n, nil
	}
	rest, err := s.TCPConn.Write(b[n:])
	return n + rest, err
}
