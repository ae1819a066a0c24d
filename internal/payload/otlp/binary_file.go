package otlp

import (
	"encoding/binary"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/wire"
)

// BinaryDecoder reads binary OTLP: one export, or exports that each follow their
// length in four big-endian bytes, as the Collector's file exporter writes them.
type BinaryDecoder struct{}

// maxPartBytes bounds a data point, and the own fields of a resource, scope or metric.
// Their wire format can be 50 times as large in memory.
const maxPartBytes = 4 << 20

const notRead = "; the rest of the file was not read"

// Outline implements chunk.Decoder.
func (BinaryDecoder) Outline(input.Place) *chunk.Node { return nil }

// Decode implements chunk.Decoder. The wire format cannot be resynchronised, so a fault
// outside a resource ends the file.
func (BinaryDecoder) Decode(in *input.Window, out *chunk.Assembler) {
	r := binaryReader{in: in}
	// An export starts with its field's tag. As part of a length, that byte would mean over 160 MiB.
	framed := in.At(0) < resourcesNumber<<3
	for ok := true; ok && !out.Stopped() && in.At(0) != input.EOF; out.End() {
		out.Begin(false)
		r.chunks = newChunker(out)
		ok = r.export(framed)
		r.chunks.finish()
	}
}

type binaryReader struct {
	in     *input.Window
	parts  partDecoder
	chunks *chunker
	// offset is that of the cursor in the file.
	offset int
	// pending counts the bytes in the current chunk.
	pending int
}

func (r *binaryReader) advance(n int) {
	r.in.Advance(n)
	r.offset += n
}

func (r *binaryReader) fault(message string) *fault {
	return &fault{message: fmt.Sprintf("byte %d: %s", r.offset, message)}
}

// export reads one export, and reports whether the file can be read on.
func (r *binaryReader) export(framed bool) bool {
	end := math.MaxInt
	if framed {
		const size = 4
		if len(r.in.Ahead(size)) < size {
			r.chunks.lose(r.fault(input.CutShort), 0)
			return false
		}
		end = r.offset + size + int(binary.BigEndian.Uint32(r.in.Ahead(size)))
		r.advance(size)
	}
	defer r.chunks.endSkipping()
	for index := 0; r.offset < end && (framed || r.in.At(0) != input.EOF); index++ {
		body, size, problem := r.frame(end - r.offset)
		if problem != "" {
			r.chunks.lose(r.fault(problem), 0)
			return false
		}
		if !visitor(r.put).resource(index, body) {
			return false
		}
		r.advance(size)
	}
	return true
}

// frame loads the resource at the cursor, which may take at most room bytes.
func (r *binaryReader) frame(room int) (body []byte, size int, problem string) {
	header := r.in.Ahead(min(room, 1+binary.MaxVarintLen64))
	if len(header) > 0 && uint64(header[0]) != protowire.EncodeTag(resourcesNumber, protowire.BytesType) {
		return nil, 0, "expected a resource of a binary OTLP export, not compressed" + notRead
	}
	length, n := protowire.ConsumeVarint(header[min(1, len(header)):])
	if n < 0 {
		return nil, 0, input.CutShort
	}
	if length > input.MaxValueBytes {
		return nil, 0, fmt.Sprintf("a resource's metrics are over %d MiB, which is the limit%s", input.MaxValueBytes>>20, notRead)
	}
	switch size = 1 + n + int(length); {
	case size > room:
		return nil, 0, "a resource is longer than its export" + notRead
	case len(r.in.Ahead(size)) < size:
		return nil, 0, input.CutShort
	}
	return r.in.Ahead(size)[1+n : size], size, ""
}

// signalOf tells a span or a log record from a metric, which has no fixed64 field.
func signalOf(body []byte) string {
	for f := wire.Read(body); f.Next(); {
		switch {
		case f.Type != protowire.Fixed64Type:
		case f.Number == 7 || f.Number == 8: // a span's start and end
			return "traces"
		case f.Number == 1 || f.Number == 11: // a log record's time and observed time
			return "logs"
		}
	}
	return ""
}

// put decodes a part into m. It is a visitor.
func (r *binaryReader) put(index int, body []byte, m proto.Message) bool {
	p := part{index: index, message: m}
	if p.level() == metricLevel && signalOf(body) != "" {
		r.chunks.take()
		r.chunks.lose(&fault{message: NotMetrics(signalOf(body))}, 0)
		return false
	}
	if len(body) > maxPartBytes {
		p.fault = r.fault(fmt.Sprintf("a %s is over %d MiB, which is the limit", m.ProtoReflect().Descriptor().Name(), maxPartBytes>>20))
	} else if err := r.parts.decodeAnyText(body, m); err != nil {
		p.fault = r.fault("in this resource: " + err.Error())
	}
	if r.pending += len(body); r.pending > maxPartBytes {
		r.chunks.flush()
		r.pending = 0
	}
	r.chunks.put(&p)
	return !r.chunks.out.Stopped()
}
