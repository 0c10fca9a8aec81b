package rpc

import "google.golang.org/grpc"

// RemoteSpeaking is Remote as another version of muster would make it.
func RemoteSpeaking(version string, conn *grpc.ClientConn, address string) Conn {
	return &remote{conn: conn, address: address, version: version}
}
