package client

import (
	"cmp"
	"encoding"
	"fmt"
	"math/big"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// sendable refuses a type with a struct in it whose fields are all unexported, since the encoder
// would send nothing of it and not complain.
func sendable[T any]() error { return checkFields(reflect.TypeFor[T](), map[reflect.Type]bool{}) }

func checkFields(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || encodesItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return checkFields(t.Elem(), seen)
	case reflect.Map:
		return cmp.Or(checkFields(t.Key(), seen), checkFields(t.Elem(), seen))
	case reflect.Struct:
		return checkStruct(t, seen)
	default:
		return nil
	}
}

func checkStruct(t reflect.Type, seen map[reflect.Type]bool) error {
	exported, hidden := false, false
	for _, field := range reflect.VisibleFields(t) {
		switch {
		case field.Name == "_", field.Anonymous && isStruct(field.Type): // its fields follow
		case !field.IsExported():
			hidden = true
		case cmp.Or(field.Tag.Get("cbor"), field.Tag.Get("json")) == "-":
			exported = true
		default:
			if err := checkFields(field.Type, seen); err != nil {
				return err
			}
			exported = true
		}
	}
	if hidden && !exported {
		return fmt.Errorf("%v has no exported field, so it would arrive empty; export its fields, or give it MarshalBinary and UnmarshalBinary", t)
	}
	return nil
}

func isStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
}

func encodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return t == reflect.TypeFor[big.Int]() ||
		pointer.Implements(reflect.TypeFor[cbor.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}
