package store

import (
	"math"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// appendLabels packs the resource type and both label sets. proto.Marshal would
// cost as much as receiving the series did.
func appendLabels(b []byte, ts *monitoringpb.TimeSeries) []byte {
	b = protowire.AppendString(b, ts.GetResource().GetType())
	for _, labels := range [...]map[string]string{ts.GetResource().GetLabels(), ts.GetMetric().GetLabels()} {
		b = protowire.AppendVarint(b, uint64(len(labels)))
		for key, value := range labels {
			b = protowire.AppendString(protowire.AppendString(b, key), value)
		}
	}
	return b
}

// unpacker reads what appendLabels wrote.
type unpacker []byte

func (u *unpacker) string() string {
	s, n := protowire.ConsumeString(*u)
	*u = (*u)[n:]
	return s
}

func (u *unpacker) labels() map[string]string {
	count, n := protowire.ConsumeVarint(*u)
	*u = (*u)[n:]
	labels := make(map[string]string, count)
	for range count {
		key := u.string()
		labels[key] = u.string()
	}
	return labels
}

// header returns the series without points, and with what the service fills in:
// the resource type, the project label, the kind and the value type.
func (s *Store) header(e *entry) *monitoringpb.TimeSeries {
	u := unpacker(e.labels)
	resource := &monitoredres.MonitoredResource{Type: u.string(), Labels: u.labels()}
	if resource.Type == "" {
		resource.Type = rule.GlobalResource
	}
	if known := rule.FindResource(resource.Type); known != nil {
		for _, key := range known.Labels {
			if rule.IsProjectLabel(key) && resource.Labels[key] == "" {
				resource.Labels[key] = e.metric.Project
			}
		}
	}
	return &monitoringpb.TimeSeries{
		Metric:     &metric.Metric{Type: e.metric.Type, Labels: u.labels()},
		Resource:   resource,
		MetricKind: e.kind,
		ValueType:  metric.MetricDescriptor_ValueType(s.at(e.last).valueType),
	}
}

func (s *Store) encodeValue(p *point, value *monitoringpb.TypedValue) {
	valueType := metric.MetricDescriptor_DISTRIBUTION
	switch v := value.GetValue().(type) {
	case *monitoringpb.TypedValue_Int64Value:
		p.valueType, p.value = uint8(metric.MetricDescriptor_INT64), uint64(v.Int64Value)
		return
	case *monitoringpb.TypedValue_DoubleValue:
		p.valueType, p.value = uint8(metric.MetricDescriptor_DOUBLE), math.Float64bits(v.DoubleValue)
		return
	case *monitoringpb.TypedValue_BoolValue:
		p.valueType, p.value = uint8(metric.MetricDescriptor_BOOL), protowire.EncodeBool(v.BoolValue)
		return
	case *monitoringpb.TypedValue_StringValue:
		valueType = metric.MetricDescriptor_STRING
	}
	// Only invalid UTF-8 fails to encode, and a request that holds any is refused.
	s.scratch, _ = series.AppendValue(s.scratch[:0], value)
	p.valueType, p.value, p.size = uint8(valueType), s.blobs.push(s.scratch), int32(len(s.scratch))
}

func (s *Store) decodeValue(p *point) *monitoringpb.TypedValue {
	value := &monitoringpb.TypedValue{}
	switch metric.MetricDescriptor_ValueType(p.valueType) {
	case metric.MetricDescriptor_INT64:
		value.Value = &monitoringpb.TypedValue_Int64Value{Int64Value: int64(p.value)}
	case metric.MetricDescriptor_DOUBLE:
		value.Value = &monitoringpb.TypedValue_DoubleValue{DoubleValue: math.Float64frombits(p.value)}
	case metric.MetricDescriptor_BOOL:
		value.Value = &monitoringpb.TypedValue_BoolValue{BoolValue: protowire.DecodeBool(p.value)}
	default:
		// encodeValue wrote it, as the field of a Point.
		_ = proto.UnmarshalOptions{Merge: true}.Unmarshal(s.blobs.at(p.value, p.size), &monitoringpb.Point{Value: value})
	}
	return value
}
