package intake

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// A field is one field of an encoded protobuf message.
type field struct {
	number protowire.Number
	kind   protowire.Type
	// whole includes the tag. value is the content of a length-delimited field.
	whole, value []byte
}

// fields reads the fields of a message in turn.
type fields struct {
	rest []byte
	field
	err error
}

func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	number, kind, tag := protowire.ConsumeTag(f.rest)
	size := tag
	f.value = nil
	switch {
	case tag < 0:
	case number > protowire.MaxValidNumber:
		f.err = errors.New("the body is not valid protobuf: a field number is out of range")
		return false
	case kind == protowire.BytesType:
		f.value, size = protowire.ConsumeBytes(f.rest[tag:])
	default:
		size = protowire.ConsumeFieldValue(number, kind, f.rest[tag:])
	}
	if size < 0 {
		f.err = errProtobuf(protowire.ParseError(size))
		return false
	}
	f.number, f.kind = number, kind
	f.whole, f.rest = f.rest[:tag+size], f.rest[tag+size:]
	return true
}

// is reports whether the field has this number and is length-delimited.
func (f *field) is(number protowire.Number) bool {
	return f.number == number && f.kind == protowire.BytesType
}

// appendWith appends a length-delimited field to b, with another value.
func (f *field) appendWith(b, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, f.number, f.kind), value)
}

func errProtobuf(err error) error { return fmt.Errorf("the body is not valid protobuf: %w", err) }
