package node

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

var reachPauses = retry.Pauses{First: 10 * time.Millisecond, Longest: 500 * time.Millisecond}

// Reach checks that an executor of this cluster answers at address. It blocks for up to ten
// seconds, so keep it off an actor's goroutine. Its error is written for the executor's user.
//
// Within that time it tries again if the executor drops the handshake, as one with a crowded port
// does, or if this process is short of descriptors or memory. If the shortage lasts, the error
// matches rpc.ErrUnavailable.
func (n *Node) Reach(ctx context.Context, address string) error {
	if n.cluster == nil || isReverseAddress(address) {
		return nil
	}
	_, err := n.handshake(ctx, address, connectTimeout)
	switch {
	case err == nil:
		return nil
	case isShortage(err):
		return rpc.Errorf(rpc.ErrUnavailable, "the driver cannot dial the executor back just now: %v", err)
	}
	return fmt.Errorf("the driver cannot dial the executor back at %s: %w; give --advertise an address that the driver can reach", address, err)
}

// DialBackRequest is what an executor's node asks its driver before it joins.
func (n *Node) DialBackRequest(patience time.Duration) *messages.DialBackRequest {
	return &messages.DialBackRequest{Address: n.Address(), Certificate: n.keys.certificate.Certificate[0], Patience: patience}
}

// DialBack answers that request on the driver's node. If the very node that asked does not answer at
// its address, the reply has an address under which it can join all the same: see Config.Advertise.
func (n *Node) DialBack(ctx context.Context, request *messages.DialBackRequest) *messages.DialBackReply {
	certificate, err := n.handshake(ctx, request.Address, min(request.Patience, connectTimeout))
	if err == nil && !bytes.Equal(certificate, request.Certificate) {
		err = errors.New("another executor answers there")
	}
	if err != nil {
		return &messages.DialBackReply{ReverseAddress: newReverseAddress(), Reason: err.Error()}
	}
	return new(messages.DialBackReply)
}

// handshake returns the certificate of the executor at address. Its error is the bare cause.
func (n *Node) handshake(ctx context.Context, address string, patience time.Duration) (certificate []byte, err error) {
	if _, err := parseDialable("executor", address); err != nil {
		return nil, err
	}
	if strings.Contains(address, "%") { // gRPC cannot parse it, and it means nothing on another host
		return nil, errors.New("the address has an IPv6 zone")
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	dialer := tls.Dialer{Config: n.keys.clientConfig(executorRole)}
	var lastFailure error
	err = reachPauses.While(limited, func(err error) bool { return isDrop(err) || isShortage(err) }, func() error {
		conn, err := dialer.DialContext(limited, "tcp", address)
		if err == nil {
			certificate = conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Raw
			_ = conn.Close() // the handshake was the whole question
		} else if lastFailure == nil || limited.Err() == nil {
			lastFailure = err
		}
		return err
	})
	if err == nil {
		return certificate, nil
	}
	if ctx.Err() == nil {
		err = lastFailure // it says more than that the time is up
	}
	return nil, rootCause(executorRole.explainHandshake(err))
}

// Gone reports whether an executor's host says that nothing listens at its address. Any other failure
// may be the network's, and shows nothing. Nor can anything be shown of an executor that was never dialled.
func Gone(address string, timeout time.Duration) bool {
	if isReverseAddress(address) {
		return false
	}
	conn, err := net.DialTimeout("tcp", address, timeout)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// isDrop reports whether the peer accepted a connection and then closed it without giving a reason.
func isDrop(err error) bool {
	return isAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE)
}

// isShortage reports whether this process or machine lacked what a new socket needs.
func isShortage(err error) bool {
	return isAny(err, syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// rootCause strips the layers that package net wraps around a cause, which repeat the address.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
