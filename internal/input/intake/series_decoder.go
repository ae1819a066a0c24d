package intake

import (
	"bytes"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/wire"
)

// Field numbers, from google/monitoring/v3/metric.proto and what it imports.
const (
	seriesMetric, seriesResource, seriesPoints = 1, 2, 5

	metricType, metricLabels     = 3, 2
	resourceType, resourceLabels = 1, 2
	entryKey, entryValue         = 1, 2
	pointInterval, intervalEnd   = 1, 2
)

// Decoders and label maps above these sizes are not kept for reuse.
const pooledSeries, pooledLabels = 512, 32

// A decoder decodes series into messages that it reuses.
//
// The protobuf library spends most of its time and allocations on a series' two label
// maps. The decoder fills those itself, and leaves the rest to the
// library. The result is the library's, with one exception: invalid UTF-8 in a type or a
// label is kept, so that the writer rejects that series alone.
type decoder struct {
	slots []*slot
	used  int
	// rest holds the fields that are left to the library.
	rest []byte
	// resource was decoded from resourceBytes. Neighbouring series often share it.
	resource      *monitoredres.MonitoredResource
	resourceBytes []byte
}

type slot struct {
	series   monitoringpb.TimeSeries
	metric   metric.Metric
	resource monitoredres.MonitoredResource
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// release ends the life of every series that d has returned.
func (d *decoder) release() {
	if d.used > pooledSeries {
		return
	}
	for _, s := range d.slots[:d.used] {
		s.series.Reset()
		s.metric.Type, s.metric.Labels = "", emptied(s.metric.Labels)
		s.resource.Type, s.resource.Labels = "", emptied(s.resource.Labels)
	}
	d.used, d.resource, d.resourceBytes = 0, nil, nil
	decoders.Put(d)
}

func emptied(labels map[string]string) map[string]string {
	if len(labels) > pooledLabels {
		return nil
	}
	clear(labels)
	return labels
}

func (d *decoder) decode(encoded []byte) (*monitoringpb.TimeSeries, error) {
	if d.used == len(d.slots) {
		d.slots = append(d.slots, new(slot))
	}
	s := d.slots[d.used]
	d.used++
	if d.decodeCommon(s, encoded) {
		return &s.series, proto.UnmarshalOptions{Merge: true}.Unmarshal(d.rest, &s.series)
	}
	return &s.series, proto.Unmarshal(encoded, &s.series)
}

// decodeCommon sets the series' metric and resource, and puts its other fields
// in d.rest. It returns false for an unusual encoding, such as an unknown or a repeated field.
func (d *decoder) decodeCommon(s *slot, encoded []byte) bool {
	d.rest = d.rest[:0]
	f := wire.Read(encoded)
	for f.Next() {
		switch {
		case f.Is(seriesMetric):
			if s.series.Metric != nil || !decodeTyped(f.Value(), metricType, metricLabels, &s.metric.Type, &s.metric.Labels) {
				return false
			}
			s.series.Metric = &s.metric
		case f.Is(seriesResource):
			if s.series.Resource != nil {
				return false
			}
			if d.resource == nil || !bytes.Equal(f.Value(), d.resourceBytes) {
				if !decodeTyped(f.Value(), resourceType, resourceLabels, &s.resource.Type, &s.resource.Labels) {
					return false
				}
				d.resource, d.resourceBytes = &s.resource, f.Value()
			}
			s.series.Resource = d.resource
		default:
			d.rest = append(d.rest, f.Whole()...)
		}
	}
	return f.Err == nil
}

// decodeTyped decodes a message of a type and a map of labels. All of its strings are
// cut from one copy of the message.
func decodeTyped(encoded []byte, typeField, labelsField protowire.Number, typ *string, labels *map[string]string) bool {
	text := string(encoded)
	if *labels == nil {
		*labels = map[string]string{}
	}
	f := wire.Read(encoded)
	for f.Next() {
		if f.Is(typeField) {
			*typ = text[f.Content:f.End]
			continue
		}
		if !f.Is(labelsField) {
			return false
		}
		var key, value string
		entry := wire.Read(f.Value())
		for entry.Next() {
			switch {
			case entry.Is(entryKey):
				key = text[f.Content+entry.Content : f.Content+entry.End]
			case entry.Is(entryValue):
				value = text[f.Content+entry.Content : f.Content+entry.End]
			default:
				return false
			}
		}
		if entry.Err != nil {
			return false
		}
		(*labels)[key] = value
	}
	return f.Err == nil
}
