package series

import (
	"math"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// These are set unless the program is linked with newer protos that have more fields.
var (
	knownHeadFields  = fieldsBeyond(&metric.Metric{}, "type", "labels") == nil && fieldsBeyond(&monitoredres.MonitoredResource{}, "type", "labels") == nil
	knownPointFields = fieldsBeyond(&monitoringpb.Point{}, "interval", "value") == nil && fieldsBeyond(&monitoringpb.TimeInterval{}, "start_time", "end_time") == nil &&
		fieldsBeyond(&monitoringpb.TypedValue{}, "bool_value", "int64_value", "double_value", "string_value", "distribution_value") == nil
)

// Encoded is a TimeSeries of one point in wire format, in two parts that protobuf
// merges: the metric and resource, which a series' points share, and the rest.
type Encoded struct{ Head, Body []byte }

// Size returns the length of both parts.
func (e Encoded) Size() int { return len(e.Head) + len(e.Body) }

// SizeInRequest returns how many bytes AppendToRequest adds.
func (e Encoded) SizeInRequest() int { return fieldSize(e.Size()) }

// AppendToRequest appends the series as an element of a request's time_series.
func (e Encoded) AppendToRequest(b []byte) []byte {
	return append(append(appendHeader(b, requestSeriesField, e.Size()), e.Head...), e.Body...)
}

// Decode returns the series as a new message.
func (e Encoded) Decode() (*monitoringpb.TimeSeries, error) {
	ts := &monitoringpb.TimeSeries{}
	if err := proto.Unmarshal(e.Head, ts); err != nil {
		return nil, err
	}
	return ts, proto.UnmarshalOptions{Merge: true}.Unmarshal(e.Body, ts)
}

// Encoder encodes points. The protobuf library spends nearly all of its time and
// allocations on the two label maps, so those are copied from an Identity, which has
// encoded them already. It writes times and numbers itself, and leaves the rest to the library.
type Encoder struct{ buffer []byte }

// Encode returns one point of ts, whose identity is id. If head is not nil, it is the
// Head of another of the series' points. The result uses the memory of reuse if it fits.
func (e *Encoder) Encode(id *Identity, ts *monitoringpb.TimeSeries, point int, head, reuse []byte) (Encoded, error) {
	b := e.buffer[:0]
	var err error
	if head == nil {
		if b, err = appendHead(b, id, ts); err != nil {
			return Encoded{}, err
		}
	}
	split := len(b)
	if b, err = appendRest(b, ts); err != nil {
		return Encoded{}, err
	}
	if b, err = appendPoint(b, ts.Points[point]); err != nil {
		return Encoded{}, err
	}
	e.buffer = b
	if cap(reuse) < len(b) {
		reuse = nil // append would allocate twice its capacity
	}
	own := append(reuse[:0], b...) //nolint:gocritic // the caller has given up reuse
	if head == nil {
		head = own[:split]
	}
	return Encoded{Head: head, Body: own[split:]}, nil
}

// appendRest appends the fields of a series other than its metric, resource and points.
func appendRest(b []byte, ts *monitoringpb.TimeSeries) ([]byte, error) {
	if ts.Metadata != nil || len(newerFields) > 0 || hasUnknown(ts) || !utf8.ValidString(ts.Unit) || !utf8.ValidString(ts.Description) {
		var others monitoringpb.TimeSeries
		shareRest(&others, ts)
		return proto.MarshalOptions{}.MarshalAppend(b, &others)
	}
	b = appendUnlessZero(appendUnlessZero(b, metricKindField, int64(ts.MetricKind)), valueTypeField, int64(ts.ValueType))
	if ts.Unit != "" {
		b = appendText(b, unitField, ts.Unit)
	}
	if ts.Description != "" {
		b = appendText(b, descriptionField, ts.Description)
	}
	return b, nil
}

// appendPoint encodes the times and the value one by one. Given the whole point, the
// library would measure each twice, and store the sizes in the caller's messages.
func appendPoint(b []byte, p *monitoringpb.Point) (_ []byte, err error) {
	if !knownPointFields || hasUnknown(p) || p.Interval == nil || hasUnknown(p.Interval) {
		return appendMessage(b, pointsField, p)
	}
	point := len(b)
	b = append(b, tag(pointsField), 0, tag(intervalField), 0)
	b = appendTime(appendTime(b, endTimeField, p.Interval.EndTime), startTimeField, p.Interval.StartTime)
	if b, err = appendValue(closeField(b, point+2), p.Value); err != nil {
		return nil, err
	}
	return closeField(b, point), nil
}

func appendTime(b []byte, field protowire.Number, t *timestamppb.Timestamp) []byte {
	if t == nil {
		return b
	}
	framed := appendUnlessZero(appendUnlessZero(append(b, tag(field), 0), secondsField, t.Seconds), nanosField, int64(t.Nanos))
	return closeField(append(framed, t.ProtoReflect().GetUnknown()...), len(b))
}

func appendValue(b []byte, value *monitoringpb.TypedValue) (framed []byte, err error) {
	if value == nil || hasUnknown(value) {
		return appendMessage(b, valueField, value)
	}
	framed = append(b, tag(valueField), 0) //nolint:gocritic // b stays the place where the field begins
	switch v := value.Value.(type) {
	case *monitoringpb.TypedValue_Int64Value:
		framed = appendInteger(framed, int64Field, v.Int64Value)
	case *monitoringpb.TypedValue_DoubleValue:
		framed = protowire.AppendFixed64(protowire.AppendTag(framed, doubleField, protowire.Fixed64Type), math.Float64bits(v.DoubleValue))
	case *monitoringpb.TypedValue_DistributionValue:
		if framed, err = appendMessage(framed, distributionField, v.DistributionValue); err != nil {
			return nil, err
		}
	default:
		return appendMessage(b, valueField, value)
	}
	return closeField(framed, len(b)), nil
}

func appendHead(b []byte, id *Identity, ts *monitoringpb.TimeSeries) ([]byte, error) {
	if !knownHeadFields || hasUnknown(ts.Metric) || ts.Resource != nil && hasUnknown(ts.Resource) {
		return proto.MarshalOptions{}.MarshalAppend(b, &monitoringpb.TimeSeries{Metric: ts.Metric, Resource: ts.Resource})
	}
	b = append(appendHeader(b, metricField, len(id.text)-id.metricAt), id.text[id.metricAt:]...)
	if ts.Resource == nil {
		return b, nil
	}
	from := id.resourceAt
	if id.ResourceType == "" {
		from = id.resourceLabelsAt // the text says global
	}
	resource := id.text[from : id.metricAt-1]
	size := len(resource)
	for _, i := range id.implied {
		size += fieldSize(labelSize(id.Resource.Keys[i], id.Resource.Values[i]))
	}
	b = append(appendHeader(b, resourceField, size), resource...)
	for _, i := range id.implied {
		b = appendLabel(b, id.Resource.Keys[i], id.Resource.Values[i])
	}
	return b, nil
}

func hasUnknown(m proto.Message) bool { return len(m.ProtoReflect().GetUnknown()) > 0 }
