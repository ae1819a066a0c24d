package series

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// The fields that the encoder writes itself.
var (
	seriesFields       = fieldsOf(new(monitoringpb.TimeSeries), seriesFieldNames...)
	metricFields       = fieldsOf(new(metric.Metric), "type", "labels")
	resourceFields     = fieldsOf(new(monitoredres.MonitoredResource), "type", "labels")
	pointFields        = fieldsOf(new(monitoringpb.Point), "interval", "value")
	intervalFields     = fieldsOf(new(monitoringpb.TimeInterval), "start_time", "end_time")
	timeFields         = fieldsOf(new(timestamppb.Timestamp), "seconds", "nanos")
	valueFields        = fieldsOf(new(monitoringpb.TypedValue), "bool_value", "int64_value", "double_value", "string_value", "distribution_value")
	distributionFields = fieldsOf(new(distribution.Distribution), "count", "mean", "sum_of_squared_deviation", "range", "bucket_options", "bucket_counts", "exemplars")
	bucketsFields      = fieldsOf(new(distribution.Distribution_BucketOptions), "linear_buckets", "exponential_buckets", "explicit_buckets")
	explicitFields     = fieldsOf(new(distribution.Distribution_BucketOptions_Explicit), "bounds")
)

// knownFields tells whether a message has only fields that the encoder knows. If it may
// have others, the library must encode it.
type knownFields struct {
	// complete is unset if the program is linked with protos that have more fields.
	complete bool
}

func fieldsOf(m proto.Message, names ...protoreflect.Name) knownFields {
	return knownFields{fieldsBeyond(m, names...) == nil}
}

// cover reports whether m has no other field. It may be a nil pointer.
func (k knownFields) cover(m proto.Message) bool {
	return k.complete && len(m.ProtoReflect().GetUnknown()) == 0
}
