package otlp

import (
	"cmp"
	"fmt"
	"strings"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/series"
)

// None is an index of a Location that stops before that level.
const None = -1

// Location is a place in an export, as indexes. Attribute indexes the attributes of
// the data point if Point is set, of the scope if Scope is set, and otherwise of the
// resource.
type Location struct{ Resource, Scope, Metric, Point, Attribute int }

var wholeExport = Location{None, None, None, None, None}

func (l Location) resource() Location { return Location{l.Resource, None, None, None, None} }
func (l Location) scope() Location    { return Location{l.Resource, l.Scope, None, None, None} }
func (l Location) metric() Location   { return Location{l.Resource, l.Scope, l.Metric, None, None} }

func (l Location) attribute(index int) Location {
	l.Attribute = index
	return l
}

func (l Location) compare(other Location) int {
	return cmp.Or(l.Resource-other.Resource, l.Scope-other.Scope, l.Metric-other.Metric, l.Point-other.Point)
}

// ResourceAttributes returns the attributes of the resource at a location, with those
// of Config.Resource filled in.
func (r *Result) ResourceAttributes(at Location) map[string]string {
	if at.Resource == None {
		return nil
	}
	return r.resources[at.Resource].attributes.asMap()
}

// ServiceName returns the service.name of a resource, or "".
func (r *Result) ServiceName(resource int) string {
	return strings.Clone(series.Truncate(r.resources[resource].attributes.get(serviceName), maxNameBytes))
}

// maxNameBytes bounds a name that is kept with a point.
const maxNameBytes = 200

// MetricName returns the name of the metric at a location, or "".
func (r *Result) MetricName(at Location) string { return r.metricAt(at).GetName() }

// PointAttributes returns the attributes of the data point at a location, or nil.
func (r *Result) PointAttributes(at Location) map[string]string {
	if at.Point == None {
		return nil
	}
	return r.pointAttributes(at).asMap()
}

func (r *Result) scopeAt(at Location) *commonpb.InstrumentationScope {
	return r.export[at.Resource].GetScopeMetrics()[at.Scope].GetScope()
}

func (r *Result) metricAt(at Location) *metricspb.Metric {
	if at.Metric == None {
		return nil
	}
	return r.export[at.Resource].GetScopeMetrics()[at.Scope].GetMetrics()[at.Metric]
}

func (r *Result) pointAttributes(at Location) attributes {
	m := r.metricAt(at)
	return shapeOf(m).point(m, at.Point, new(buckets)).attributes
}

// field returns the location as a path of OTLP/JSON field names.
func (r *Result) field(at Location) string {
	if at.Resource == None {
		return "resourceMetrics"
	}
	path := fmt.Sprintf("resourceMetrics[%d]", at.Resource)
	switch {
	case at.Scope == None:
		path += ".resource"
	case at.Metric == None:
		path += fmt.Sprintf(".scopeMetrics[%d].scope", at.Scope)
	default:
		path += fmt.Sprintf(".scopeMetrics[%d].metrics[%d]", at.Scope, at.Metric)
	}
	if at.Point != None {
		path += fmt.Sprintf(".%s.dataPoints[%d]", shapeOf(r.metricAt(at)).form, at.Point)
	}
	if at.Attribute != None {
		path += fmt.Sprintf(".attributes[%d]", at.Attribute)
	}
	return path
}

// describedAttributes is how many of a data point's attributes a message shows.
const describedAttributes = 4

// subject names what is at a location, for the start of a message.
func (r *Result) subject(at Location) string {
	switch {
	case at.Scope == None:
		if name := r.resources[at.Resource].attributes.get(serviceName); name != "" {
			return "resource of service " + series.Quote(name)
		}
		return "resource"
	case at.Metric == None:
		return "scope " + series.Quote(r.scopeAt(at).GetName())
	}
	subject := "metric " + series.Quote(r.MetricName(at))
	if at.Point == None {
		return subject
	}
	var shown []string
	for i, kv := range r.pointAttributes(at) {
		if i == describedAttributes {
			shown = append(shown, "…")
			break
		}
		key := series.Quote(kv.GetKey())
		shown = append(shown, key[1:len(key)-1]+"="+series.Quote(text(kv.GetValue())))
	}
	if len(shown) == 0 {
		return subject
	}
	return subject + " {" + strings.Join(shown, ", ") + "}"
}
