package json

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	jsonv2 "github.com/go-json-experiment/json"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/schema"
)

// The functions of this file mirror the messages, field for field. A test fills
// every field by reflection, so it fails when the API gains one that is missing here.

func (d *decoder) series() *monitoringpb.TimeSeries {
	s := &monitoringpb.TimeSeries{}
	for name := range d.fields(seriesShape) {
		switch name {
		case "metric":
			s.Metric = &metric.Metric{}
			s.Metric.Type, s.Metric.Labels = d.typeAndLabels(metricShape)
		case "resource":
			s.Resource = d.resources.read(d, (*decoder).resource)
		case "metadata":
			s.Metadata = d.metadata()
		case "metric_kind":
			s.MetricKind = metric.MetricDescriptor_MetricKind(d.enum(metric.MetricDescriptor_MetricKind_value))
		case "value_type":
			s.ValueType = metric.MetricDescriptor_ValueType(d.enum(metric.MetricDescriptor_ValueType_value))
		case "points":
			for range d.elements() {
				s.Points = append(s.Points, d.point())
			}
		case "unit":
			s.Unit = d.string()
		case "description":
			s.Description = d.string()
		}
	}
	return s
}

func (d *decoder) resource() *monitoredres.MonitoredResource {
	r := &monitoredres.MonitoredResource{}
	r.Type, r.Labels = d.typeAndLabels(resourceShape)
	return r
}

func (d *decoder) typeAndLabels(s *shape) (typ string, labels map[string]string) {
	for name := range d.fields(s) {
		switch name {
		case "type":
			typ = d.string()
		case "labels":
			labels = decodeMap(d, (*decoder).string)
		}
	}
	return typ, labels
}

func (d *decoder) metadata() *monitoredres.MonitoredResourceMetadata {
	m := &monitoredres.MonitoredResourceMetadata{}
	for name := range d.fields(metadataShape) {
		switch name {
		case "system_labels":
			m.SystemLabels = &structpb.Struct{Fields: decodeMap(d, (*decoder).structValue)}
		case "user_labels":
			m.UserLabels = decodeMap(d, (*decoder).string)
		}
	}
	return m
}

func (d *decoder) structValue() *structpb.Value {
	switch d.peek() {
	case '{':
		return structpb.NewStructValue(&structpb.Struct{Fields: decodeMap(d, (*decoder).structValue)})
	case '[':
		list := &structpb.ListValue{}
		for range d.elements() {
			list.Values = append(list.Values, d.structValue())
		}
		return structpb.NewListValue(list)
	case '"':
		return structpb.NewStringValue(d.string())
	case '0':
		return structpb.NewNumberValue(d.double())
	case 't', 'f':
		return structpb.NewBoolValue(d.bool())
	}
	d.skip()
	return structpb.NewNullValue()
}

func (d *decoder) point() *monitoringpb.Point {
	p := &monitoringpb.Point{}
	for name := range d.fields(pointShape) {
		switch name {
		case "interval":
			p.Interval = d.interval()
		case "value":
			p.Value = d.typedValue()
		}
	}
	return p
}

func (d *decoder) interval() *monitoringpb.TimeInterval {
	interval := &monitoringpb.TimeInterval{}
	for name := range d.fields(intervalShape) {
		switch name {
		case "start_time":
			interval.StartTime = d.timestamp()
		case "end_time":
			interval.EndTime = d.timestamp()
		}
	}
	return interval
}

// onlyOne fails if a oneof is already set.
func (d *decoder) onlyOne(set bool, s *shape) {
	if set {
		d.fail(d.nextOffset(), input.FormatPath(d.path)+": "+s.what+" can have only one field set")
	}
}

func (d *decoder) typedValue() *monitoringpb.TypedValue {
	v := &monitoringpb.TypedValue{}
	for name := range d.fields(valueShape) {
		d.onlyOne(v.Value != nil, valueShape)
		switch name {
		case "bool_value":
			v.Value = &monitoringpb.TypedValue_BoolValue{BoolValue: d.bool()}
		case "int64_value":
			v.Value = &monitoringpb.TypedValue_Int64Value{Int64Value: d.int64()}
		case "double_value":
			v.Value = &monitoringpb.TypedValue_DoubleValue{DoubleValue: d.double()}
		case "string_value":
			v.Value = &monitoringpb.TypedValue_StringValue{StringValue: d.string()}
		case "distribution_value":
			v.Value = &monitoringpb.TypedValue_DistributionValue{DistributionValue: d.distribution()}
		}
	}
	return v
}

