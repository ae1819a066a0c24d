package intake

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/go-json-experiment/json/jsontext"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// jsonPiece is the size above which a JSON body is decoded in pieces. Real requests cost
// up to 25 times their size.
func (g *Gate) jsonPiece() int { return min(512<<10, g.limits.Decoded/64) }

// A Format is a kind of request.
type Format struct {
	shape func() *shape
	// unmarshal decodes a whole request from JSON.
	unmarshal func(text []byte) (proto.Message, error)
}

var (
	// TimeSeries is the format of a CreateTimeSeriesRequest.
	TimeSeries = Format{seriesRequest, func(text []byte) (proto.Message, error) {
		req := &monitoringpb.CreateTimeSeriesRequest{}
		_, err := rest.Unmarshal(text, req)
		return req, err
	}}
	// Export is the format of an OTLP export.
	Export = Format{export, func(text []byte) (proto.Message, error) {
		if !utf8.Valid(text) {
			text = bytes.ToValidUTF8(text, replacement)
		}
		resources, err := otlp.DecodeJSON(text)
		if err != nil {
			return nil, fmt.Errorf("the body is not an OTLP metrics export: %w", err)
		}
		return &metricspb.MetricsData{ResourceMetrics: resources}, nil
	}}
)

// fromJSON replaces a request in JSON by its protobuf encoding, so that there is one
// way to measure and divide a request.
//
// It rests on a property of protobuf: encoded requests, one after another, are the
// encoding of one request with all of their points.
func (g *Gate) fromJSON(ctx context.Context, body *Body, format Format) error {
	text := body.Bytes
	body.Bytes = nil
	transcode := func(piece []byte) error {
		var encoded []byte
		cost := byteCost*len(piece) + 2*messageCost*bytes.Count(piece, []byte("{")) + stringCost*bytes.Count(piece, []byte(","))
		err := g.Decoding(ctx, cost, func() error {
			message, err := format.unmarshal(piece)
			if err == nil {
				encoded, err = proto.Marshal(message)
			}
			return err
		})
		if err != nil {
			return err
		}
		return body.append(ctx, encoded, g.limits.Body)
	}
	if len(text) <= g.jsonPiece() {
		return transcode(text)
	}
	return format.shape().splitJSON(text, g.jsonPiece(), transcode)
}

// append adds to a body whose earlier content stays charged.
func (b *Body) append(ctx context.Context, more []byte, limit int) error {
	size := len(b.Bytes) + len(more)
	if size > limit {
		return errBodyOver(limit)
	}
	if size > cap(b.Bytes) {
		if err := b.grow(ctx, min(max(size, 2*cap(b.Bytes)), limit)); err != nil {
			return err
		}
	}
	b.Bytes = append(b.Bytes, more...)
	return nil
}

// A member is a member of a JSON object whose value leads to points.
type member struct {
	// name has its quotes.
	name, value []byte
	field       fieldShape
}

// splitJSON divides an object into objects of about limit bytes. Each has some of
// the values that lead to points, and all of the other members.
func (s *shape) splitJSON(object []byte, limit int, emit func([]byte) error) error {
	shared, members, err := s.readObject(object)
	if err != nil {
		return fmt.Errorf("the body is not valid JSON: %w", err)
	}
	if len(members) != 1 {
		return emit(object)
	}
	m := members[0]
	open, end := "[", "]}"
	if !m.field.list {
		open, end = "", "}"
	}
	wrap := func(values []byte) error {
		return emit(slices.Concat([]byte("{"), shared, m.name, []byte(":"+open), values, []byte(end)))
	}
	switch {
	case !m.field.list:
		return m.field.message.splitJSON(m.value, limit, wrap)
	case m.value[0] != '[':
		return emit(object)
	}
	return m.field.splitArray(m.value, limit, wrap)
}

// splitArray gives runs of a valid array's elements to emit, without the brackets.
func (f fieldShape) splitArray(array []byte, limit int, emit func([]byte) error) error {
	d := newJSONDecoder(array)
	_, _ = d.ReadToken() // the bracket
	// The run is array[from:to], and is empty if the two are equal.
	from, to := 0, 0
	for d.PeekKind() != ']' {
		element, err := d.ReadValue()
		if err != nil {
			return err
		}
		end := int(d.InputOffset())
		if to > from && end-from > limit {
			if err := emit(array[from:to]); err != nil {
				return err
			}
			from = to
		}
		if len(element) > limit && f.divisible {
			if err := f.message.splitJSON(array[end-len(element):end], limit, emit); err != nil {
				return err
			}
			continue
		}
		if from == to {
			from = end - len(element)
		}
		to = end
	}
	return emit(array[from:to])
}

// readObject returns the members that lead to points, and the text of the others, each
// followed by a comma. It returns no members if the text is not one object.
func (s *shape) readObject(text []byte) (shared []byte, members []member, err error) {
	d := newJSONDecoder(text)
	if token, err := d.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, nil, err
	}
	next := func() ([]byte, error) {
		value, err := d.ReadValue()
		return text[int(d.InputOffset())-len(value) : d.InputOffset()], err
	}
	for d.PeekKind() != '}' && len(members) < 2 {
		var m member
		if m.name, err = next(); err != nil {
			return nil, nil, err
		}
		if m.value, err = next(); err != nil {
			return nil, nil, err
		}
		if m.field = s.named(string(m.name[1 : len(m.name)-1])); m.field.toPoints {
			members = append(members, m)
		} else {
			shared = append(append(append(append(shared, m.name...), ':'), m.value...), ',')
		}
	}
	if string(bytes.TrimSpace(text[d.InputOffset():])) != "}" {
		return nil, nil, nil
	}
	return shared, members, nil
}

// named returns the field with this name in JSON, or the zero shape.
func (s *shape) named(name string) fieldShape {
	field := s.descriptor.Fields().ByJSONName(name)
	if field == nil {
		field = s.descriptor.Fields().ByTextName(name)
	}
	if field == nil {
		return fieldShape{}
	}
	return s.fields[field.Number()]
}

// newJSONDecoder checks only the syntax. The format judges the rest.
func newJSONDecoder(text []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}
