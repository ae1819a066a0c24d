// Package series says what makes two TimeSeries the same series, and turns one
// into text and into bytes.
package series

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/zeebo/xxh3"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/rule"
)

// Key is the 128-bit hash of a series' project, metric type, resource type and
// labels. It is stored in spools and used to partition, so it never changes.
type Key struct{ Hi, Lo uint64 }

// KeyOf returns the key of ts when written to project.
func KeyOf(project string, ts *monitoringpb.TimeSeries) Key {
	var id Identity
	id.Load(project, ts)
	return id.Key()
}

// Identity is a series' identity in canonical form. Loading one series after
// another into the same Identity allocates nothing.
type Identity struct {
	MetricType, ResourceType string
	Metric, Resource         Labels
	// These index the resource labels that hold a project, and a region or zone.
	ProjectLabels, LocationLabels []int

	// text is what the key is a hash of, and also nearly all of the series' encoding:
	//
	//	project | resource type | resource labels | 0 | metric type | metric labels
	//
	// Each part is a protobuf field, with labels sorted. A project label that only
	// repeats the request's project is left out, and noted in implied. A number beside
	// an id stays in, because it may be the number of another project.
	text                         []byte
	resourceAt, resourceLabelsAt int
	metricAt, metricLabelsAt     int
	implied                      []int
	longest                      int

	// resource is the message that was last read, and resourceLongest is longest for it alone.
	resource        *monitoredres.MonitoredResource
	resourceLongest int
}

// Load reads ts, which may be nil or lack any part. The project may be empty.
func (id *Identity) Load(project string, ts *monitoringpb.TimeSeries) {
	id.loadResource(project, ts.GetResource())
	id.loadMetric(ts)
}

// LoadNext is Load for a series that follows another of the same project. If the two share
// one resource message, it is not read again, so it must not have changed meanwhile.
func (id *Identity) LoadNext(project string, ts *monitoringpb.TimeSeries) {
	if id.Resource.Changed = false; ts.GetResource() != id.resource {
		id.loadResource(project, ts.GetResource())
	}
	id.loadMetric(ts)
}

func (id *Identity) loadResource(project string, resource *monitoredres.MonitoredResource) {
	id.resource, id.ResourceType = resource, resource.GetType()
	if id.Resource.load(resource.GetLabels()); id.Resource.Changed {
		id.findResourceLabels()
	}
	id.implied, id.longest = id.implied[:0], max(shortLabel, len(project), len(id.ResourceType))

	text := appendText(id.text[:0], resourceTypeField, project)
	id.resourceAt = len(text)
	text = appendText(text, resourceTypeField, cmp.Or(id.ResourceType, rule.GlobalResource))
	id.resourceLabelsAt = len(text)
	from := 0
	for _, i := range id.ProjectLabels {
		if value := id.Resource.Values[i]; value == project || MatchProject(project, value) == SameProject {
			text = id.appendLabels(text, &id.Resource, from, i)
			id.implied, id.longest, from = append(id.implied, i), max(id.longest, len(value)), i+1
		}
	}
	text = id.appendLabels(text, &id.Resource, from, len(id.Resource.Keys))
	text = append(text, 0)
	id.text, id.metricAt, id.resourceLongest = text, len(text), id.longest
}

func (id *Identity) loadMetric(ts *monitoringpb.TimeSeries) {
	id.MetricType = ts.GetMetric().GetType()
	id.Metric.load(ts.GetMetric().GetLabels())
	id.longest = max(id.resourceLongest, len(id.MetricType))
	text := appendText(id.text[:id.metricAt], metricTypeField, id.MetricType)
	id.metricLabelsAt = len(text)
	id.text = id.appendLabels(text, &id.Metric, 0, len(id.Metric.Keys))
}

func (id *Identity) appendLabels(text []byte, l *Labels, from, to int) []byte {
	text, longest := l.appendTo(text, from, to)
	id.longest = max(id.longest, longest)
	return text
}

func (id *Identity) findResourceLabels() {
	id.ProjectLabels, id.LocationLabels = id.ProjectLabels[:0], id.LocationLabels[:0]
	for i, key := range id.Resource.Keys {
		if rule.IsProjectLabel(key) {
			id.ProjectLabels = append(id.ProjectLabels, i)
		} else if rule.IsLocationLabel(key) {
			id.LocationLabels = append(id.LocationLabels, i)
		}
	}
}

// Key returns the series' key.
func (id *Identity) Key() Key { return Key(xxh3.Hash128(id.text)) }

// KeyWithoutEmptyLabels returns the key that the series would have without its
// empty metric labels, and whether it has any.
func (id *Identity) KeyWithoutEmptyLabels() (Key, bool) {
	if !slices.Contains(id.Metric.Values, "") {
		return Key{}, false
	}
	size := len(id.text)
	text := append(id.text, id.text[:id.metricLabelsAt]...) //nolint:gocritic // the spare capacity is scratch space
	for i, key := range id.Metric.Keys {
		if value := id.Metric.Values[i]; value != "" {
			text = appendLabel(text, key, value)
		}
	}
	id.text = text[:size]
	return Key(xxh3.Hash128(text[size:])), true
}

// ResourceHash identifies what the series counts against for cardinality: its
// resource, or on `global` its metric.
func (id *Identity) ResourceHash() uint64 {
	if id.Global() {
		return xxh3.Hash(id.text[:id.metricLabelsAt])
	}
	return xxh3.Hash(id.text[:id.metricAt])
}

// Global reports whether the series is on the `global` resource.
func (id *Identity) Global() bool {
	return id.ResourceType == "" || id.ResourceType == rule.GlobalResource
}

// BlankWriterLabel returns the key of a resource label that should tell one writer from
// another but is empty, or "" if there is none.
func (id *Identity) BlankWriterLabel() string {
	for i, value := range id.Resource.Values {
		if value != "" {
			continue
		}
		switch key := id.Resource.Keys[i]; key {
		case "node_id", "task_id", "instance", "instance_id", "node_name", "pod_name":
			return key
		}
	}
	return ""
}

// SurelyUTF8 reports, in one pass, that every string of the identity is valid UTF-8. If it
// returns false, the strings must be checked one by one. The shortcut works only for short
// strings, whose encoded lengths are ASCII bytes.
func (id *Identity) SurelyUTF8() bool { return id.longest <= shortLabel && utf8.Valid(id.text) }

// Longest returns a length in bytes that no string of the identity exceeds.
func (id *Identity) Longest() int { return id.longest }
