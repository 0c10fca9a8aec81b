//go:build !linux

package node

import "net"

// quieten changes nothing, since only Linux lets a program make system calls by itself.
func quieten(conn net.Conn) net.Conn { return conn }
