package client

import (
	"errors"
	"reflect"
)

var errCycle = errors.New("it contains itself; tag the field that points back `cbor:\"-\"`")

// encodeAcyclic refuses a value that contains itself, on which the encoder would overflow the stack
// and end the process.
func encodeAcyclic(v reflect.Value) ([]byte, error) {
	if new(cycleSearch).finds(v, 0) {
		return nil, errCycle
	}
	return encoder().Marshal(v.Interface())
}

// shallow is the depth down to which references are not noted. A cycle goes deeper, and most values do not.
const shallow = 64

type cycleSearch struct{ path map[reference]bool }

// reference has a type and a length, since a struct starts where its first field does.
type reference struct {
	of      reflect.Type
	address uintptr
	length  int
}

func (s *cycleSearch) finds(v reflect.Value, depth int) bool {
	kind := v.Kind()
	if depth > shallow && (kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice) && !v.IsNil() {
		here := reference{of: v.Type(), address: v.Pointer()}
		if kind == reflect.Slice {
			here.length = v.Len()
		}
		if s.path[here] {
			return true
		} else if s.path == nil {
			s.path = map[reference]bool{}
		}
		s.path[here] = true
		defer delete(s.path, here)
	}
	return s.findsBelow(v, depth+1)
}

func (s *cycleSearch) findsBelow(v reflect.Value, depth int) bool {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer, kind == reflect.Interface:
		return !v.IsNil() && s.finds(v.Elem(), depth)
	case kind == reflect.Struct && !encodesItself(v.Type()):
		for content := range sentFields(v) {
			if s.finds(content, depth) {
				return true
			}
		}
	case kind == reflect.Map, (kind == reflect.Slice || kind == reflect.Array) && !isScalar(v.Type().Elem()):
		for key, element := range v.Seq2() {
			if s.finds(key, depth) || s.finds(element, depth) {
				return true
			}
		}
	}
	return false
}

func isScalar(t reflect.Type) bool {
	return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
}
