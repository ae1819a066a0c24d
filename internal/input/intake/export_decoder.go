package intake

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/wire"
)

// Field numbers, from opentelemetry/proto/metrics/v1/metrics.proto.
const (
	exportResources, resourceScopes, scopeMetrics, dataPoints = 1, 2, 2, 1

	metricGauge, metricSum, metricHistogram, metricExponential, metricSummary = 5, 7, 9, 10, 11

	numberStart, numberEnd, numberDouble, numberInt, numberAttributes = 2, 3, 4, 6, 7
	histogramAttributes, exponentialAttributes                        = 9, 1

	anyString = 1
)

const (
	cachedAttributes     = 2048
	cachedAttributeBytes = 256
	attributesPerBlock   = 512
	pooledRestBytes      = 64 << 10
)

// library decodes all that an exportDecoder does not.
var library = proto.UnmarshalOptions{DiscardUnknown: true, Merge: true}

// An exportDecoder decodes OTLP exports, with the protobuf library's result.
//
// The library spends most of its time and allocations on the attributes of data points,
// of which few differ. The decoder keeps those by their encoding, so results share them,
// and must not be changed. It reads the fixed fields of a number's data point too.
type exportDecoder struct {
	// A new attribute replaces the one in its slot.
	cache [cachedAttributes]struct {
		encoded   string
		attribute *commonpb.KeyValue
	}
	// block has room for the lists of attributes of the next points.
	block []*commonpb.KeyValue
	// rest holds the fields that are left to the library.
	rest []byte
}

var exportDecoders = sync.Pool{New: func() any { return new(exportDecoder) }}

func decodeExport(encoded []byte) ([]*metricspb.ResourceMetrics, error) {
	d := exportDecoders.Get().(*exportDecoder)
	defer func() {
		if d.block = nil; cap(d.rest) <= pooledRestBytes {
			exportDecoders.Put(d)
		}
	}()
	data := &metricspb.MetricsData{}
	err := decodeList(d, encoded, data, exportResources, &data.ResourceMetrics, d.resource)
	return data.ResourceMetrics, err
}

// decodeList decodes a message. decode gets each element of its list with the given
// number, and the library gets the other fields.
func decodeList[T any](d *exportDecoder, encoded []byte, m proto.Message, number protowire.Number, list *[]*T, decode func([]byte) (*T, error)) error {
	d.rest = d.rest[:0]
	count := 0
	f := wire.Read(encoded)
	for f.Next() {
		if f.Is(number) {
			count++
		} else {
			d.rest = append(d.rest, f.Whole()...)
		}
	}
	if f.Err != nil {
		return f.Err
	}
	if len(d.rest) > 0 {
		if err := library.Unmarshal(d.rest, m); err != nil {
			return err
		}
	}
	*list = slices.Grow(*list, count)
	for f = wire.Read(encoded); f.Next(); {
		if f.Is(number) {
			element, err := decode(f.Value())
			if err != nil {
				return err
			}
			*list = append(*list, element)
		}
	}
	return nil
}

func (d *exportDecoder) resource(encoded []byte) (*metricspb.ResourceMetrics, error) {
	m := &metricspb.ResourceMetrics{}
	return m, decodeList(d, encoded, m, resourceScopes, &m.ScopeMetrics, d.scope)
}

func (d *exportDecoder) scope(encoded []byte) (*metricspb.ScopeMetrics, error) {
	m := &metricspb.ScopeMetrics{}
	return m, decodeList(d, encoded, m, scopeMetrics, &m.Metrics, d.metric)
}

func (d *exportDecoder) metric(encoded []byte) (*metricspb.Metric, error) {
	m := &metricspb.Metric{}
	var data wire.Reader
	d.rest = d.rest[:0]
	f := wire.Read(encoded)
	for f.Next() {
		switch isData := f.Is(metricGauge) || f.Is(metricSum) || f.Is(metricHistogram) || f.Is(metricExponential); {
		case f.Is(metricSummary), isData && data.Number != 0:
			return m, library.Unmarshal(encoded, m)
		case isData:
			data = f
		default:
			d.rest = append(d.rest, f.Whole()...)
		}
	}
	if f.Err != nil {
		return nil, f.Err
	}
	if err := library.Unmarshal(d.rest, m); err != nil {
		return nil, err
	}
	switch data.Number {
	case metricGauge:
		gauge := &metricspb.Gauge{}
		m.Data = &metricspb.Metric_Gauge{Gauge: gauge}
		return m, decodeList(d, data.Value(), gauge, dataPoints, &gauge.DataPoints, d.number)
	case metricSum:
		sum := &metricspb.Sum{}
		m.Data = &metricspb.Metric_Sum{Sum: sum}
		return m, decodeList(d, data.Value(), sum, dataPoints, &sum.DataPoints, d.number)
	case metricHistogram:
		histogram := &metricspb.Histogram{}
		m.Data = &metricspb.Metric_Histogram{Histogram: histogram}
		return m, decodeList(d, data.Value(), histogram, dataPoints, &histogram.DataPoints, d.histogram)
	case metricExponential:
		histogram := &metricspb.ExponentialHistogram{}
		m.Data = &metricspb.Metric_ExponentialHistogram{ExponentialHistogram: histogram}
		return m, decodeList(d, data.Value(), histogram, dataPoints, &histogram.DataPoints, d.exponential)
	}
	return m, nil
}

