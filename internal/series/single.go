package series

import (
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// WithPoints returns a series that shares every field of ts but its points.
func WithPoints(ts *monitoringpb.TimeSeries, points ...*monitoringpb.Point) *monitoringpb.TimeSeries {
	out := &monitoringpb.TimeSeries{Metric: ts.Metric, Resource: ts.Resource, Points: points}
	shareRest(out, ts)
	return out
}

var seriesFieldNames = []protoreflect.Name{"metric", "resource", "points", "metadata", "metric_kind", "value_type", "unit", "description"}

// newerFields are those that a program linked with newer protos has. They are
// carried by reflection, which is too slow for the rest.
var newerFields = fieldsBeyond(&monitoringpb.TimeSeries{}, seriesFieldNames...)

func fieldsBeyond(m proto.Message, known ...protoreflect.Name) (others []protoreflect.FieldDescriptor) {
	fields := m.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if !slices.Contains(known, fields.Get(i).Name()) {
			others = append(others, fields.Get(i))
		}
	}
	return others
}

// shareRest sets every field of out from ts, except the metric, resource and points.
func shareRest(out, ts *monitoringpb.TimeSeries) {
	out.Metadata, out.MetricKind, out.ValueType = ts.Metadata, ts.MetricKind, ts.ValueType
	out.Unit, out.Description = ts.Unit, ts.Description
	from, to := ts.ProtoReflect(), out.ProtoReflect()
	to.SetUnknown(from.GetUnknown())
	for _, field := range newerFields {
		if to.Clear(field); from.Has(field) {
			to.Set(field, from.Get(field))
		}
	}
}
