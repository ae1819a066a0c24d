package otlp

import (
	"math"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/schema"
	"github.com/tsgate/tsgate/internal/wire"
)

// Field numbers, from metrics.proto and common.proto.
const (
	resourcesNumber, scopesNumber, metricsNumber, pointsNumber = 1, 2, 2, 1

	attributesNumber, histogramAttributesNumber, exponentialAttributesNumber = 7, 9, 1

	startNumber, endNumber, doubleNumber, intNumber = 2, 3, 4, 6

	keyNumber, valueNumber, stringNumber = 1, 2, 1
)

// A visitor is given an encoded part, its index in its list, and an empty message of
// its type. It reports whether to go on.
type visitor func(index int, body []byte, m proto.Message) bool

// resource visits the parts of an encoded resource. A part's body leaves out the parts
// inside it, and keeps any malformed rest.
func (visit visitor) resource(index int, body []byte) bool {
	ok := visit(index, without(body, scopesNumber), &metricspb.ResourceMetrics{})
	for i, scope := 0, wire.Read(body); ok && scope.Find(scopesNumber); i++ {
		ok = visit(i, without(scope.Value(), metricsNumber), &metricspb.ScopeMetrics{})
		for j, metric := 0, wire.Read(scope.Value()); ok && metric.Find(metricsNumber); j++ {
			ok = visit.metric(j, metric.Value())
		}
	}
	return ok
}

// without returns a message less its length-delimited fields with this number.
func without(body []byte, number protowire.Number) (rest []byte) {
	f := wire.Read(body)
	for f.Next() {
		if !f.Is(number) {
			rest = append(rest, f.Whole()...)
		}
	}
	return append(rest, body[f.End:]...)
}

var metricData = (&metricspb.Metric{}).ProtoReflect().Descriptor().Oneofs().ByName("data").Fields()

func (visit visitor) metric(index int, body []byte) bool {
	// As in any oneof, the last member wins, and its occurrences merge.
	own, data := make([]byte, 0, 128), make([][]byte, 0, 1)
	var kind protoreflect.FieldDescriptor
	f := wire.Read(body)
	for f.Next() {
		member := metricData.ByNumber(f.Number)
		if member == nil || f.Type != protowire.BytesType {
			own = append(own, f.Whole()...)
			continue
		}
		if member != kind {
			kind, data = member, data[:0]
		}
		data, own = append(data, f.Value()), wire.Append(own, f.Number, without(f.Value(), pointsNumber))
	}
	ok := visit(index, append(own, body[f.End:]...), &metricspb.Metric{})
	for _, content := range data {
		for i, point := 0, wire.Read(content); ok && point.Find(pointsNumber); i++ {
			ok = visit(i, point.Value(), newPoint(kind.Message().Name()))
		}
	}
	return ok
}

// newPoint returns an empty data point of a kind of metric.
func newPoint(kind protoreflect.Name) proto.Message {
	switch kind {
	case "Histogram":
		return &metricspb.HistogramDataPoint{}
	case "ExponentialHistogram":
		return &metricspb.ExponentialHistogramDataPoint{}
	case "Summary":
		return &metricspb.SummaryDataPoint{}
	}
	return &metricspb.NumberDataPoint{}
}

// A partDecoder decodes parts from the wire format, with the protobuf library's result.
//
// The library would spend most of its time on the attributes of data points, of which
// few differ. A partDecoder keeps those by their encoding, so its results share them.
type partDecoder struct {
	// A new attribute replaces the one in its slot.
	cache [2048]struct {
		encoded   string
		attribute *commonpb.KeyValue
	}
	// rest has room for the fields of a usual data point that are left to the library.
	rest [1024]byte
}

const longestCachedAttribute = 256

var library = proto.UnmarshalOptions{DiscardUnknown: true, Merge: true, AllowPartial: true, RecursionLimit: input.MaxDepth}

