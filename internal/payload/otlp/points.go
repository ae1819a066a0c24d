package otlp

import metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

var (
	numberPointFields      = fieldsOf(&metricspb.NumberDataPoint{})
	histogramPointFields   = fieldsOf(&metricspb.HistogramDataPoint{})
	exponentialPointFields = fieldsOf(&metricspb.ExponentialHistogramDataPoint{})
	bucketsFields          = fieldsOf(&metricspb.ExponentialHistogramDataPoint_Buckets{})
	summaryPointFields     = fieldsOf(&metricspb.SummaryDataPoint{})
	quantileFields         = fieldsOf(&metricspb.SummaryDataPoint_ValueAtQuantile{})
	exemplarFields         = fieldsOf(&metricspb.Exemplar{})
)

func (d *decoder) numberPoint() *metricspb.NumberDataPoint {
	p := &metricspb.NumberDataPoint{}
	for name := range d.fields(numberPointFields) {
		switch name {
		case "attributes":
			p.Attributes = d.attributes()
		case "startTimeUnixNano":
			p.StartTimeUnixNano = d.uint64()
		case "timeUnixNano":
			p.TimeUnixNano = d.uint64()
		case "flags":
			p.Flags = d.uint32()
		case "asDouble":
			p.Value = &metricspb.NumberDataPoint_AsDouble{AsDouble: d.double()}
		case "asInt":
			p.Value = &metricspb.NumberDataPoint_AsInt{AsInt: d.int64()}
		case "exemplars":
			p.Exemplars = list(d, (*decoder).exemplar)
		}
	}
	return p
}

func (d *decoder) histogramPoint() *metricspb.HistogramDataPoint {
	p := &metricspb.HistogramDataPoint{}
	for name := range d.fields(histogramPointFields) {
		switch name {
		case "attributes":
			p.Attributes = d.attributes()
		case "startTimeUnixNano":
			p.StartTimeUnixNano = d.uint64()
		case "timeUnixNano":
			p.TimeUnixNano = d.uint64()
		case "flags":
			p.Flags = d.uint32()
		case "count":
			p.Count = d.uint64()
		case "sum":
			p.Sum = new(d.double())
		case "min":
			p.Min = new(d.double())
		case "max":
			p.Max = new(d.double())
		case "bucketCounts":
			p.BucketCounts = list(d, (*decoder).uint64)
		case "explicitBounds":
			p.ExplicitBounds = d.bounds()
		case "exemplars":
			p.Exemplars = list(d, (*decoder).exemplar)
		}
	}
	return p
}

func (d *decoder) exponentialPoint() *metricspb.ExponentialHistogramDataPoint {
	p := &metricspb.ExponentialHistogramDataPoint{}
	for name := range d.fields(exponentialPointFields) {
		switch name {
		case "attributes":
			p.Attributes = d.attributes()
		case "startTimeUnixNano":
			p.StartTimeUnixNano = d.uint64()
		case "timeUnixNano":
			p.TimeUnixNano = d.uint64()
		case "flags":
			p.Flags = d.uint32()
		case "count":
			p.Count = d.uint64()
		case "sum":
			p.Sum = new(d.double())
		case "min":
			p.Min = new(d.double())
		case "max":
			p.Max = new(d.double())
		case "scale":
			p.Scale = d.int32()
		case "zeroCount":
			p.ZeroCount = d.uint64()
		case "zeroThreshold":
			p.ZeroThreshold = d.double()
		case "positive":
			p.Positive = d.buckets()
		case "negative":
			p.Negative = d.buckets()
		case "exemplars":
			p.Exemplars = list(d, (*decoder).exemplar)
		}
	}
	return p
}

func (d *decoder) buckets() *metricspb.ExponentialHistogramDataPoint_Buckets {
	b := &metricspb.ExponentialHistogramDataPoint_Buckets{}
	for name := range d.fields(bucketsFields) {
		switch name {
		case "offset":
			b.Offset = d.int32()
		case "bucketCounts":
			b.BucketCounts = list(d, (*decoder).uint64)
		}
	}
	return b
}

func (d *decoder) summaryPoint() *metricspb.SummaryDataPoint {
	p := &metricspb.SummaryDataPoint{}
	for name := range d.fields(summaryPointFields) {
		switch name {
		case "attributes":
			p.Attributes = d.attributes()
		case "startTimeUnixNano":
			p.StartTimeUnixNano = d.uint64()
		case "timeUnixNano":
			p.TimeUnixNano = d.uint64()
		case "flags":
			p.Flags = d.uint32()
		case "count":
			p.Count = d.uint64()
		case "sum":
			p.Sum = d.double()
		case "quantileValues":
			p.QuantileValues = list(d, (*decoder).quantile)
		}
	}
	return p
}

func (d *decoder) quantile() *metricspb.SummaryDataPoint_ValueAtQuantile {
	q := &metricspb.SummaryDataPoint_ValueAtQuantile{}
	for name := range d.fields(quantileFields) {
		switch name {
		case "quantile":
			q.Quantile = d.double()
		case "value":
			q.Value = d.double()
		}
	}
	return q
}

func (d *decoder) exemplar() *metricspb.Exemplar {
	e := &metricspb.Exemplar{}
	for name := range d.fields(exemplarFields) {
		switch name {
		case "filteredAttributes":
			e.FilteredAttributes = d.attributes()
		case "timeUnixNano":
			e.TimeUnixNano = d.uint64()
		case "asDouble":
			e.Value = &metricspb.Exemplar_AsDouble{AsDouble: d.double()}
		case "asInt":
			e.Value = &metricspb.Exemplar_AsInt{AsInt: d.int64()}
		case "spanId":
			e.SpanId = d.id()
		case "traceId":
			e.TraceId = d.id()
		}
	}
	return e
}
