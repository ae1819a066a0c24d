package series

import (
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Field numbers in google.monitoring.v3, google.api and google.protobuf. All have one-byte tags.
const (
	requestSeriesField = 2
	metricField        = 1
	resourceField      = 2
	metricKindField    = 3
	valueTypeField     = 4
	pointsField        = 5
	unitField          = 8
	descriptionField   = 9
	intervalField      = 1
	valueField         = 2
	startTimeField     = 1
	endTimeField       = 2
	secondsField       = 1
	nanosField         = 2
	int64Field         = 2
	doubleField        = 3
	distributionField  = 5
	countField         = 1
	meanField          = 2
	deviationField     = 3
	bucketOptionsField = 6
	bucketCountsField  = 7
	explicitField      = 3
	boundsField        = 1
	metricTypeField    = 3
	resourceTypeField  = 1
	labelsField        = 2 // of both a metric and a resource
	mapKeyField        = 1
	mapValueField      = 2
)

// shortLabel is the most bytes of key and value whose entry's length is one byte.
const shortLabel = 0x7f - 4

func tag(field protowire.Number) byte { return byte(protowire.EncodeTag(field, protowire.BytesType)) }

func fieldSize(content int) int { return 1 + protowire.SizeBytes(content) }

func labelSize(key, value string) int { return fieldSize(len(key)) + fieldSize(len(value)) }

func appendHeader(b []byte, field protowire.Number, size int) []byte {
	return binary.AppendUvarint(append(b, tag(field)), uint64(size))
}

func appendText(b []byte, field protowire.Number, s string) []byte {
	return append(appendHeader(b, field, len(s)), s...)
}

func appendInteger(b []byte, field protowire.Number, n int64) []byte {
	return binary.AppendUvarint(append(b, byte(protowire.EncodeTag(field, protowire.VarintType))), uint64(n))
}

func appendUnlessZero(b []byte, field protowire.Number, n int64) []byte {
	if n == 0 {
		return b
	}
	return appendInteger(b, field, n)
}

func appendDouble(b []byte, field protowire.Number, f float64) []byte {
	return binary.LittleEndian.AppendUint64(append(b, byte(protowire.EncodeTag(field, protowire.Fixed64Type))), math.Float64bits(f))
}

// appendDoubleUnlessZero keeps a negative zero, as protobuf does.
func appendDoubleUnlessZero(b []byte, field protowire.Number, f float64) []byte {
	if math.Float64bits(f) == 0 {
		return b
	}
	return appendDouble(b, field, f)
}

func appendLabel(b []byte, key, value string) []byte {
	b = appendHeader(b, labelsField, labelSize(key, value))
	return appendText(appendText(b, mapKeyField, key), mapValueField, value)
}

// appendMessage has the library encode a generated message, unless that is nil.
func appendMessage(b []byte, field protowire.Number, m proto.Message) ([]byte, error) {
	if !m.ProtoReflect().IsValid() {
		return b, nil
	}
	framed, err := proto.MarshalOptions{}.MarshalAppend(append(b, tag(field), 0), m)
	if err != nil {
		return nil, err
	}
	return closeField(framed, len(b)), nil
}

// closeField fills in the length of the field that began at an offset, with a tag and
// one spare byte, and runs to the end of b.
func closeField(b []byte, at int) []byte {
	size := len(b) - at - 2
	if size < 0x80 {
		b[at+1] = byte(size)
		return b
	}
	return setLength(b, at+1, at+2)
}

// setLength puts the length of b[content:] in place of b[at:content].
func setLength(b []byte, at, content int) []byte {
	size := len(b) - content
	if content-at == 2 && 0x80 <= size && size < 0x4000 {
		b[at], b[at+1] = byte(size)|0x80, byte(size>>7)
		return b
	}
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(b, at, content, binary.AppendUvarint(length[:0], uint64(size))...)
}
