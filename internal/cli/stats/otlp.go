package stats

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/pipeline/cost"
)

// OTLP compares what the input's OTLP becomes under each mapping.
type OTLP struct {
	// Mapping is the one whose series the rest of the report counts.
	Mapping otlp.Mapping `json:"mapping"`
	// Exports is sized in data points, against the Telemetry API's limit.
	Exports  Requests          `json:"exports"`
	Mappings []MappingTotal    `json:"mappings"`
	Metrics  List[*OTLPMetric] `json:"metrics"`
}

// A MappingTotal is all of the input's OTLP under one mapping.
type MappingTotal struct {
	Mapping otlp.Mapping `json:"mapping"`
	Series  int          `json:"series"`
	// Rejected counts the data points that the mapping refuses. They are not priced.
	Rejected int `json:"rejected"`
	Bill
}

// An OTLPMetric is one metric name, or one of the info metrics that a mapping adds.
type OTLPMetric struct {
	Name string `json:"name"`
	// Becomes has no row for a mapping that gives no series, and may have several for a
	// summary, or for a metric on several types of resource.
	Becomes []MappedMetric `json:"becomes"`

	highestCost float64
}

// A MappedMetric is what a query for the metric must name under one mapping.
type MappedMetric struct {
	Mapping  otlp.Mapping `json:"mapping"`
	Type     string       `json:"type"`
	Resource string       `json:"resource"`
	Series   int          `json:"series"`
	// Monthly is at the first paid rate.
	Monthly float64 `json:"monthly_usd"`
}

// A comparison maps every export in each way.
type comparison struct {
	mappings   []*mappingCounter
	exports    Requests
	exportSize int
	// names holds every metric name, so that one that no mapping takes still has a row.
	names map[string]struct{}
}

type mappingCounter struct {
	mapping  otlp.Mapping
	mapper   *otlp.Mapper
	meter    meter
	groups   map[group]*group
	rejected int
}

func newComparison(cfg otlp.Config, mappings []otlp.Mapping) (*comparison, error) {
	checker, err := newChecker(false)
	if err != nil {
		return nil, err
	}
	cfg.Checker, cfg.Preview = checker, true
	c := &comparison{names: map[string]struct{}{}}
	for _, cfg.Mapping = range mappings {
		mapper, err := otlp.New(cfg)
		if err != nil {
			return nil, err
		}
		c.mappings = append(c.mappings, &mappingCounter{mapping: cfg.Mapping, mapper: mapper, groups: map[group]*group{}})
	}
	return c, nil
}

func (c *counter) addExport(chunk *payload.Chunk) (err error) {
	if c.comparison == nil {
		mappings := otlp.Mappings()
		if c.asRelay {
			mappings = []otlp.Mapping{c.Mapping}
		}
		if c.comparison, err = newComparison(otlp.Config{Project: c.Project, Resource: c.Resource}, mappings); err != nil {
			return err
		}
	}
	all := c.comparison
	for _, rm := range chunk.Export.Resources {
		for _, sm := range rm.GetScopeMetrics() {
			for _, m := range sm.GetMetrics() {
				if hasPoints(m) {
					all.names[m.GetName()] = struct{}{}
				}
			}
		}
	}
	for _, m := range all.mappings {
		result := m.mapper.Map(chunk.Export.Resources)
		m.rejected += result.Counts.Refused
		c.addBatch(m, result)
		result.Release()
	}
	all.exportSize += chunk.Export.Points
	for _, faulty := range chunk.Series {
		all.exportSize += faulty.Points
	}
	if chunk.Last {
		all.exports.add(all.exportSize, c.limits.SeriesPerRequest)
		all.exportSize = 0
	}
	return nil
}

func hasPoints(m *metricspb.Metric) bool {
	return otlp.CountPoints([]*metricspb.ResourceMetrics{{ScopeMetrics: []*metricspb.ScopeMetrics{{Metrics: []*metricspb.Metric{m}}}}}) > 0
}

