package json

import (
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/schema"
	"github.com/tsgate/tsgate/internal/spelling"
)

// A shape lists the fields of an object under each of their spellings.
type shape struct {
	what   string   // for messages
	names  []string // as in the .proto file
	json   []string
	goName []string // for the members of a oneof only
}

var (
	seriesShape       = shapeOf("a series", &monitoringpb.TimeSeries{})
	metricShape       = shapeOf("a metric", &metric.Metric{})
	resourceShape     = shapeOf("a resource", &monitoredres.MonitoredResource{})
	metadataShape     = shapeOf("metadata", &monitoredres.MonitoredResourceMetadata{})
	pointShape        = shapeOf("a point", &monitoringpb.Point{})
	intervalShape     = shapeOf("an interval", &monitoringpb.TimeInterval{})
	timestampShape    = shapeOf("a timestamp", &timestamppb.Timestamp{})
	valueShape        = shapeOf("a value", &monitoringpb.TypedValue{})
	distributionShape = shapeOf("a distribution", &distribution.Distribution{})
	rangeShape        = shapeOf("a range", &distribution.Distribution_Range{})
	bucketsShape      = shapeOf("bucket options", &distribution.Distribution_BucketOptions{})
	linearShape       = shapeOf("linear buckets", &distribution.Distribution_BucketOptions_Linear{})
	exponentialShape  = shapeOf("exponential buckets", &distribution.Distribution_BucketOptions_Exponential{})
	explicitShape     = shapeOf("explicit buckets", &distribution.Distribution_BucketOptions_Explicit{})
	exemplarShape     = shapeOf("an exemplar", &distribution.Distribution_Exemplar{})

	longShape    = newShape("a 64-bit integer", "low", "high", "unsigned")
	requestShape = newShape("a request", "name", "time_series",
		"tsgate", "next_page_token", "execution_errors", "unit", "unreachable")
	// An export ignores unknown fields, as OTLP/JSON requires.
	exportShape = newShape("an export", "resource_metrics", "tsgate")
	// otherSignalShape is an export of traces, logs or profiles.
	otherSignalShape = newShape("an export", "resource_spans", "resource_logs", "resource_profiles")
	wrapperShape     = newShape("the exporter's fixture", "create_time_series_requests", "create_service_time_series_requests",
		"create_metric_descriptor_requests", "self_observability_metrics", "user_agent")
)

func newShape(what string, names ...string) *shape {
	s := &shape{what: what, names: names}
	for _, name := range names {
		s.json = append(s.json, name[:1]+pascalCase(name)[1:])
	}
	return s
}

func shapeOf(what string, m proto.Message) *shape {
	message := m.ProtoReflect().Descriptor()
	s := newShape(what, schema.FieldNames(message)...)
	if message.Oneofs().Len() > 0 {
		for _, name := range s.names {
			s.goName = append(s.goName, pascalCase(name))
		}
	}
	return s
}

func pascalCase(name string) string {
	var b strings.Builder
	for word := range strings.SplitSeq(name, "_") {
		b.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return b.String()
}

// find returns the index of the field that key names, or -1.
func (s *shape) find(key string) int {
	if i := slices.Index(s.json, key); i >= 0 {
		return i
	}
	return slices.Index(s.names, key)
}

// unknown returns the message for a key that names no field.
func (s *shape) unknown(key string) string {
	choices := s.json
	if strings.Contains(key, "_") {
		choices = s.names
	}
	advice := spelling.Suggest(key, choices)
	if spelling.NearMiss(key, choices) == "" {
		switch s {
		case metricShape, resourceShape:
			advice = `if it is a label, move it under "labels"`
		case requestShape:
			advice = spelling.Suggest(key, choices[:2])
		}
	}
	return fmt.Sprintf("unknown field %s in %s; %s", input.Quote(key), s.what, advice)
}
