// Package wire reads the fields of an encoded protobuf message without decoding them.
//
//	f := wire.Read(message)
//	for f.Next() {
//		if f.Is(1) {
//			use(f.Value())
//		}
//	}
//	return f.Err
package wire

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Reader reads the fields of one message in turn. It moves offsets, not slices,
// because each store of a slice would pay for the garbage collector's barrier.
type Reader struct {
	// Number and Type are those of the current field.
	Number protowire.Number
	Type   protowire.Type
	// The current field is message[Start:End]. Its value begins at Content.
	Start, Content, End int
	// Err is set once Next has met a malformed field, which begins at End.
	Err error

	message []byte
}

// Read returns a reader that stands before a message's first field.
func Read(message []byte) Reader { return Reader{message: message} }

// Next moves to the next field. It returns false at the end, and at an error.
func (f *Reader) Next() bool {
	rest := f.message[f.End:]
	// Most fields are short, and have one byte each for their tag and their length.
	if len(rest) >= 2 && rest[0]&0x87 == byte(protowire.BytesType) && rest[0] >= 8 && rest[1] < 0x80 && int(rest[1]) <= len(rest)-2 {
		f.Number, f.Type = protowire.Number(rest[0]>>3), protowire.BytesType
		f.Start, f.Content, f.End = f.End, f.End+2, f.End+2+int(rest[1])
		return true
	}
	return len(rest) > 0 && f.nextOfAnySize(rest)
}

func (f *Reader) nextOfAnySize(rest []byte) bool {
	number, kind, tag := protowire.ConsumeTag(rest)
	size, length := tag, 0
	switch {
	case tag < 0:
	case number > protowire.MaxValidNumber:
		f.Err = errors.New("a field number is out of range")
		return false
	case kind == protowire.BytesType:
		var value []byte
		value, size = protowire.ConsumeBytes(rest[tag:])
		length = size - len(value)
	default:
		size = protowire.ConsumeFieldValue(number, kind, rest[tag:])
	}
	if size < 0 {
		f.Err = protowire.ParseError(size)
		return false
	}
	f.Number, f.Type = number, kind
	f.Start, f.Content, f.End = f.End, f.End+tag+length, f.End+tag+size
	return true
}

// Find moves to the next length-delimited field with this number, if there is one.
func (f *Reader) Find(number protowire.Number) bool {
	for f.Next() {
		if f.Is(number) {
			return true
		}
	}
	return false
}

// Is reports whether the field has this number and is length-delimited.
func (f *Reader) Is(number protowire.Number) bool {
	return f.Number == number && f.Type == protowire.BytesType
}

// Whole returns the field with its tag.
func (f *Reader) Whole() []byte { return f.message[f.Start:f.End] }

// Value returns the field without its tag and its length.
func (f *Reader) Value() []byte { return f.message[f.Content:f.End] }

// Uint returns the bits of a varint or a fixed-size number. It is 0 for any other field.
func (f *Reader) Uint() (n uint64) {
	switch f.Type {
	case protowire.VarintType:
		n, _ = binary.Uvarint(f.Value())
	case protowire.Fixed32Type:
		n = uint64(binary.LittleEndian.Uint32(f.Value()))
	case protowire.Fixed64Type:
		n = binary.LittleEndian.Uint64(f.Value())
	}
	return n
}

// Append appends a length-delimited field.
func Append(b []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), value)
}