func (d *decoder) distribution() *distribution.Distribution {
	dist := &distribution.Distribution{}
	for name := range d.fields(distributionShape) {
		switch name {
		case "count":
			dist.Count = d.int64()
		case "mean":
			dist.Mean = d.double()
		case "sum_of_squared_deviation":
			dist.SumOfSquaredDeviation = d.double()
		case "range":
			dist.Range = d.valueRange()
		case "bucket_options":
			dist.BucketOptions = d.buckets.read(d, (*decoder).bucketOptions)
		case "bucket_counts":
			dist.BucketCounts = decodeNumbers(d, (*decoder).int64)
		case "exemplars":
			for range d.elements() {
				dist.Exemplars = append(dist.Exemplars, d.exemplar())
			}
		}
	}
	return dist
}

// decodeNumbers decodes an array, with one allocation if it is of a usual length.
func decodeNumbers[N int64 | float64](d *decoder, number func(*decoder) N) []N {
	gathered := make([]N, 0, 64)
	for range d.elements() {
		gathered = append(gathered, number(d))
	}
	return append([]N(nil), gathered...)
}

func (d *decoder) valueRange() *distribution.Distribution_Range {
	r := &distribution.Distribution_Range{}
	for name := range d.fields(rangeShape) {
		switch name {
		case "min":
			r.Min = d.double()
		case "max":
			r.Max = d.double()
		}
	}
	return r
}

func (d *decoder) bucketOptions() *distribution.Distribution_BucketOptions {
	o := &distribution.Distribution_BucketOptions{}
	for name := range d.fields(bucketsShape) {
		d.onlyOne(o.Options != nil, bucketsShape)
		switch name {
		case "linear_buckets":
			o.Options = &distribution.Distribution_BucketOptions_LinearBuckets{LinearBuckets: d.linearBuckets()}
		case "exponential_buckets":
			o.Options = &distribution.Distribution_BucketOptions_ExponentialBuckets{ExponentialBuckets: d.exponentialBuckets()}
		case "explicit_buckets":
			explicit := &distribution.Distribution_BucketOptions_Explicit{}
			for range d.fields(explicitShape) {
				explicit.Bounds = decodeNumbers(d, (*decoder).double)
			}
			o.Options = &distribution.Distribution_BucketOptions_ExplicitBuckets{ExplicitBuckets: explicit}
		}
	}
	return o
}

func (d *decoder) linearBuckets() *distribution.Distribution_BucketOptions_Linear {
	b := &distribution.Distribution_BucketOptions_Linear{}
	for name := range d.fields(linearShape) {
		switch name {
		case "num_finite_buckets":
			b.NumFiniteBuckets = d.int32()
		case "width":
			b.Width = d.double()
		case "offset":
			b.Offset = d.double()
		}
	}
	return b
}

func (d *decoder) exponentialBuckets() *distribution.Distribution_BucketOptions_Exponential {
	b := &distribution.Distribution_BucketOptions_Exponential{}
	for name := range d.fields(exponentialShape) {
		switch name {
		case "num_finite_buckets":
			b.NumFiniteBuckets = d.int32()
		case "growth_factor":
			b.GrowthFactor = d.double()
		case "scale":
			b.Scale = d.double()
		}
	}
	return b
}

func (d *decoder) exemplar() *distribution.Distribution_Exemplar {
	e := &distribution.Distribution_Exemplar{}
	for name := range d.fields(exemplarShape) {
		switch name {
		case "value":
			e.Value = d.double()
		case "timestamp":
			e.Timestamp = d.timestamp()
		case "attachments":
			for range d.elements() {
				e.Attachments = append(e.Attachments, d.attachment())
			}
		}
	}
	return e
}

// attachment decodes an Any: in canonical form, or as its own two fields.
func (d *decoder) attachment() *anypb.Any {
	if d.peek() != '{' {
		d.open('{', "an object")
		return nil
	}
	start := d.nextOffset()
	if d.skip(); d.err != nil {
		return nil
	}
	raw := d.text()[start:d.offset()]
	attachment := &anypb.Any{}
	err := protojson.Unmarshal(raw, attachment)
	if err == nil {
		return attachment
	}
	var packed struct {
		TypeURL string `json:"typeUrl,case:ignore"`
		Value   []byte `json:"value"`
	}
	if jsonv2.Unmarshal(raw, &packed, jsonv2.RejectUnknownMembers(true)) != nil {
		d.fail(start, input.FormatPath(d.path)+": "+schema.LibraryMessage(err))
		return nil
	}
	d.noteDialect(start, "an attachment given as a type URL and bytes")
	return &anypb.Any{TypeUrl: packed.TypeURL, Value: packed.Value}
}