func (d *exportDecoder) histogram(encoded []byte) (*metricspb.HistogramDataPoint, error) {
	p := &metricspb.HistogramDataPoint{}
	d.rest = d.rest[:0]
	f := wire.Read(encoded)
	for f.Next() {
		if !f.Is(histogramAttributes) {
			d.rest = append(d.rest, f.Whole()...)
		} else if err := d.addAttribute(f.Value()); err != nil {
			return nil, err
		}
	}
	if p.Attributes = d.takeAttributes(); f.Err != nil {
		return nil, f.Err
	}
	return p, library.Unmarshal(d.rest, p)
}

func (d *exportDecoder) exponential(encoded []byte) (*metricspb.ExponentialHistogramDataPoint, error) {
	p := &metricspb.ExponentialHistogramDataPoint{}
	return p, decodeList(d, encoded, p, exponentialAttributes, &p.Attributes, d.attribute)
}

func (d *exportDecoder) number(encoded []byte) (*metricspb.NumberDataPoint, error) {
	// One allocation holds the point and its value.
	both := &struct {
		point   metricspb.NumberDataPoint
		integer metricspb.NumberDataPoint_AsInt
		double  metricspb.NumberDataPoint_AsDouble
	}{}
	p := &both.point
	d.rest = d.rest[:0]
	f := wire.Read(encoded)
	for f.Next() {
		var fixed uint64
		number := protowire.Number(0)
		if f.Type == protowire.Fixed64Type {
			number, fixed = f.Number, binary.LittleEndian.Uint64(f.Value())
		}
		switch {
		case f.Is(numberAttributes):
			if err := d.addAttribute(f.Value()); err != nil {
				return nil, err
			}
		case number == numberStart:
			p.StartTimeUnixNano = fixed
		case number == numberEnd:
			p.TimeUnixNano = fixed
		case number == numberInt:
			both.integer.AsInt, p.Value = int64(fixed), &both.integer
		case number == numberDouble:
			both.double.AsDouble, p.Value = math.Float64frombits(fixed), &both.double
		default:
			d.rest = append(d.rest, f.Whole()...)
		}
	}
	p.Attributes = d.takeAttributes()
	if f.Err != nil || len(d.rest) == 0 {
		return p, f.Err
	}
	return p, library.Unmarshal(d.rest, p)
}

// addAttribute adds to the attributes of the point that is being decoded.
func (d *exportDecoder) addAttribute(encoded []byte) error {
	if len(d.block) == cap(d.block) {
		d.block = slices.Grow(d.block, attributesPerBlock)
	}
	attribute, err := d.attribute(encoded)
	d.block = append(d.block, attribute)
	return err
}

func (d *exportDecoder) takeAttributes() (attributes []*commonpb.KeyValue) {
	attributes, d.block = slices.Clip(d.block), d.block[len(d.block):]
	return attributes
}

func (d *exportDecoder) attribute(encoded []byte) (*commonpb.KeyValue, error) {
	slot := &d.cache[xxh3.Hash(encoded)%cachedAttributes]
	if slot.attribute != nil && slot.encoded == string(encoded) {
		return slot.attribute, nil
	}
	text := string(encoded)
	attribute := stringAttribute(encoded, text)
	if attribute == nil {
		attribute = &commonpb.KeyValue{}
		if err := library.Unmarshal(encoded, attribute); err != nil {
			return nil, err
		}
	}
	if len(text) <= cachedAttributeBytes {
		slot.encoded, slot.attribute = text, attribute
	}
	return attribute, nil
}

// stringAttribute decodes an attribute that is one key and one string, and otherwise
// returns nil. Its strings are cut from text, which is a copy of encoded.
func stringAttribute(encoded []byte, text string) *commonpb.KeyValue {
	// A Collector writes the value first, and an SDK the key.
	var key, value string
	hasValue := false
	f := wire.Read(encoded)
	for f.Next() {
		if f.Is(entryKey) && key == "" {
			key = text[f.Content:f.End]
			continue
		}
		choice := wire.Read(f.Value())
		if !f.Is(entryValue) || hasValue || !choice.Next() || !choice.Is(anyString) || choice.End != len(f.Value()) {
			return nil
		}
		value, hasValue = text[f.Content+choice.Content:f.End], true
	}
	if f.Err != nil || !hasValue || !utf8.ValidString(key) || !utf8.ValidString(value) {
		return nil
	}
	all := &struct {
		attribute commonpb.KeyValue
		value     commonpb.AnyValue
		text      commonpb.AnyValue_StringValue
	}{}
	all.attribute.Key, all.attribute.Value = key, &all.value
	all.value.Value, all.text.StringValue = &all.text, value
	return &all.attribute
}
