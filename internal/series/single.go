package series

import "cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

// WithPoints returns a series that shares every field of ts but its points,
// including any that this program's protos do not know.
func WithPoints(ts *monitoringpb.TimeSeries, points ...*monitoringpb.Point) *monitoringpb.TimeSeries {
	out := &monitoringpb.TimeSeries{}
	share(out, ts)
	out.Metric, out.Resource, out.Points = ts.Metric, ts.Resource, points
	return out
}

// share copies the fields of ts other than its metric, resource and points. A test
// fails when the generated type gains one.
func share(out, ts *monitoringpb.TimeSeries) {
	out.Metadata, out.MetricKind, out.ValueType = ts.Metadata, ts.MetricKind, ts.ValueType
	out.Unit, out.Description = ts.Unit, ts.Description
	out.ProtoReflect().SetUnknown(ts.ProtoReflect().GetUnknown())
}
