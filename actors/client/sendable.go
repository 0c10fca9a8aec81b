package client

import (
	"cmp"
	"encoding"
	"fmt"
	"iter"
	"math/big"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// typeCheck is what the encoder would get wrong about a type without complaining.
type typeCheck struct {
	// refusal says what it would leave out.
	refusal error
	// mayCycle is set if a value could contain itself.
	mayCycle bool
}

type typeChecker struct {
	typeCheck
	// open has the types that were reached, and is true of those that are still being looked into.
	open map[reflect.Type]bool
}

func checkType(t reflect.Type) typeCheck {
	s := typeChecker{open: map[reflect.Type]bool{}}
	s.visit(t)
	return s.typeCheck
}

func (s *typeChecker) visit(t reflect.Type) {
	if open, reached := s.open[t]; reached {
		s.mayCycle = s.mayCycle || open
		return
	}
	s.open[t] = true
	defer func() { s.open[t] = false }()
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		s.visitStruct(t)
	case encodesItself(t):
	case kind == reflect.Interface:
		s.mayCycle = true
	case kind == reflect.Map:
		s.visit(t.Key())
		s.visit(t.Elem())
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Array:
		s.visit(t.Elem())
	}
}

func (s *typeChecker) visitStruct(t reflect.Type) {
	var fields fieldTally
	fields.add(t, map[reflect.Type]bool{})
	switch {
	case fields.selfEncoding != nil && len(fields.sent) > 1:
		s.refuse("%v embeds %v, which has an encoding of its own, so some of it would be lost; give that field a name", t, fields.selfEncoding)
	case fields.selfEncoding != nil:
		s.visit(fields.selfEncoding)
	case encodesItself(t):
	case fields.hidden && len(fields.sent) == 0 && !isProtobuf(t):
		s.refuse(`%v has no exported field, so it would arrive empty; export its fields, give it MarshalBinary and UnmarshalBinary, `+
			"or tag what holds it `cbor:\"-\"`", t)
	default:
		for _, sent := range fields.sent {
			s.visit(sent)
		}
	}
}

func (s *typeChecker) refuse(format string, args ...any) {
	s.refusal = cmp.Or(s.refusal, fmt.Errorf(format, args...))
}

// fieldTally sorts a struct's fields, with those of embedded structs in their place.
type fieldTally struct {
	sent []reflect.Type
	// selfEncoding is one of sent that is embedded and encodes itself.
	selfEncoding reflect.Type
	// hidden is set if an unexported field could hold data.
	hidden bool
}

func (tally *fieldTally) add(t reflect.Type, added map[reflect.Type]bool) {
	added[t] = true
	for field := range t.Fields() {
		inner := pointee(field.Type)
		switch {
		case tagOf(field) == "-", field.Name == "_", holdsNoData(inner):
		case field.Anonymous && encodesItself(inner) && (tagOf(field) == "" || encodesItself(t)):
			tally.sent, tally.selfEncoding = append(tally.sent, inner), inner
		case field.Anonymous && tagOf(field) == "" && inner.Kind() == reflect.Struct:
			if !added[inner] {
				tally.add(inner, added)
			}
		case isSent(field):
			tally.sent = append(tally.sent, field.Type)
		default:
			tally.hidden = true
		}
	}
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func tagOf(field reflect.StructField) string {
	return cmp.Or(field.Tag.Get("cbor"), field.Tag.Get("json"))
}

func isSent(field reflect.StructField) bool {
	return tagOf(field) != "-" && (field.IsExported() || field.Anonymous && pointee(field.Type).Kind() == reflect.Struct)
}

// sentFields yields the fields of a struct that the encoder reads.
func sentFields(v reflect.Value) iter.Seq[reflect.Value] {
	return func(yield func(reflect.Value) bool) {
		for field, content := range v.Fields() {
			if isSent(field) && !yield(content) {
				return
			}
		}
	}
}

// holdsNoData covers locks and the like, which are right to arrive as new.
func holdsNoData(t reflect.Type) bool {
	return t.PkgPath() == "sync" && t.Name() != "Map" || t.Kind() == reflect.Struct && t.NumField() == 0 && !encodesItself(t)
}

// isProtobuf is true of generated messages, whose unexported fields are only bookkeeping.
func isProtobuf(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[interface{ ProtoMessage() }]())
}

func encodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return t == reflect.TypeFor[big.Int]() ||
		pointer.Implements(reflect.TypeFor[cbor.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}
