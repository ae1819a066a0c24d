package transform

import (
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	metricpb "google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A labelName is a label key in the configuration.
type labelName struct{ written, stored string }

func newLabelName(written string) labelName { return labelName{written, repair.StoredKey(written)} }

// find returns the key that the name stands for. Repairs come after the transforms, so a key
// may not yet have the form in which it is stored. An exact match wins.
func (n labelName) find(labels map[string]string) (key string, found bool) {
	if _, found = labels[n.written]; found {
		return n.written, true
	}
	for k := range labels {
		same := k == n.stored || (!check.IsLabelKey(k) || len(k) > len(n.stored)) && repair.StoredKey(k) == n.stored
		if same && (!found || k < key) {
			key, found = k, true
		}
	}
	return key, found
}

// An editor changes the identity of one point's series. It copies each message before it
// first changes it, because points share their messages.
type editor struct {
	point *traffic.Point
	// These say which messages are the point's own.
	ownsSeries, ownsMetric, ownsResource bool
	// overflowed is set once a cap has moved the point to the overflow series.
	overflowed bool

	identity series.Identity
	// named is scratch space.
	named []string
}

func (e *editor) begin(p *traffic.Point) {
	e.point, e.ownsSeries, e.ownsMetric, e.ownsResource, e.overflowed = p, false, false, false, false
}

func (e *editor) key() series.Key {
	e.identity.Load(e.point.Project, e.point.Series)
	return e.identity.Key()
}

func (e *editor) series() *monitoringpb.TimeSeries {
	p := e.point
	if !e.ownsSeries {
		if p.InputKey == (series.Key{}) {
			p.InputKey = e.key()
		}
		ts := p.Series
		p.Series, e.ownsSeries = &monitoringpb.TimeSeries{
			Metric: ts.Metric, Resource: ts.Resource, Metadata: ts.Metadata, MetricKind: ts.MetricKind,
			ValueType: ts.ValueType, Points: ts.Points, Unit: ts.Unit, Description: ts.Description,
		}, true
	}
	return p.Series
}

func (e *editor) metric() *metricpb.Metric {
	ts := e.series()
	if !e.ownsMetric {
		labels := maps.Clone(ts.Metric.Labels)
		if labels == nil {
			labels = map[string]string{}
		}
		ts.Metric, e.ownsMetric = &metricpb.Metric{Type: ts.Metric.Type, Labels: labels}, true
	}
	return ts.Metric
}

func (e *editor) resource() *monitoredres.MonitoredResource {
	ts := e.series()
	if !e.ownsResource {
		ts.Resource = &monitoredres.MonitoredResource{Type: ts.Resource.Type, Labels: maps.Clone(ts.Resource.Labels)}
		e.ownsResource = true
	}
	return ts.Resource
}

func (e *editor) rename(metricType string) {
	if metricType != e.point.Series.Metric.Type {
		e.metric().Type = metricType
	}
}

// promote makes a label of a resource attribute, unless the point has such a label.
func (e *editor) promote(attribute labelName) {
	key, found := attribute.find(e.point.Producer.Attributes)
	if _, taken := attribute.find(e.point.Series.Metric.Labels); found && !taken {
		e.metric().Labels[attribute.stored] = e.point.Producer.Attributes[key]
	}
}

// quantileLabel tells a summary's quantiles apart. No way of merging them has a meaning, so
// by keeps it.
const quantileLabel = "quantile"

// removeLabels applies an entry's without or by. The later steps may say how gauges merge.
func (e *editor) removeLabels(from *entry, later []step, env *Env) {
	p := e.point
	ts := p.Series
	e.named = e.named[:0]
	for i, name := range from.labels {
		key, found := name.find(ts.Metric.Labels)
		if _, onResource := ts.GetResource().GetLabels()[name.stored]; onResource {
			e.named, from.found[i] = append(e.named, name.stored), true
		}
		if found {
			e.named, from.found[i] = append(e.named, key), true
		}
	}
	if from.keeps && p.Kind == traffic.Gauge {
		e.named = append(e.named, quantileLabel)
	} else if !from.keeps && len(e.named) == 0 {
		return
	}
	if !addsUp(p.Kind) && !chooseMerge(p, later) {
		from.warnUnmerged(p, env)
		return
	}
	e.remove(func(key string) bool { return slices.Contains(e.named, key) != from.keeps }, env.RelayID)
}

// remove takes the chosen labels from the metric and from the resource.
func (e *editor) remove(chosen func(key string) bool, relayID string) {
	ts := e.point.Series
	for key := range ts.Metric.Labels {
		if chosen(key) {
			delete(e.metric().Labels, key)
		}
	}
	for key, value := range ts.GetResource().GetLabels() {
		if !chosen(key) || rule.IsProjectLabel(key) || rule.IsLocationLabel(key) {
			continue
		}
		if known := rule.FindResource(ts.Resource.Type); known != nil && !slices.Contains(known.Labels, key) {
			delete(e.resource().Labels, key)
		} else if value != relayID {
			e.resource().Labels[key] = relayID
		}
	}
}

// addsUp reports whether the streams of a kind merge by addition, with no choice to make.
func addsUp(kind traffic.Kind) bool {
	return kind != traffic.Opaque && kind != traffic.Gauge && kind != traffic.Info
}

// canMerge reports whether the point is a gauge whose values can be merged in that way.
func canMerge(p *traffic.Point, merge traffic.Merge) bool {
	if p.Kind != traffic.Gauge && p.Kind != traffic.Info || len(p.Series.Points) == 0 {
		return false
	}
	switch p.Series.Points[0].GetValue().GetValue().(type) {
	case *monitoringpb.TypedValue_Int64Value, *monitoringpb.TypedValue_DoubleValue:
		return true
	}
	return merge == traffic.MergeLast
}

// chooseMerge reports whether an entry, so far or to come, says how the point merges.
func chooseMerge(p *traffic.Point, later []step) bool {
	for _, step := range later {
		if p.Shaping.Merge == traffic.NoMerge && canMerge(p, step.merge) && step.matches(p) {
			p.Shaping.Merge = step.merge
		}
	}
	return p.Shaping.Merge != traffic.NoMerge
}

func (e *entry) warnUnmerged(p *traffic.Point, env *Env) {
	if e.warning != "" {
		return
	}
	why := "its points cannot be added up"
	if canMerge(p, traffic.MergeSum) {
		why = "it is a gauge; add gauge: sum, min, max, mean or last"
	} else if canMerge(p, traffic.MergeLast) {
		why = "it is a gauge whose value is not a number; add gauge: last"
	}
	e.warning = fmt.Sprintf("the transform on line %d leaves %s unmerged, with all of its labels, because %s",
		e.line, series.Quote(p.Series.Metric.Type), why)
	if env.Warn != nil {
		env.Warn(e.warning)
	}
}
