package series

import (
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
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

// CopyTo returns a copy, in the memory of reuse if it fits. The Body has any spare capacity.
func (e Encoded) CopyTo(reuse []byte) Encoded {
	if cap(reuse) < e.Size() {
		reuse = slices.Grow([]byte(nil), e.Size()) // append would allocate twice its capacity
	}
	own := append(append(reuse[:0], e.Head...), e.Body...)
	return Encoded{Head: own[:len(e.Head)], Body: own[len(e.Head):]}
}

// Decode returns the series as a new message.
func (e Encoded) Decode() (*monitoringpb.TimeSeries, error) {
	ts := &monitoringpb.TimeSeries{}
	if err := proto.Unmarshal(e.Head, ts); err != nil {
		return nil, err
	}
	return ts, proto.UnmarshalOptions{Merge: true}.Unmarshal(e.Body, ts)
}

// Span is where Encode put a series: where its Head and Body begin, and where it ends.
type Span struct{ head, body, end int }

// In returns the series as slices of b, which is what Encode returned or a copy of it.
func (s Span) In(b []byte) Encoded { return Encoded{b[s.head:s.body:s.body], b[s.body:s.end:s.end]} }

// Encode appends one point of ts to b, as an element of a request's time_series. id is
// the identity of ts, or nil to leave the Head out.
//
// The protobuf library spends nearly all of its time and allocations on the two label
// maps, so those are copied from the Identity, which has encoded them already. Encode
// writes times and numbers itself, and leaves the rest to the library.
func Encode(b []byte, id *Identity, ts *monitoringpb.TimeSeries, point int) (_ []byte, _ Span, err error) {
	// A series' length nearly always takes two bytes.
	b = append(b, tag(requestSeriesField), 0, 0)
	head := len(b)
	if id != nil {
		if b, err = appendHead(b, id, ts); err != nil {
			return nil, Span{}, err
		}
	}
	body := len(b)
	if b, err = appendRest(b, ts); err != nil {
		return nil, Span{}, err
	}
	if b, err = appendPoint(b, ts.Points[point]); err != nil {
		return nil, Span{}, err
	}
	end := len(b)
	b = setLength(b, head-2, head)
	moved := len(b) - end
	return b, Span{head + moved, body + moved, len(b)}, nil
}

// appendRest appends the fields of a series other than its metric, resource and points.
func appendRest(b []byte, ts *monitoringpb.TimeSeries) ([]byte, error) {
	if ts.Metadata != nil || !seriesFields.cover(ts) || !validText(ts.Unit) || !validText(ts.Description) {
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
	if !pointFields.cover(p) || p.Interval == nil || !intervalFields.cover(p.Interval) || !timeFields.cover(p.Interval.StartTime) || !timeFields.cover(p.Interval.EndTime) {
		return appendMessage(b, pointsField, p)
	}
	point := len(b)
	b = append(b, tag(pointsField), 0, tag(intervalField), 0)
	b = appendTime(appendTime(b, endTimeField, p.Interval.EndTime), startTimeField, p.Interval.StartTime)
	if b, err = AppendValue(closeField(b, point+2), p.Value); err != nil {
		return nil, err
	}
	return closeField(b, point), nil
}

func appendTime(b []byte, field protowire.Number, t *timestamppb.Timestamp) []byte {
	if t == nil {
		return b
	}
	framed := appendUnlessZero(appendUnlessZero(append(b, tag(field), 0), secondsField, t.Seconds), nanosField, int64(t.Nanos))
	return closeField(framed, len(b))
}

// AppendValue appends value as the field of a Point. It appends nothing for nil.
func AppendValue(b []byte, value *monitoringpb.TypedValue) (framed []byte, err error) {
	if value == nil || !valueFields.cover(value) {
		return appendMessage(b, valueField, value)
	}
	framed = append(b, tag(valueField), 0) //nolint:gocritic // b stays the place where the field begins
	switch v := value.Value.(type) {
	case *monitoringpb.TypedValue_Int64Value:
		framed = appendInteger(framed, int64Field, v.Int64Value)
	case *monitoringpb.TypedValue_DoubleValue:
		framed = appendDouble(framed, doubleField, v.DoubleValue)
	case *monitoringpb.TypedValue_DistributionValue:
		if framed, err = appendDistribution(framed, v.DistributionValue); err != nil {
			return nil, err
		}
	default:
		return appendMessage(b, valueField, value)
	}
	return closeField(framed, len(b)), nil
}

func appendHead(b []byte, id *Identity, ts *monitoringpb.TimeSeries) ([]byte, error) {
	if !metricFields.cover(ts.Metric) || !resourceFields.cover(ts.Resource) {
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
		b, _ = id.Resource.appendTo(b, i, i+1)
	}
	return b, nil
}

func validText(s string) bool { return s == "" || utf8.ValidString(s) }

// appendDistribution writes the usual distribution itself: explicit bounds, and no exemplar or range.
func appendDistribution(b []byte, d *distribution.Distribution) ([]byte, error) {
	options, _ := d.GetBucketOptions().GetOptions().(*distribution.Distribution_BucketOptions_ExplicitBuckets)
	if options == nil || len(options.ExplicitBuckets.GetBounds()) == 0 || d.Range != nil || len(d.Exemplars) > 0 ||
		!distributionFields.cover(d) || !bucketsFields.cover(d.BucketOptions) || !explicitFields.cover(options.ExplicitBuckets) {
		return appendMessage(b, distributionField, d)
	}
	at := len(b)
	b = appendUnlessZero(append(b, tag(distributionField), 0), countField, d.Count)
	b = appendDoubleUnlessZero(appendDoubleUnlessZero(b, meanField, d.Mean), deviationField, d.SumOfSquaredDeviation)

	bounds := options.ExplicitBuckets.Bounds
	size := 8 * len(bounds)
	b = appendHeader(b, bucketOptionsField, fieldSize(fieldSize(size)))
	b = appendHeader(appendHeader(b, explicitField, fieldSize(size)), boundsField, size)
	for _, bound := range bounds {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(bound))
	}
	if len(d.BucketCounts) > 0 {
		counts := len(b)
		b = append(b, tag(bucketCountsField), 0)
		for _, n := range d.BucketCounts {
			b = binary.AppendUvarint(b, uint64(n))
		}
		b = closeField(b, counts)
	}
	return closeField(b, at), nil
}
