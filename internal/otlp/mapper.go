// Package otlp turns OTLP metrics into TimeSeries, as Google's OTLP endpoint or one of
// Google's exporters would, and counts every data point under one outcome.
//
// A Mapper walks an export once, and keeps no state. Each data point is read into a point
// and written into a slot, which holds every message of one series. The result is a batch for
// the pipeline, which adds up deltas and gives start times to the counters that have none.
package otlp

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/series"
)

// Mapping names a way to turn OTLP into TimeSeries.
type Mapping string

const (
	// Telemetry gives the series of the Telemetry API, and applies its limits.
	Telemetry Mapping = "telemetry"
	// GoogleCloud gives the series of the Collector's exporter of that name.
	GoogleCloud Mapping = "googlecloud"
	// ManagedPrometheus gives the series of the Collector's exporter of that name.
	ManagedPrometheus Mapping = "googlemanagedprometheus"
	// GoSDK gives the series of Google's exporter for the Go SDK. It is a variant of
	// GoogleCloud for package otelexporter, and users cannot name it.
	GoSDK Mapping = "exporter/metric"
)

// Mappings returns the mappings that users can name.
func Mappings() []Mapping { return []Mapping{Telemetry, GoogleCloud, ManagedPrometheus} }

// ParseMapping returns the mapping with a name.
func ParseMapping(name string) (Mapping, error) {
	if !slices.Contains(Mappings(), Mapping(name)) {
		return "", fmt.Errorf("%s is not a mapping; use %s, %s or %s", series.Quote(name), Telemetry, GoogleCloud, ManagedPrometheus)
	}
	return Mapping(name), nil
}

// Delivers reports whether the mapping's series are for timeSeries.create.
// Telemetry is for checking only.
func (m Mapping) Delivers() bool { return m != Telemetry }

// Config configures a Mapper.
type Config struct {
	// Mapping is required.
	Mapping Mapping
	// Project is for a resource that names none. Telemetry ignores it.
	Project string
	// Resource holds attributes for a resource that lacks them.
	Resource map[string]string
	// Region, if set, is the location of a Kubernetes or Prometheus resource that has none.
	Region string
	// Checker gives the clock, the limits and the disabled rules. Nil means the defaults.
	Checker *check.Checker
	// ProjectOptional gives a resource with no project a Batch whose Project is empty,
	// instead of refusing it.
	ProjectOptional bool
	// FromSDK says that an OpenTelemetry SDK made every export, whatever its resource says.
	FromSDK bool
	// Preview also maps what would be refused for its project, its instance, its
	// location or the export's size.
	Preview bool
	// Owner, if set, names the writer of a resource that names none. With Sibling, it is added
	// to every resource, because another relay may be writing the same ones.
	Owner   string
	Sibling bool
}

// Mapper maps exports. It is safe for concurrent use.
type Mapper struct {
	cfg Config
	// defaults is cfg.Resource, sorted.
	defaults []*commonpb.KeyValue
	names    prometheusNames
	results  sync.Pool
}

// New returns a Mapper, or says what is wrong with cfg.
func New(cfg Config) (*Mapper, error) {
	if cfg.Mapping != GoSDK {
		if _, err := ParseMapping(string(cfg.Mapping)); err != nil {
			return nil, err
		}
	}
	if cfg.Project != "" && !isProject(cfg.Project) {
		return nil, fmt.Errorf("%s is not a project id or number", series.Quote(cfg.Project))
	}
	if cfg.Checker == nil {
		var err error
		if cfg.Checker, err = check.New(check.Config{}); err != nil {
			return nil, err
		}
	}
	m := &Mapper{cfg: cfg}
	for _, key := range slices.Sorted(maps.Keys(cfg.Resource)) {
		m.defaults = append(m.defaults, stringAttribute(key, cfg.Resource[key]))
	}
	m.results.New = func() any { return &Result{mapper: m} }
	return m, nil
}

// Map maps one export. It does not change the export, but the Result refers to it.
// Under a delivery mapping, a large export may be passed in pieces.
func (m *Mapper) Map(export []*metricspb.ResourceMetrics) *Result {
	r := m.results.Get().(*Result)
	r.export, r.Batch.Telemetry = export, m.cfg.Mapping == Telemetry
	w := &r.walker
	w.begin(m, r)
	for i, rm := range export {
		w.mapResource(i, rm)
	}
	if m.cfg.Mapping == Telemetry && !m.cfg.Preview {
		w.limitExport()
	}
	return r
}

func isProject(id string) bool {
	_, ok := series.Project("projects/" + id)
	return ok
}
