package series

import (
	"reflect"
	"unsafe"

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
	seriesFields       = fieldsOf[monitoringpb.TimeSeries](seriesFieldNames...)
	metricFields       = fieldsOf[metric.Metric]("type", "labels")
	resourceFields     = fieldsOf[monitoredres.MonitoredResource]("type", "labels")
	pointFields        = fieldsOf[monitoringpb.Point]("interval", "value")
	intervalFields     = fieldsOf[monitoringpb.TimeInterval]("start_time", "end_time")
	timeFields         = fieldsOf[timestamppb.Timestamp]("seconds", "nanos")
	valueFields        = fieldsOf[monitoringpb.TypedValue]("bool_value", "int64_value", "double_value", "string_value", "distribution_value")
	distributionFields = fieldsOf[distribution.Distribution]("count", "mean", "sum_of_squared_deviation", "range", "bucket_options", "bucket_counts", "exemplars")
	bucketsFields      = fieldsOf[distribution.Distribution_BucketOptions]("linear_buckets", "exponential_buckets", "explicit_buckets")
	explicitFields     = fieldsOf[distribution.Distribution_BucketOptions_Explicit]("bounds")
)

// knownFields tells whether a message of type M has only fields that the encoder knows.
// If it may have others, the library must encode it.
//
// It reads the message's unknown fields at their offset, because asking ProtoReflect for
// each of a point's messages takes longer than encoding them.
type knownFields[M any] struct {
	// complete is unset if the program is linked with protos that have more fields, or
	// that keep their unknown fields in another way.
	complete  bool
	unknownAt uintptr
}

func fieldsOf[M any, P interface {
	*M
	proto.Message
}](names ...protoreflect.Name) knownFields[M] {
	unknown, _ := reflect.TypeFor[M]().FieldByName("unknownFields")
	return knownFields[M]{unknown.Type == reflect.TypeFor[[]byte]() && fieldsBeyond(P(new(M)), names...) == nil, unknown.Offset}
}

// cover reports whether m is nil or has no other field.
func (k knownFields[M]) cover(m *M) bool {
	return m == nil || k.complete && len(*(*[]byte)(unsafe.Add(unsafe.Pointer(m), k.unknownAt))) == 0
}
