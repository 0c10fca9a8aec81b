package node

import (
	"net"

	"golang.org/x/sys/unix"
)

// clearUserTimeout leaves it to TCP's usual rules when to give up on unacknowledged data.
func clearUserTimeout(socket net.Conn) {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil { // it fails only for a connection that is closed
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 0) })
	}
}
