package client

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"reflect"
	"slices"
)

// remoteError is an error that a function returned, as it comes out of another process. It answers
// errors.Is for an error of the same type and text, and errors.As for its type, whose exported
// fields it fills in.
type remoteError struct {
	Type, Text string
	// Value is the encoded error or, for a struct, Fields holds each field that could be encoded.
	Value  []byte            `cbor:",omitempty"`
	Fields map[string][]byte `cbor:",omitempty"`
	// Matches names the standard errors that the original claimed to be, through an Is method.
	Matches []string       `cbor:",omitempty"`
	Wrapped []*remoteError `cbor:",omitempty"`
}

// maxErrors bounds the tree of wrapped errors that is sent.
const maxErrors = 64

var errorType = reflect.TypeFor[error]()

func standardErrors() []error {
	return []error{
		fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, errors.ErrUnsupported,
		context.Canceled, context.DeadlineExceeded, os.ErrDeadlineExceeded,
	}
}

func typeName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		return "*" + typeName(t.Elem())
	}
	return t.PkgPath() + " " + t.String()
}

func encodeError(err error) []byte {
	room := maxErrors
	data, _ := encoder().Marshal(describeError(err, &room)) // it holds only text and bytes
	return data
}

// decodeError returns nil for a failure that came with no error.
func decodeError(data []byte) error {
	e := new(remoteError)
	if decode(data, e) != nil {
		return nil
	}
	return e
}

func describeError(err error, room *int) *remoteError {
	*room--
	e := &remoteError{Type: typeName(reflect.TypeOf(err)), Text: err.Error()}
	e.keepValue(reflect.Indirect(reflect.ValueOf(err)))
	if claims, ok := err.(interface{ Is(error) bool }); ok {
		for _, standard := range standardErrors() {
			if claims.Is(standard) {
				e.Matches = append(e.Matches, identity(standard))
			}
		}
	}
	wrapped := []error{errors.Unwrap(err)}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		wrapped = joined.Unwrap()
	}
	for _, inner := range wrapped {
		if inner != nil && *room > 0 {
			e.Wrapped = append(e.Wrapped, describeError(inner, room))
		}
	}
	return e
}

// keepValue leaves out what cannot be encoded; errors.As then gives the zero value for it.
func (e *remoteError) keepValue(value reflect.Value) {
	if !value.IsValid() {
		return
	}
	if value.Kind() == reflect.Uintptr { // syscall.Errno, of a kind that CBOR does not take
		value = reflect.ValueOf(value.Uint())
	}
	if value.Kind() != reflect.Struct {
		e.Value, _ = encodeAcyclic(value)
		return
	}
	e.Fields = map[string][]byte{}
	for field, content := range value.Fields() {
		if field.IsExported() && field.Type != errorType {
			e.Fields[field.Name], _ = encodeAcyclic(content)
		}
	}
}

func identity(err error) string { return typeName(reflect.TypeOf(err)) + ": " + err.Error() }

func (e *remoteError) Error() string { return e.Text }

func (e *remoteError) Unwrap() []error {
	wrapped := make([]error, len(e.Wrapped))
	for i, inner := range e.Wrapped {
		wrapped[i] = inner
	}
	return wrapped
}

func (e *remoteError) Is(target error) bool {
	wanted := identity(target)
	return wanted == e.Type+": "+e.Text || slices.Contains(e.Matches, wanted)
}

func (e *remoteError) As(target any) bool {
	to := reflect.ValueOf(target).Elem()
	if typeName(to.Type()) != e.Type {
		return false
	}
	if to.SetZero(); to.Kind() == reflect.Pointer {
		to.Set(reflect.New(to.Type().Elem()))
		to = to.Elem()
	}
	if to.Kind() == reflect.Uintptr {
		var number uint64
		_ = decode(e.Value, &number)
		to.SetUint(number)
		return true
	}
	if to.Kind() != reflect.Struct {
		_ = decoder().Unmarshal(e.Value, to.Addr().Interface())
		return true
	}
	for field, content := range to.Fields() {
		switch {
		case !field.IsExported():
		case field.Type != errorType:
			_ = decoder().Unmarshal(e.Fields[field.Name], content.Addr().Interface())
		case len(e.Wrapped) > 0:
			content.Set(reflect.ValueOf(e.Wrapped[0]))
		}
	}
	return true
}
