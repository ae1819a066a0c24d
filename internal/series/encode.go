package series

import (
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
// allocations on the two label maps, so those are copied from an Identity, which
// has encoded them already. The rest is left to the library.
type Encoder struct {
	buffer []byte
	// rests holds the encoding of the fields that repeat from series to series.
	rests      map[rest][]byte
	start, end lastTime
}

// lastTime holds the encoding of the last time, which an export's points share.
type lastTime struct {
	seconds int64
	nanos   int32
	encoded []byte
}

func (l *lastTime) append(b []byte, field protowire.Number, t *timestamppb.Timestamp) (_ []byte, err error) {
	if t == nil || hasUnknown(t) {
		return appendMessage(b, field, t)
	}
	if l.encoded == nil || t.Seconds != l.seconds || t.Nanos != l.nanos {
		l.seconds, l.nanos = t.Seconds, t.Nanos
		l.encoded, err = appendMessage(l.encoded[:0], field, t)
	}
	return append(b, l.encoded...), err
}

// maxRests is above the number of metrics that one process usually has.
const maxRests = 4096

// rest is the fields of a series other than its metric, resource, points and metadata.
type rest struct {
	kind              metric.MetricDescriptor_MetricKind
	valueType         metric.MetricDescriptor_ValueType
	unit, description string
}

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
	if b, err = e.appendRest(b, ts); err != nil {
		return Encoded{}, err
	}
	if b, err = e.appendPoint(b, ts.Points[point]); err != nil {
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

func (e *Encoder) appendRest(b []byte, ts *monitoringpb.TimeSeries) ([]byte, error) {
	key := rest{ts.MetricKind, ts.ValueType, ts.Unit, ts.Description}
	cacheable := ts.Metadata == nil && len(newerFields) == 0 && !hasUnknown(ts)
	if encoded, found := e.rests[key]; found && cacheable {
		return append(b, encoded...), nil
	}
	var others monitoringpb.TimeSeries
	shareRest(&others, ts)
	encoded, err := proto.Marshal(&others)
	if e.rests == nil {
		e.rests = map[rest][]byte{}
	}
	if cacheable && err == nil && len(e.rests) < maxRests {
		e.rests[key] = encoded
	}
	return append(b, encoded...), err
}

// appendPoint has the library encode the times and the value one by one. Given the
// whole point, it would measure each twice, and store the sizes in the caller's messages.
func (e *Encoder) appendPoint(b []byte, p *monitoringpb.Point) (_ []byte, err error) {
	if !knownPointFields || hasUnknown(p) || p.Interval == nil || hasUnknown(p.Interval) {
		return appendMessage(b, pointsField, p)
	}
	point := len(b)
	b = append(b, tag(pointsField), 0, tag(intervalField), 0)
	if b, err = e.end.append(b, endTimeField, p.Interval.EndTime); err != nil {
		return nil, err
	}
	if b, err = e.start.append(b, startTimeField, p.Interval.StartTime); err != nil {
		return nil, err
	}
	if b, err = appendValue(closeField(b, point+2), p.Value); err != nil {
		return nil, err
	}
	return closeField(b, point), nil
}

func appendValue(b []byte, value *monitoringpb.TypedValue) ([]byte, error) {
	wrapper, ok := value.GetValue().(*monitoringpb.TypedValue_DistributionValue)
	if !ok || hasUnknown(value) {
		return appendMessage(b, valueField, value)
	}
	framed, err := appendMessage(append(b, tag(valueField), 0), distributionField, wrapper.DistributionValue)
	if err != nil {
		return nil, err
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
