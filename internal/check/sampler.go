package check

import (
	"cmp"
	"errors"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/wire"
)

// A Sampler gives the samples of points that passed the rules earlier, and were stored
// without them. It runs no rule. The zero value is ready.
type Sampler struct {
	scanner Scanner
	// These are reused, because making two maps takes longer than all the rest.
	metric   metric.Metric
	resource monitoredres.MonitoredResource
}

// Sample returns what a [Scanner] gave for the point.
func (sr *Sampler) Sample(project string, encoded series.Encoded) (Sample, error) {
	ts := &monitoringpb.TimeSeries{}
	if err := errors.Join(proto.Unmarshal(encoded.Body, ts), sr.readHead(encoded.Head)); err != nil {
		return Sample{}, err
	}
	if len(ts.Points) != 1 || ts.Points[0].Value == nil {
		return Sample{}, errors.New("the series does not have one point with a value")
	}
	s, p := &sr.scanner, ts.Points[0]
	s.ts, ts.Metric, ts.Resource = ts, &sr.metric, &sr.resource
	s.identity.Load(project, ts)
	s.scanned = Family{Metric: s.identity.MetricType, Labels: s.identity.Metric.Keys, Domain: rule.DomainOf(s.identity.MetricType)}
	s.sample = Sample{
		Key: s.identity.Key(), Family: &s.scanned, Kind: ts.MetricKind, ValueType: TypeOf(p.Value),
		Start: Micros(cmp.Or(p.Interval.GetStartTime(), p.Interval.GetEndTime())), End: Micros(p.Interval.GetEndTime()),
	}
	return *s.Sample(), nil
}

// Field numbers in a TimeSeries, its Metric and its MonitoredResource.
const (
	metricField, resourceField                  = 1, 2
	metricTypeField, resourceTypeField          = 3, 1
	labelsField, labelKeyField, labelValueField = 2, 1, 2
)

// readHead decodes a series' metric and resource.
func (sr *Sampler) readHead(head []byte) (err error) {
	if sr.metric.Labels == nil {
		sr.metric.Labels, sr.resource.Labels = map[string]string{}, map[string]string{}
	}
	sr.metric.Type, sr.resource.Type = "", ""
	clear(sr.metric.Labels)
	clear(sr.resource.Labels)
	f := wire.Read(head)
	for f.Next() && err == nil {
		if f.Is(metricField) {
			sr.metric.Type, err = readLabelled(f.Value(), metricTypeField, sr.metric.Labels)
		} else if f.Is(resourceField) {
			sr.resource.Type, err = readLabelled(f.Value(), resourceTypeField, sr.resource.Labels)
		}
	}
	return cmp.Or(err, f.Err)
}

// readLabelled returns the type of a metric or a resource, and adds its labels to a map.
func readLabelled(message []byte, typeField protowire.Number, labels map[string]string) (itsType string, _ error) {
	text := string(message) // the strings are parts of this one copy
	f := wire.Read(message)
	for f.Next() {
		switch content := text[f.Content:f.End]; {
		case f.Is(typeField):
			itsType = content
		case f.Is(labelsField):
			var key, value string
			entry := wire.Read(f.Value())
			for entry.Next() {
				if entry.Is(labelKeyField) {
					key = content[entry.Content:entry.End]
				} else if entry.Is(labelValueField) {
					value = content[entry.Content:entry.End]
				}
			}
			if labels[key] = value; entry.Err != nil {
				return "", entry.Err
			}
		}
	}
	return itsType, f.Err
}
