//go:build !linux

package node

import "net"

// clearUserTimeout has nothing to do, since gRPC sets that timeout only on Linux.
func clearUserTimeout(net.Conn) {}
