package series

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Field numbers in google.monitoring.v3 and google.api.
const (
	requestSeriesField  = 2
	metricField         = 1
	resourceField       = 2
	metricTypeField     = 3
	metricLabelsField   = 2
	resourceTypeField   = 1
	resourceLabelsField = 2
	mapKeyField         = 1
	mapValueField       = 2
)

// plainHead is set unless newer protos gave a metric or a resource more fields.
var plainHead = len(fieldsBeyond(&metric.Metric{}, "type", "labels"))+
	len(fieldsBeyond(&monitoredres.MonitoredResource{}, "type", "labels")) == 0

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
// allocations on the two label maps, so those are written here, from an Identity
// that has already sorted them. The rest is left to the library.
type Encoder struct {
	buffer []byte
	rest   monitoringpb.TimeSeries
	point  [1]*monitoringpb.Point
}

// Encode returns one point of ts, whose identity is id, in one allocation. If head is
// not nil, it is the Head of another of the series' points.
func (e *Encoder) Encode(id *Identity, ts *monitoringpb.TimeSeries, point int, head []byte) (Encoded, error) {
	b := e.buffer[:0]
	var err error
	if head == nil {
		if b, err = appendHead(b, id, ts); err != nil {
			return Encoded{}, err
		}
	}
	split := len(b)
	shareRest(&e.rest, ts)
	e.point[0] = ts.Points[point]
	e.rest.Points = e.point[:]
	if b, err = (proto.MarshalOptions{}).MarshalAppend(b, &e.rest); err != nil {
		return Encoded{}, err
	}
	e.buffer = b
	own := make([]byte, len(b))
	copy(own, b)
	if head == nil {
		head = own[:split:split]
	}
	return Encoded{Head: head, Body: own[split:]}, nil
}

func appendHead(b []byte, id *Identity, ts *monitoringpb.TimeSeries) ([]byte, error) {
	if !plainHead || hasUnknown(ts.Metric) || ts.Resource != nil && hasUnknown(ts.Resource) {
		return proto.MarshalOptions{}.MarshalAppend(b, &monitoringpb.TimeSeries{Metric: ts.Metric, Resource: ts.Resource})
	}
	b = appendLabelled(b, metricField, metricTypeField, id.MetricType, metricLabelsField, &id.Metric)
	if ts.Resource != nil {
		b = appendLabelled(b, resourceField, resourceTypeField, id.ResourceType, resourceLabelsField, &id.Resource)
	}
	return b, nil
}

func hasUnknown(m proto.Message) bool { return len(m.ProtoReflect().GetUnknown()) > 0 }

// appendLabelled appends a message that is a type and a label map.
func appendLabelled(b []byte, field, typeField protowire.Number, typeName string, labelsField protowire.Number, labels *Labels) []byte {
	size := fieldSize(len(typeName))
	for i, key := range labels.Keys {
		size += fieldSize(entrySize(key, labels.Values[i]))
	}
	b = appendText(appendHeader(b, field, size), typeField, typeName)
	for i, key := range labels.Keys {
		value := labels.Values[i]
		b = appendHeader(b, labelsField, entrySize(key, value))
		b = appendText(appendText(b, mapKeyField, key), mapValueField, value)
	}
	return b
}

func entrySize(key, value string) int { return fieldSize(len(key)) + fieldSize(len(value)) }

// fieldSize holds for the field numbers above, whose tags are one byte.
func fieldSize(content int) int { return 1 + protowire.SizeBytes(content) }

func appendHeader(b []byte, field protowire.Number, size int) []byte {
	tag := byte(protowire.EncodeTag(field, protowire.BytesType))
	if size < 0x80 {
		return append(b, tag, byte(size))
	}
	return protowire.AppendVarint(append(b, tag), uint64(size))
}

func appendText(b []byte, field protowire.Number, s string) []byte {
	return append(appendHeader(b, field, len(s)), s...)
}