// decode fills an empty part. Invalid UTF-8 is an error.
func (d *partDecoder) decode(body []byte, m proto.Message) error {
	switch p := m.(type) {
	case *metricspb.NumberDataPoint:
		return d.point(body, p, attributesNumber, &p.Attributes)
	case *metricspb.SummaryDataPoint:
		return d.point(body, p, attributesNumber, &p.Attributes)
	case *metricspb.HistogramDataPoint:
		return d.point(body, p, histogramAttributesNumber, &p.Attributes)
	case *metricspb.ExponentialHistogramDataPoint:
		return d.point(body, p, exponentialAttributesNumber, &p.Attributes)
	}
	return library.Unmarshal(body, m)
}

// decodeAnyText is decode, except that it keeps invalid UTF-8 for the rules to find.
func (d *partDecoder) decodeAnyText(body []byte, m proto.Message) error {
	if d.decode(body, m) == nil {
		return nil
	}
	proto.Reset(m)
	if err := schema.Unmarshal(body, m); err != nil {
		return input.ContentError(err.Message)
	}
	return nil
}

func (d *partDecoder) point(body []byte, p proto.Message, number protowire.Number, attributes *[]*commonpb.KeyValue) error {
	found, rest := make([]*commonpb.KeyValue, 0, 32), d.rest[:0]
	numberPoint, _ := p.(*metricspb.NumberDataPoint)
	f := wire.Read(body)
	for f.Next() {
		if f.Is(number) {
			attribute, err := d.attribute(f.Value())
			if err != nil {
				return err
			}
			found = append(found, attribute)
		} else if numberPoint == nil || f.Type != protowire.Fixed64Type || !setFixed(numberPoint, f.Number, f.Uint()) {
			rest = append(rest, f.Whole()...)
		}
	}
	if *attributes = append(*attributes, found...); f.Err != nil || len(rest) == 0 {
		return f.Err
	}
	return library.Unmarshal(rest, p)
}

// setFixed sets a time or the value, which are all that most points have, and reports
// whether the field is one of those.
func setFixed(p *metricspb.NumberDataPoint, number protowire.Number, bits uint64) bool {
	switch number {
	case startNumber:
		p.StartTimeUnixNano = bits
	case endNumber:
		p.TimeUnixNano = bits
	case doubleNumber:
		p.Value = &metricspb.NumberDataPoint_AsDouble{AsDouble: math.Float64frombits(bits)}
	case intNumber:
		p.Value = &metricspb.NumberDataPoint_AsInt{AsInt: int64(bits)}
	default:
		return false
	}
	return true
}

func (d *partDecoder) attribute(encoded []byte) (*commonpb.KeyValue, error) {
	slot := &d.cache[xxh3.Hash(encoded)%uint64(len(d.cache))]
	if slot.attribute != nil && slot.encoded == string(encoded) {
		return slot.attribute, nil
	}
	text := string(encoded)
	attribute := stringAttribute(encoded, text)
	if attribute == nil {
		attribute = &commonpb.KeyValue{}
		if err := library.Unmarshal(encoded, attribute); err != nil {
			return nil, err
		}
	}
	if len(text) <= longestCachedAttribute {
		slot.encoded, slot.attribute = text, attribute
	}
	return attribute, nil
}

// stringAttribute decodes an attribute that is one key and one string, and otherwise
// returns nil. Its strings are cut from text, which is a copy of encoded.
func stringAttribute(encoded []byte, text string) *commonpb.KeyValue {
	// A Collector writes the value first, and an SDK the key.
	var key, value string
	hasValue := false
	f := wire.Read(encoded)
	for f.Next() {
		if f.Is(keyNumber) && key == "" {
			key = text[f.Content:f.End]
			continue
		}
		choice := wire.Read(f.Value())
		if !f.Is(valueNumber) || hasValue || !choice.Next() || !choice.Is(stringNumber) || choice.End != len(f.Value()) {
			return nil
		}
		value, hasValue = text[f.Content+choice.Content:f.End], true
	}
	if f.Err != nil || !hasValue || !utf8.ValidString(key) || !utf8.ValidString(value) {
		return nil
	}
	all := &struct {
		attribute commonpb.KeyValue
		value     commonpb.AnyValue
		text      commonpb.AnyValue_StringValue
	}{}
	all.attribute.Key, all.attribute.Value = key, &all.value
	all.value.Value, all.text.StringValue = &all.text, value
	return &all.attribute
}
