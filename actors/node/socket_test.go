package node

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"golang.org/x/net/nettest"
)

func quietPair() (near, far net.Conn, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer listener.Close()
	if near, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, nil, err
	}
	far, err = listener.Accept()
	return quieten(near), quieten(far), func() { _, _ = near.Close(), far.Close() }, err
}

func TestAQuietSocketKeepsTheContractOfAConn(t *testing.T) { nettest.TestConn(t, quietPair) }

func TestAQuietSocketReportsAReset(t *testing.T) {
	near, far, stop, err := quietPair()
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	_ = far.(interface{ SetLinger(int) error }).SetLinger(0)
	_ = far.Close()
	if _, err := near.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("reading gave %v", err)
	}
	if _, err := near.Write([]byte("x")); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("writing gave %v", err)
	}
}
