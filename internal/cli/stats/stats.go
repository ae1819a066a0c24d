// Package stats measures payloads against the limits that they grow into:
// series per resource, descriptors per project, and series per request.
package stats

import (
	"cmp"
	"context"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Config says how to read and what to report. The zero value works.
type Config struct {
	Format payload.Format
	// Project is the id for requests that name none.
	Project string
	// Top is the most rows in each of the report's lists. Zero means all.
	Top int
	// OnFault, if set, is told of each thing that could not be parsed.
	OnFault func(file string, fault payload.Fault)
}

// Measure reads the sources as one body of series.
func Measure(ctx context.Context, sources []payload.Source, cfg Config) (*Report, error) {
	c := newCounter(cfg)
	for _, source := range sources {
		for chunk, err := range payload.Read(source, cfg.Format) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			c.addChunk(source.Name, chunk)
		}
		c.totals.Files++
	}
	return c.report(), nil
}

// A counter keeps a hash of each distinct series and label value, and no series.
type counter struct {
	Config
	limits rule.Limits
	totals Report

	identity    series.Identity
	seen        map[series.Key]struct{}
	metrics     map[string]*Metric
	resources   map[resourceKey]*Resource
	labels      map[labelKey]*labelValues
	descriptors map[descriptorKey]struct{}

	requestSize int
}

// Each domain has an allowance of its own on a resource.
type resourceKey struct {
	hash   uint64
	domain rule.Domain
}

type descriptorKey struct{ project, metricType string }

func newCounter(cfg Config) *counter {
	return &counter{
		Config:      cfg,
		limits:      rule.DefaultLimits(),
		seen:        map[series.Key]struct{}{},
		metrics:     map[string]*Metric{},
		resources:   map[resourceKey]*Resource{},
		labels:      map[labelKey]*labelValues{},
		descriptors: map[descriptorKey]struct{}{},
	}
}

func (c *counter) addChunk(file string, chunk *payload.Chunk) {
	for _, fault := range chunk.Faults {
		c.addFault(file, fault)
	}
	project := cmp.Or(strings.TrimPrefix(chunk.Name, "projects/"), c.Project)
	for _, s := range chunk.Series {
		if s.Fault != nil {
			c.totals.UnparsedSeries++
			c.addFault(file, *s.Fault)
		} else {
			// The service takes a series only in the project that it names.
			c.addSeries(cmp.Or(project, s.Value.GetResource().GetLabels()["project_id"]), s.Value)
		}
	}
	c.requestSize += len(chunk.Series)
	if chunk.Last {
		c.totals.Requests.add(c.requestSize, c.limits.SeriesPerRequest)
		c.requestSize = 0
	}
}

func (c *counter) addFault(file string, fault payload.Fault) {
	if fault.Rule != rule.PayloadSyntax {
		return
	}
	c.totals.Faults++
	if c.OnFault != nil {
		c.OnFault(file, fault)
	}
}

func (c *counter) addSeries(project string, ts *monitoringpb.TimeSeries) {
	id := &c.identity
	id.Load(project, ts)
	metric := c.metrics[id.MetricType]
	if metric == nil {
		metric = &Metric{Type: id.MetricType}
		c.metrics[id.MetricType] = metric
	}
	metric.Points += len(ts.GetPoints())
	c.addPoints(ts.GetPoints())

	key := id.Key()
	if _, seen := c.seen[key]; seen {
		return
	}
	c.seen[key] = struct{}{}
	metric.Series++
	c.addLabels(OfMetric, id.MetricType, &id.Metric)
	c.addLabels(OfResource, id.ResourceType, &id.Resource)
	// Only user-defined metrics count against the limits.
	if domain := rule.DomainOf(id.MetricType); domain.UserDefined() {
		c.descriptors[descriptorKey{project, id.MetricType}] = struct{}{}
		c.resource(project, domain, ts).Series++
	}
}

func (c *counter) addPoints(points []*monitoringpb.Point) {
	c.totals.Points += len(points)
	for _, p := range points {
		if end := p.GetInterval().GetEndTime(); end.IsValid() {
			c.addEnd(end.AsTime())
		}
	}
}

func (c *counter) addEnd(end time.Time) {
	if c.totals.From.IsZero() || end.Before(c.totals.From) {
		c.totals.From = end
	}
	if end.After(c.totals.To) {
		c.totals.To = end
	}
}

// resource returns what the loaded identity counts against.
func (c *counter) resource(project string, domain rule.Domain, ts *monitoringpb.TimeSeries) *Resource {
	id := &c.identity
	key := resourceKey{id.ResourceHash(), domain}
	r := c.resources[key]
	if r == nil {
		r = &Resource{
			Project: project, Type: cmp.Or(id.ResourceType, rule.GlobalResource), Labels: ts.GetResource().GetLabels(),
			Domain: domain.String(), Limit: c.limits.SeriesIn(domain), order: len(c.resources),
		}
		if id.Global() {
			r.Metric = id.MetricType
		}
		c.resources[key] = r
	}
	return r
}
