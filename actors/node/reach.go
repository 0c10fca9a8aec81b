package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
)

var reachPauses = retry.Pauses{First: 10 * time.Millisecond, Longest: 500 * time.Millisecond}

// Reach checks that an executor of this cluster answers at address. It blocks for up to ten
// seconds, so keep it off an actor's goroutine. Its error is written for the executor's user.
//
// Within that time it tries again if the executor drops the handshake, as one with a crowded port
// does, or if this process is short of descriptors or memory. If the shortage lasts, the error
// matches rpc.ErrUnavailable.
func (n *Node) Reach(ctx context.Context, address string) error {
	if n.cluster == nil {
		return nil
	}
	if _, err := parseDialable("executor", address); err != nil {
		return err
	}
	if strings.Contains(address, "%") { // gRPC cannot parse it, and it means nothing on another host
		return fmt.Errorf("the executor's address %s has an IPv6 zone; give --advertise an address without one", address)
	}
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	dialer := tls.Dialer{Config: n.keys.clientConfig(executorRole)}
	var lastFailure error
	err := reachPauses.While(limited, func(err error) bool { return isDrop(err) || isShortage(err) }, func() error {
		conn, err := dialer.DialContext(limited, "tcp", address)
		if err == nil {
			_ = conn.Close() // the handshake was the whole question
		} else if lastFailure == nil || limited.Err() == nil {
			lastFailure = err
		}
		return err
	})
	if err == nil {
		return nil
	}
	if ctx.Err() == nil {
		err = lastFailure // it says more than that the time is up
	}
	if isShortage(err) {
		return rpc.Errorf(rpc.ErrUnavailable, "the driver cannot dial the executor back just now: %v", rootCause(err))
	}
	return fmt.Errorf("the driver cannot dial the executor back at %s: %w; give --advertise an address that the driver can reach",
		address, rootCause(executorRole.explainHandshake(err)))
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
