// Package binary reads requests from the protobuf wire format.
package binary

import (
	"encoding/binary"
	"fmt"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/schema"
	"github.com/tsgate/tsgate/internal/wire"
)

// Field numbers of CreateTimeSeriesRequest and of TimeSeries.
const (
	seriesNumber = 2
	nameNumber   = 3
	pointsNumber = 5
)

// otlpNumber is the only field of an OTLP export. A request has no field of that number.
const otlpNumber = 1

// Decoder reads binary proto.
type Decoder struct{}

// Outline implements chunk.Decoder.
func (Decoder) Outline(input.Place) *chunk.Node { return nil }

// Decode implements chunk.Decoder. It reads a CreateTimeSeriesRequest. The wire
// format cannot be resynchronised, so a fault outside a series ends the file.
func (Decoder) Decode(in *input.Window, out *chunk.Assembler) {
	requests := &chunk.Splitter{Out: out, Form: "a binary proto", FindName: func() string { return findName(in) }}
	for offset := 0; !out.Stopped() && in.At(0) != input.EOF; {
		number, start, end, problem := frame(in, 0)
		if problem != "" {
			message := fmt.Sprintf("byte %d: %s", offset, problem)
			if number != seriesNumber {
				out.Fault(input.Place{}, "", message)
			} else if requests.BeforeSeries() {
				out.AddFaulty(input.Place{}, 1, &input.Error{Message: message})
			}
			return
		}
		body := in.Ahead(end)[start:end]
		if number == nameNumber {
			requests.Name(string(body))
		} else if !requests.BeforeSeries() {
			return
		} else if value, f := decodeSeries(body); f != nil {
			f.Message = fmt.Sprintf("in the series at byte %d: %s", offset, f.Message)
			out.AddFaulty(input.Place{}, countPoints(body), f)
		} else {
			out.Add(value, input.Place{})
		}
		in.Advance(end)
		offset += end
	}
}

// frame loads the request's field that lies from bytes past the cursor, and returns the bounds of its body.
func frame(in *input.Window, from int) (number protowire.Number, start, end int, problem string) {
	header := in.Ahead(from + 1 + binary.MaxVarintLen64)[from:]
	number, typ, tagSize := protowire.ConsumeTag(header)
	if from == 0 && number == otlpNumber && typ == protowire.BytesType {
		return 0, 0, 0, "expected the name or a series of a binary CreateTimeSeriesRequest; if this is OTLP, use --input otlp-binary"
	}
	if tagSize < 0 || typ != protowire.BytesType || number != seriesNumber && number != nameNumber {
		return 0, 0, 0, "expected the name or a series of a binary CreateTimeSeriesRequest; the rest of the file was not read"
	}
	size, lengthSize := protowire.ConsumeVarint(header[tagSize:])
	switch {
	case lengthSize < 0:
		return number, 0, 0, input.CutShort
	case size > input.MaxValueBytes:
		return number, 0, 0, input.ErrTooLarge.Error() + "; the rest of the file was not read"
	}
	start = from + tagSize + lengthSize
	end = start + int(size)
	if len(in.Ahead(end)) < end {
		return number, 0, 0, input.CutShort
	}
	return number, start, end, ""
}

func findName(in *input.Window) string {
	for from := 0; from <= input.MaxBinaryNameDistance; {
		number, start, end, problem := frame(in, from)
		if problem != "" {
			break
		}
		if number == nameNumber {
			return string(in.Ahead(end)[start:end])
		}
		from = end
	}
	return ""
}

func countPoints(series []byte) (points int) {
	for f := wire.Read(series); f.Find(pointsNumber); {
		points++
	}
	return points
}

func decodeSeries(body []byte) (*monitoringpb.TimeSeries, *input.Error) {
	series := &monitoringpb.TimeSeries{}
	if f := schema.Unmarshal(body, series); f != nil {
		return nil, f
	}
	return series, nil
}
