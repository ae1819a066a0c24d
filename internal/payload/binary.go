package payload

import (
	"encoding/binary"
	"fmt"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Field numbers of CreateTimeSeriesRequest and of TimeSeries.
const (
	seriesNumber = 2
	nameNumber   = 3
	pointsNumber = 5
)

// readBinary reads a CreateTimeSeriesRequest. The wire format has no landmarks,
// so a fault outside a series ends the file.
func readBinary(in *window, out *assembler) {
	requests := &requestSplitter{out: out, form: "a binary proto", findName: func() string { return findBinaryName(in) }}
	for offset := 0; !out.stopped && in.at(0) != endOfInput; {
		number, start, end, problem := frame(in, 0)
		if problem != "" {
			message := fmt.Sprintf("byte %d: %s", offset, problem)
			if number != seriesNumber {
				out.fault(place{}, "", message)
			} else if requests.beforeSeries() {
				out.addFaulty(place{}, 1, &flaw{message: message})
			}
			return
		}
		body := in.ahead(end)[start:end]
		if number == nameNumber {
			requests.name(string(body))
		} else if !requests.beforeSeries() {
			return
		} else if value, f := binarySeries(body); f != nil {
			f.message = fmt.Sprintf("in the series at byte %d: %s", offset, f.message)
			out.addFaulty(place{}, countBinaryPoints(body), f)
		} else {
			out.add(value, place{})
		}
		in.advance(end)
		offset += end
	}
}

// frame loads the request's field that lies from bytes past the cursor, and returns the bounds of its body.
func frame(in *window, from int) (number protowire.Number, start, end int, problem string) {
	header := in.ahead(from + 1 + binary.MaxVarintLen64)[from:]
	number, typ, tagSize := protowire.ConsumeTag(header)
	if tagSize < 0 || typ != protowire.BytesType || number != seriesNumber && number != nameNumber {
		return 0, 0, 0, "expected the name or a series of a binary CreateTimeSeriesRequest; the rest of the file was not read"
	}
	size, lengthSize := protowire.ConsumeVarint(header[tagSize:])
	switch {
	case lengthSize < 0:
		return number, 0, 0, cutShort
	case size > maxSeriesBytes:
		return number, 0, 0, errTooLarge.Error() + "; the rest of the file was not read"
	}
	start = from + tagSize + lengthSize
	end = start + int(size)
	if len(in.ahead(end)) < end {
		return number, 0, 0, cutShort
	}
	return number, start, end, ""
}

func findBinaryName(in *window) string {
	for from := 0; from <= maxBinaryNameDistance; {
		number, start, end, problem := frame(in, from)
		if problem != "" {
			break
		}
		if number == nameNumber {
			return string(in.ahead(end)[start:end])
		}
		from = end
	}
	return ""
}

func countBinaryPoints(series []byte) (points int) {
	for {
		number, _, size := protowire.ConsumeField(series)
		if size < 0 {
			return points
		}
		if number == pointsNumber {
			points++
		}
		series = series[size:]
	}
}

func binarySeries(body []byte) (*monitoringpb.TimeSeries, *flaw) {
	series := &monitoringpb.TimeSeries{}
	if f := mergeBinary(series.ProtoReflect(), body, make([]step, 0, 8)); f != nil {
		return nil, f
	}
	return series, nil
}

// mergeBinary is proto.Unmarshal, except that it lets invalid UTF-8 through and
// refuses unknown fields, which the other formats could not carry.
func mergeBinary(m protoreflect.Message, body []byte, path []step) *flaw {
	fail := func(path []step, message string) *flaw { return &flaw{field: formatPath(path), message: message} }
	if len(path) > maxDepth {
		return fail(nil, tooDeep)
	}
	for len(body) > 0 {
		number, typ, size := protowire.ConsumeField(body)
		if size < 0 {
			return fail(path, "malformed wire format in "+string(m.Descriptor().Name()))
		}
		encoded := body[:size]
		body = body[size:]
		field := m.Descriptor().Fields().ByNumber(number)
		if field == nil {
			return fail(path, fmt.Sprintf("unknown field number %d in %s", number, m.Descriptor().Name()))
		}
		path := append(path, step{name: string(field.Name())})
		if field.Kind() != protoreflect.MessageKind && field.Kind() != protoreflect.StringKind || typ != protowire.BytesType {
			if (proto.UnmarshalOptions{Merge: true}).Unmarshal(encoded, m.Interface()) != nil || len(m.GetUnknown()) > 0 {
				return fail(path, formatPath(path)+" has the wrong wire type")
			}
		} else if f := mergeDelimited(m, field, encoded, path); f != nil {
			return f
		}
		if entries(m, field) > maxEntries {
			return fail(path, tooMany)
		}
	}
	return nil
}

func mergeDelimited(m protoreflect.Message, field protoreflect.FieldDescriptor, encoded []byte, path []step) *flaw {
	_, _, tagSize := protowire.ConsumeTag(encoded)
	body, _ := protowire.ConsumeBytes(encoded[tagSize:])
	if field.Kind() == protoreflect.StringKind {
		store(m, field, protoreflect.ValueOfString(string(body)))
		return nil
	}
	return fillMessage(m, field, path, func(child protoreflect.Message, path []step) *flaw {
		return mergeBinary(child, body, path)
	})
}
