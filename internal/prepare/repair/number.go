package repair

import (
	"fmt"
	"math"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/series"
)

const (
	integer = metric.MetricDescriptor_INT64
	double  = metric.MetricDescriptor_DOUBLE
)

func isNumber(t metric.MetricDescriptor_ValueType) bool { return t == integer || t == double }

// IsWhole reports whether an INT64 can hold a double exactly.
func IsWhole(f float64) bool { return f == math.Trunc(f) && math.Abs(f) < 1<<63 }

// Number gives a series' one point another number type, and says what it did. It makes a DOUBLE
// of any integer, and an INT64 of a whole double. Otherwise it returns "".
//
// It changes ts and its sample, but none of the messages that ts points to.
func Number(ts *monitoringpb.TimeSeries, s *check.Sample, to metric.MetricDescriptor_ValueType) string {
	given, value := ts.Points[0], new(monitoringpb.TypedValue)
	switch from := check.TypeOf(given.Value); {
	case from == integer && to == double:
		f := float64(given.Value.GetInt64Value())
		value.Value, s.Digest = &monitoringpb.TypedValue_DoubleValue{DoubleValue: f}, math.Float64bits(f)
	case from == double && to == integer && IsWhole(given.Value.GetDoubleValue()):
		n := int64(given.Value.GetDoubleValue())
		value.Value, s.Digest = &monitoringpb.TypedValue_Int64Value{Int64Value: n}, uint64(n)
	default:
		return ""
	}
	message := fmt.Sprintf("converted the value from %s to %s, which is the type of %s", s.ValueType, to, s.Metric)
	ts.Points, ts.ValueType, s.ValueType = []*monitoringpb.Point{{Interval: given.Interval, Value: value}}, to, to
	return message
}

// EncodedNumber is Number for a point that is encoded.
func EncodedNumber(encoded *series.Encoded, s *check.Sample, to metric.MetricDescriptor_ValueType) string {
	var rest monitoringpb.TimeSeries
	if proto.Unmarshal(encoded.Body, &rest) != nil {
		return ""
	}
	message := Number(&rest, s, to)
	if message != "" {
		encoded.Body, _ = proto.Marshal(&rest) // it has just been decoded
	}
	return message
}
