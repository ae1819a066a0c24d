package chunk

import (
	"strconv"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// ExportSize is the most data points that an Export holds. It is above the 8,192 of
// the Collector's batch processor, so nearly every export fits one chunk.
const ExportSize = 10_000

// An Export is an OTLP export, or a part of a large one. A resource, scope or metric
// that spans several parts is in each of them, with that part's data points.
type Export struct {
	// Resources may share their attributes with other exports, so do not change them.
	Resources []*metricspb.ResourceMetrics
	// Points is the number of data points in Resources.
	Points int
	// Layout has an entry for each of Resources.
	Layout []Entry
}

// An Entry says where a resource, scope, metric or data point is in its file.
type Entry struct {
	// Index is its index in its list in the file.
	Index int
	// FirstPoint is the number of data points that come before it in the export.
	FirstPoint int
	// Place is that of the object that holds its attributes, if it has any.
	Place    input.Place
	Children []Entry
}

// A Location is a place in Export.Resources, as indexes that are -1 from where it stops.
// The mapping package's Location converts to it.
type Location struct{ Resource, Scope, Metric, Point, Attribute int }

const none = -1

// A Site is where a finding of an export is in its file.
type Site struct {
	Position input.Position
	// Field is a path in OTLP/JSON's names, from the top of the export.
	Field string
	// Point is the data point's index among all those of the export, or -1.
	Point int
}

// PositionOf returns where the resource, scope, metric or data point at a location of
// the chunk's Export starts. It is much cheaper than SiteOf.
func (c *Chunk) PositionOf(at Location) input.Position {
	if entry := c.Export.walk(at, func(int, *Entry) {}); entry != nil {
		return entry.Place.Position
	}
	return c.Position
}

// SiteOf returns the site of a location in the chunk's Export.
func (c *Chunk) SiteOf(at Location) Site {
	var path []input.Step
	entry := c.Export.walk(at, func(level int, e *Entry) {
		name := [...]string{"resourceMetrics", "scopeMetrics", "metrics", "dataPoints"}[level]
		if name == "dataPoints" {
			m := c.Export.Resources[at.Resource].GetScopeMetrics()[at.Scope].GetMetrics()[at.Metric].ProtoReflect()
			name = m.WhichOneof(m.Descriptor().Oneofs().ByName("data")).JSONName() + "." + name
		}
		path = append(path, input.Step{Name: name}, input.Step{Index: e.Index})
	})
	if entry == nil {
		return Site{Position: c.Position, Point: none}
	}
	site, attribute := Site{Field: input.FormatPath(path), Point: none}, ""
	switch {
	case at.Point != none:
		site.Point = entry.FirstPoint
	case at.Scope == none:
		site.Field += ".resource"
	case at.Metric == none:
		site.Field += ".scope"
	}
	if at.Attribute != none {
		attribute = "attributes[" + strconv.Itoa(at.Attribute) + "]"
		site.Field += "." + attribute
	}
	site.Position = c.locateIn(entry.Place, attribute)
	return site
}

// walk visits the entries on the way to a location, and returns the last or nil.
func (e *Export) walk(at Location, visit func(level int, e *Entry)) (last *Entry) {
	entries := e.Layout
	for level, i := range [...]int{at.Resource, at.Scope, at.Metric, at.Point} {
		if i == none {
			break
		}
		last = &entries[i]
		visit(level, last)
		entries = last.Children
	}
	return last
}
