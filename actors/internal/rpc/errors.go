package rpc

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
)

// The codes of a handler's errors, for Errorf and errors.Is.
var (
	// ErrNotFound means that the request names something that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrInvalid means that the request is malformed or past a limit.
	ErrInvalid = errors.New("invalid request")
	// ErrRefused means that the request is well formed but not allowed as things stand.
	ErrRefused = errors.New("refused")
	// ErrUnavailable means that the driver answered but cannot serve the request yet. Try again.
	ErrUnavailable = errors.New("unavailable")
	// ErrFailed is the code of every handler's error that has no other.
	ErrFailed = errors.New("failed")
)

// The failures of the transport. The errors that match them name the address and the way forward.
var (
	// ErrUnreachable means that no connection could be made, or that it was lost during a call,
	// which may then have taken effect. Try again.
	ErrUnreachable = errors.New("driver unreachable")
	// ErrWrongSecret means that the peer is muster, of another cluster.
	ErrWrongSecret = errors.New("the peer holds another secret")
	// ErrProtocol means that the peer is another version of muster.
	ErrProtocol = errors.New("protocol mismatch")
	// ErrNotDriver means that something else listens at the address.
	ErrNotDriver = errors.New("the peer is not a muster driver")
)

// wireCodes uses only statuses that gRPC never makes itself, so a handler's error cannot be taken
// for a failure of the transport.
var wireCodes = []struct {
	code   error
	status codes.Code
}{
	{ErrNotFound, codes.NotFound},
	{ErrInvalid, codes.InvalidArgument},
	{ErrRefused, codes.FailedPrecondition},
	{ErrUnavailable, codes.Aborted},
	{ErrProtocol, codes.OutOfRange},
	{ErrFailed, codes.DataLoss},
}

type codedError struct {
	code error
	text string
}

func (e *codedError) Error() string { return e.text }
func (e *codedError) Unwrap() error { return e.code }

var lineBreaks = strings.NewReplacer("\r", `\r`, "\n", `\n`)

// Errorf makes a one-line error that matches code and prints only the formatted text.
// Of a handler's error, the text and the code reach the caller; other wrapped errors do not.
func Errorf(code error, format string, args ...any) error {
	return &codedError{code: code, text: lineBreaks.Replace(fmt.Sprintf(format, args...))}
}

// classify finds the code of a handler's error, and the status that carries it.
func classify(err error) (codes.Code, error) {
	for _, wire := range wireCodes {
		if errors.Is(err, wire.code) {
			return wire.status, wire.code
		}
	}
	return codes.DataLoss, ErrFailed
}

// asRemoteError reduces a handler's error to what would survive the wire.
func asRemoteError(err error) error {
	_, code := classify(err)
	return Errorf(code, "%v", err)
}
