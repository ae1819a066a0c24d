package otlp

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// A wireField is one field of a message in the wire format.
type wireField struct {
	number protowire.Number
	typ    protowire.Type
	whole  []byte // with its tag
	// content is the body of a length-delimited field.
	content []byte
}

// wireFields yields the fields of a message. A malformed rest comes last, with the
// number 0, so that whoever decodes it reports it.
func wireFields(body []byte) iter.Seq[wireField] {
	return func(yield func(wireField) bool) {
		for len(body) > 0 {
			number, typ, size := protowire.ConsumeField(body)
			if size < 0 {
				yield(wireField{whole: body})
				return
			}
			f := wireField{number: number, typ: typ, whole: body[:size]}
			if typ == protowire.BytesType {
				_, _, tagSize := protowire.ConsumeTag(f.whole)
				f.content, _ = protowire.ConsumeBytes(f.whole[tagSize:])
			}
			if body = body[size:]; !yield(f) {
				return
			}
		}
	}
}

// repeated yields the index and the body of each entry of a repeated message field.
func repeated(body []byte, number protowire.Number) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		index := 0
		for f := range wireFields(body) {
			if f.number == number && f.typ == protowire.BytesType {
				if !yield(index, f.content) {
					return
				}
				index++
			}
		}
	}
}

// without returns a message less the entries that repeated yields.
func without(body []byte, number protowire.Number) (rest []byte) {
	for f := range wireFields(body) {
		if f.number != number || f.typ != protowire.BytesType {
			rest = append(rest, f.whole...)
		}
	}
	return rest
}
