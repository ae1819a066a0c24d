// Package stats measures payloads against the limits that they grow into:
// series per resource, descriptors per project, and series per request. It also
// estimates their monthly bill, and compares what OTLP becomes under each mapping.
package stats

import (
	"cmp"
	"context"
	"maps"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/validate"
)

// Config says how to read and what to report. The zero value works.
type Config struct {
	Format payload.Format
	// Project is the id for requests that name none.
	Project string
	// Mapping gives the series that are counted for OTLP. The default is otlp.Telemetry.
	Mapping otlp.Mapping
	// Resource holds attributes for an OTLP resource that lacks them.
	Resource map[string]string
	// Interval is assumed for a series with one point. The default is cost.AssumedInterval.
	Interval time.Duration
	// Top is the most rows in each of the report's lists. Zero means all.
	Top int
	// Transforms may be nil. Repair is for a run with transforms, which is judged as the relay's.
	Transforms *transform.Set
	Repair     []validate.Rule
	// OnFault, if set, is told of each syntax error.
	OnFault func(file string, fault payload.Fault)
}

// Measure reads the sources as one body of series. With transforms, the report is of what they
// leave, and compares that with the input.
func Measure(ctx context.Context, sources []payload.Source, cfg Config) (*Report, error) {
	cfg.Mapping, cfg.Interval = cmp.Or(cfg.Mapping, otlp.Telemetry), cmp.Or(cfg.Interval, cost.AssumedInterval)
	configs := []Config{cfg}
	if cfg.Transforms != nil {
		before := cfg
		before.Transforms, before.OnFault = nil, nil
		configs = append(configs, before)
	}
	counters := make([]*counter, len(configs))
	for i := range counters {
		var err error
		if counters[i], err = newCounter(configs[i], cfg.Transforms != nil); err != nil {
			return nil, err
		}
	}
	for _, source := range sources {
		for chunk, err := range payload.Read(source, cfg.Format) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			for _, c := range counters {
				if err := c.addChunk(source.Name, chunk); err != nil {
					return nil, err
				}
			}
		}
	}
	report := counters[0].report()
	if report.Files = len(sources); cfg.Transforms != nil {
		report.Transforms = compareTransforms(counters[1], counters[0])
	}
	return report, nil
}

// A counter keeps a hash of each distinct series and label value, and a few end times of each series.
type counter struct {
	Config
	limits   rule.Limits
	totals   Report
	pipeline *pipeline.Pipeline
	// asRelay is set if transforms are being tried. They name the types of one mapping.
	asRelay  bool
	filtered int

	identity    series.Identity
	meter       meter
	metrics     map[string]*metricCounter
	resources   map[resourceKey]*Resource
	labels      map[labelKey]*labelValues
	descriptors map[descriptorKey]struct{}
	shared      map[sharedKey]*SharedResource
	// resourceLabelsByMetric has a metric type in each key, where labels has a resource type.
	resourceLabelsByMetric map[labelKey]*labelValues
	// comparison is nil until the input has OTLP.
	comparison *comparison
	// page is nil until the input has a Prometheus page.
	page *page

	requestSize int
}

type metricCounter struct {
	Metric
	group group
}

// Each domain has an allowance of its own on a resource.
type resourceKey struct {
	hash   uint64
	domain rule.Domain
}

type descriptorKey struct{ project, metricType string }

func newCounter(cfg Config, asRelay bool) (*counter, error) {
	steps, err := newPipeline(cfg, asRelay)
	return &counter{
		Config:      cfg,
		pipeline:    steps,
		asRelay:     asRelay,
		limits:      rule.DefaultLimits(),
		metrics:     map[string]*metricCounter{},
		resources:   map[resourceKey]*Resource{},
		labels:      map[labelKey]*labelValues{},
		descriptors: map[descriptorKey]struct{}{},
		shared:      map[sharedKey]*SharedResource{},

		resourceLabelsByMetric: map[labelKey]*labelValues{},
	}, err
}

// addSeries counts the series that the identity has loaded, and reports whether it is new.
func (c *counter) addSeries(r reading) (isNew bool) {
	id, project, ts := &c.identity, r.Project, r.Series
	metric := c.metrics[id.MetricType]
	if metric == nil {
		metric = &metricCounter{Metric{Type: id.MetricType}, group{metricType: id.MetricType}}
		c.metrics[id.MetricType] = metric
	}
	metric.Points += len(ts.GetPoints())
	c.addPoints(ts.GetPoints())

	if !c.meter.add(id.Key(), &metric.group, r) {
		return false
	}
	metric.Series++
	addLabels(c.labels, cost.OfMetric, id.MetricType, &id.Metric)
	addLabels(c.labels, cost.OfResource, id.ResourceType, &id.Resource)
	addLabels(c.resourceLabelsByMetric, cost.OfResource, id.MetricType, &id.Resource)
	// Only user-defined metrics count against the limits.
	if domain := rule.DomainOf(id.MetricType); domain.UserDefined() {
		c.descriptors[descriptorKey{project, id.MetricType}] = struct{}{}
		c.resource(project, domain, ts).Series++
	}
	return true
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
			Project: project, Type: cmp.Or(id.ResourceType, rule.GlobalResource), Labels: maps.Clone(ts.GetResource().GetLabels()),
			Domain: domain.String(), Limit: c.limits.SeriesIn(domain), order: len(c.resources),
		}
		if id.Global() {
			r.Metric = id.MetricType
		}
		c.resources[key] = r
	}
	return r
}
