package intake

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// fields reads the fields of an encoded protobuf message in turn. It moves offsets, not
// slices, because each store of a slice would pay for the garbage collector's barrier.
type fields struct {
	message []byte
	err     error

	// The current field is message[start:end]. Its value begins at content.
	number              protowire.Number
	kind                protowire.Type
	start, content, end int
}

// next moves to the next field. It returns false at the end, and at an error.
func (f *fields) next() bool {
	rest := f.message[f.end:]
	// Most fields are short, and have one byte each for their tag and their length.
	if len(rest) >= 2 && rest[0]&0x87 == byte(protowire.BytesType) && rest[0] >= 8 && rest[1] < 0x80 && int(rest[1]) <= len(rest)-2 {
		f.number, f.kind = protowire.Number(rest[0]>>3), protowire.BytesType
		f.start, f.content, f.end = f.end, f.end+2, f.end+2+int(rest[1])
		return true
	}
	return len(rest) > 0 && f.nextOfAnySize(rest)
}

func (f *fields) nextOfAnySize(rest []byte) bool {
	number, kind, tag := protowire.ConsumeTag(rest)
	size, length := tag, 0
	switch {
	case tag < 0:
	case number > protowire.MaxValidNumber:
		f.err = errors.New("a field number is out of range")
		return false
	case kind == protowire.BytesType:
		var value []byte
		value, size = protowire.ConsumeBytes(rest[tag:])
		length = size - len(value)
	default:
		size = protowire.ConsumeFieldValue(number, kind, rest[tag:])
	}
	if size < 0 {
		f.err = protowire.ParseError(size)
		return false
	}
	f.number, f.kind = number, kind
	f.start, f.content, f.end = f.end, f.end+tag+length, f.end+tag+size
	return true
}

// whole returns the field with its tag.
func (f *fields) whole() []byte { return f.message[f.start:f.end] }

// value returns the field without its tag and its length.
func (f *fields) value() []byte { return f.message[f.content:f.end] }

// is reports whether the field has this number and is length-delimited.
func (f *fields) is(number protowire.Number) bool {
	return f.number == number && f.kind == protowire.BytesType
}

// appendField appends a length-delimited field.
func appendField(b []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), value)
}

func errProtobuf(err error) error { return fmt.Errorf("the body is not valid protobuf: %w", err) }
