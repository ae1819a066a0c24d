package otlp

import (
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Restate gives a finding on the batch's point f.Series in OTLP's terms, at the resource,
// scope, metric, data point or attribute that is at fault. The finding needs no Field, but
// is placed more exactly with one.
func (r *Result) Restate(f check.Finding) Finding {
	out := Finding{Rule: f.Rule, Severity: f.Severity, At: wholeExport, Message: f.Message, Reply: f.Reply}
	if f.Series != check.WholeRequest {
		ts, origin := r.Batch.Points[f.Series].Series, r.Origins[f.Series]
		var fix string
		out.At, fix = r.blame(&f, ts, origin)
		message := strings.TrimPrefix(f.Message, series.Describe(ts)+": ")
		switch {
		case origin.Point == None && !isResourceFault(&f):
			name, _, _ := strings.Cut(strings.TrimPrefix(ts.Metric.Type, prometheusPrefix), "/")
			message = "in " + name + ", " + message
		case f.Rule == rule.ResourceLocation && strings.Contains(message, ` "" `):
			// What follows the first clause is advice.
			first, _, _ := strings.Cut(message, "; ")
			message = "no attribute gives a location" + message[len(first):]
		}
		out.Message = r.subject(out.At) + ": " + message
		if fix != "" {
			out.Message += "; " + fix
		}
		if f.Severity == rule.Error && origin.Point != None {
			out.Points = 1
		}
	}
	// A fault of one series is not known to cost the rest of an export.
	out.Field, out.Reply.Scope = r.field(out.At), rule.OneSeries
	return out
}

func isResourceFault(f *check.Finding) bool {
	return strings.HasPrefix(f.Field, "resource.") || strings.HasPrefix(string(f.Rule), "resource-")
}

// blame returns where a finding's fault is, and what to change there if OTLP has a fix of its own.
func (r *Result) blame(f *check.Finding, ts *monitoringpb.TimeSeries, origin Location) (at Location, fix string) {
	_, label, hasLabel := f.Label()
	if isResourceFault(f) {
		return r.blameResource(f.Rule, label, ts, origin)
	}
	if hasLabel {
		return r.blameLabel(label, origin)
	}
	if origin.Point == None {
		return origin, ""
	}
	switch f.Rule {
	case rule.MetricTypeFormat, rule.MetricTypeLength, rule.MetricDomainUnsupported, rule.MetricDomainReserved:
		return origin.metric(), "the metric's type is " + series.Quote(ts.Metric.Type) + ", so rename the instrument, or give it a view"
	case rule.MetricKindMismatch, rule.ValueTypeMismatch, rule.MetricKindUnsupported, rule.ValueTypeUnsupported:
		return origin.metric(), "instruments of different types need different names"
	case rule.LabelCount:
		return origin, "drop attributes with a view"
	case rule.IntervalEmpty:
		return origin, "set startTimeUnixNano to a time before timeUnixNano"
	case rule.SamplingPeriod:
		return origin, fmt.Sprintf("set OTEL_METRIC_EXPORT_INTERVAL to %d or more, and give each process its own %s",
			r.mapper.cfg.Checker.Limits().SamplingPeriod.Milliseconds(), serviceInstance)
	case rule.PointOrder, rule.StartOrder:
		return origin, "if several processes write this series, give each its own " + serviceInstance
	case rule.BucketLimit:
		return origin, "give the instrument a view with fewer buckets"
	}
	return origin, ""
}

func (r *Result) blameResource(id rule.ID, label string, ts *monitoringpb.TimeSeries, origin Location) (at Location, fix string) {
	res, at := r.resources[origin.Resource], origin.resource()
	from := res.target
	if from == nil || res.workload != nil && from.message.Type != ts.Resource.Type {
		from = res.workload
	}
	if label == "" && id == rule.ResourceLocation {
		for key := range from.sources {
			if rule.IsLocationLabel(key) {
				label = key
			}
		}
	}
	keys := from.sources[label]
	key, _ := res.attributes.first(keys, false)
	switch {
	case key != "":
		return at.attribute(res.locate(key)), "change the resource attribute " + series.Quote(key)
	case len(keys) > 0:
		// The last choices are the attributes that OpenTelemetry defines.
		return at, "set " + strings.Join(keys[max(len(keys)-2, 0):], " or ")
	case from == res.workload && res.attributes.has(resourceTypeKey):
		return at.attribute(res.locate(resourceTypeKey)), resourceTypeKey + " names the type, and attributes named gcp.TYPE.LABEL give its labels"
	}
	return at, "the resource's attributes map to " + series.Quote(ts.Resource.Type)
}

// blameLabel finds the attribute that gave a metric label.
func (r *Result) blameLabel(label string, origin Location) (at Location, fix string) {
	res := r.resources[origin.Resource]
	style := r.mapper.cfg.Mapping.styleOf(r.MetricName(origin))
	gives := func(key string) bool { return key == label || style != Telemetry && series.LabelKey(key) == label }
	find := func(a attributes, at Location) (Location, string) {
		for i, kv := range slices.Backward(a) {
			if gives(kv.GetKey()) {
				return at.attribute(i), "change the attribute " + series.Quote(kv.GetKey())
			}
		}
		return at, ""
	}
	if origin.Scope == None {
		return find(res.attributes[:res.own], origin)
	}
	added := addedLabels(nil, style, res.attributes, r.scopeAt(origin))
	switch isAdded := slices.ContainsFunc(added, func(l labelPair) bool { return l.key == label }); {
	case isAdded && slices.ContainsFunc(serviceKeys, gives):
		return find(res.attributes[:res.own], origin.resource())
	case isAdded:
		return origin.scope(), "change the scope's name or version"
	case origin.Point == None:
		return find(r.scopeAt(origin).GetAttributes(), origin)
	}
	return find(r.pointAttributes(origin), origin)
}