// addBatch counts a mapped export. The series of the chosen mapping go through the pipeline and
// into every table. Those of the others are only priced.
func (c *counter) addBatch(m *mappingCounter, result *otlp.Result) {
	price := func(i int, r reading) {
		id := &c.identity
		key := group{result.MetricName(result.Origins[i]), id.MetricType, id.ResourceType}
		if key.name == "" { // prometheus.googleapis.com/NAME/gauge
			key.name = path.Base(path.Dir(id.MetricType))
		}
		g := m.groups[key]
		if g == nil {
			g = new(key)
			m.groups[key] = g
		}
		if m.meter.add(id.Key(), g, r) {
			c.addIfShared(m.mapping, r.Project, r.Series)
		}
	}
	for i := range result.Batch.Points {
		p := &result.Batch.Points[i]
		if p.Project = cmp.Or(p.Project, c.Project); m.mapping != c.Mapping {
			c.identity.Load(p.Project, p.Series)
			price(i, reading{Point: p})
		}
	}
	if m.mapping == c.Mapping {
		c.run(&result.Batch, func(i int, r reading) {
			price(i, r)
			c.addSeries(r)
		})
	}
}

func (c *counter) otlpReport() *OTLP {
	if c.comparison == nil {
		return nil
	}
	r := &OTLP{Mapping: c.Mapping, Exports: c.comparison.exports}
	r.Exports.Limit = c.limits.SeriesPerRequest
	metrics := map[string]*OTLPMetric{}
	for name := range c.comparison.names {
		metrics[name] = &OTLPMetric{Name: name}
	}
	for _, m := range c.comparison.mappings {
		e := c.estimate(&m.meter)
		r.Mappings = append(r.Mappings, MappingTotal{m.mapping, len(m.meter.series), m.rejected, billOf(e.total)})
		for _, g := range slices.SortedFunc(maps.Keys(e.groups), func(a, b *group) int {
			return cmp.Or(cmp.Compare(a.metricType, b.metricType), cmp.Compare(a.resourceType, b.resourceType))
		}) {
			metric, sum := cmp.Or(metrics[g.name], &OTLPMetric{Name: g.name}), e.groups[g]
			row := MappedMetric{m.mapping, g.metricType, g.resourceType, sum.series, cost.Rounded(sum.AtFirstPaidRate())}
			metrics[g.name], metric.Becomes, metric.highestCost = metric, append(metric.Becomes, row), max(metric.highestCost, row.Monthly)
		}
	}
	r.Metrics = top(slices.Collect(maps.Values(metrics)), c.Top, func(a, b *OTLPMetric) int {
		return cmp.Or(cmp.Compare(b.highestCost, a.highestCost), cmp.Compare(a.Name, b.Name))
	})
	return r
}

func (r *OTLP) write(w io.Writer) {
	totals := List[MappingTotal]{len(r.Mappings), r.Mappings}
	writeTable(w, "OTLP under each mapping", "MAPPING\tSERIES\tA MONTH\tAT FIRST PAID RATE\tVOLUME\tREJECTED POINTS", totals, func(m MappingTotal) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s", m.Mapping, terminal.Number(m.Series), cost.Dollars(m.Monthly), cost.Dollars(m.AtFirstPaidRate), describeVolume(m.Volume), terminal.Number(m.Rejected))
	})
	writeTable(w, "What each OTLP metric becomes", "METRIC\tMAPPING\tA MONTH\tSERIES\tRESOURCE\tTYPE", r.Metrics, (*OTLPMetric).rows)
	if r.Metrics.Count > 0 {
		fmt.Fprintln(w, "  A dashboard or an alert names a type and a resource, so it breaks if a change of mapping changes either.")
	}
}

// rows returns a line or more for each mapping.
func (m *OTLPMetric) rows() string {
	var lines []string
	for _, mapping := range otlp.Mappings() {
		before := len(lines)
		for _, b := range m.Becomes {
			if b.Mapping == mapping {
				lines = append(lines, fmt.Sprintf("\t%s\t%s\t%s\t%s\t%s", mapping, cost.Dollars(b.Monthly), terminal.Number(b.Series), name(b.Resource), name(b.Type)))
			}
		}
		if len(lines) == before {
			lines = append(lines, fmt.Sprintf("\t%s\t-\t0\t-\t(not written)", mapping))
		}
	}
	return name(m.Name) + strings.Join(lines, "\n  ")
}

func (r *OTLP) writeExports(w io.Writer) {
	e := r.Exports
	fmt.Fprintf(w, "\nOTLP exports\n  %s; the smallest has %s and the largest %s; the Telemetry API allows %d\n",
		terminal.Count(e.Count, "export"), terminal.Count(e.Smallest, "data point"), terminal.Number(e.Largest), e.Limit)
	if e.OverLimit > 0 && !r.Mapping.Delivers() {
		fmt.Fprintf(w, "  %s OVER the limit, which loses the whole export; run tsgate lint for the fix\n", terminal.Number(e.OverLimit))
	}
}
