package otlp

import (
	"path"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/prometheus/otlptranslator"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

const (
	workloadPrefix   = "workload.googleapis.com/"
	prometheusPrefix = "prometheus.googleapis.com/"
)

// metricTypes are the types of the series that one metric gives.
type metricTypes struct {
	// main is the type of a summary's quantiles, and of any other data point.
	main string
	// sum and count are set for a summary.
	sum, count string
	// counter is set for an untyped Prometheus gauge, which is written as a counter too.
	counter string
}

// typesOf returns false if the name gives no type under the mapping.
func (m *Mapper) typesOf(mapping Mapping, metric *metricspb.Metric, s shape) (metricTypes, bool) {
	name := metric.GetName()
	switch mapping {
	case Telemetry:
		name = strings.TrimPrefix(name, prometheusPrefix)
		return prometheusTypes(name, s, s.delta), isTelemetryName(name)
	case ManagedPrometheus:
		untyped := attributes(metric.GetMetadata()).get("prometheus.type") == "unknown"
		return m.names.types(nameKey{name, metric.GetUnit(), s.form, s.counter, untyped})
	}
	types := metricTypes{main: workloadMetricType(mapping, name)}
	if s.form == summaryForm {
		types.sum, types.count = workloadMetricType(mapping, name+"_sum"), workloadMetricType(mapping, name+"_count")
	}
	return types, name != ""
}

var googleDomains = []string{"googleapis.com", "kubernetes.io", "istio.io", "knative.dev"}

func workloadMetricType(mapping Mapping, name string) string {
	switch {
	case mapping == GoSDK:
		return workloadPrefix + name
	case slices.ContainsFunc(googleDomains, func(domain string) bool { return strings.Contains(name, domain) }):
		return path.Clean(name)
	}
	return path.Clean(workloadPrefix + name)
}

// prometheusTypes adds the domain, and the suffix that gives the metric's Prometheus type.
func prometheusTypes(name string, s shape, delta bool) metricTypes {
	name = prometheusPrefix + name
	switch {
	case s.form == summaryForm:
		return metricTypes{main: name + "/summary", sum: name + "_sum/summary:counter", count: name + "_count/summary"}
	case !s.counter:
		return metricTypes{main: name + "/gauge"}
	case s.form == sumForm && delta:
		return metricTypes{main: name + "/delta"}
	case s.form == sumForm:
		return metricTypes{main: name + "/counter"}
	case delta:
		return metricTypes{main: name + "/histogram:delta"}
	}
	return metricTypes{main: name + "/histogram"}
}

// nameKey is all that a metric's Prometheus name depends on.
type nameKey struct {
	name, unit       string
	form             form
	counter, untyped bool
}

// translate names a metric as the googlemanagedprometheus exporter does.
func (k nameKey) translate() (metricTypes, bool) {
	// The translator treats all other types alike.
	m := otlptranslator.Metric{Name: k.name, Unit: k.unit, Type: otlptranslator.MetricTypeUnknown}
	if k.form == gaugeForm {
		m.Type = otlptranslator.MetricTypeGauge
	} else if k.form == sumForm && k.counter {
		m.Type = otlptranslator.MetricTypeMonotonicCounter
	}
	namer := otlptranslator.MetricNamer{WithMetricSuffixes: true}
	name, err := namer.Build(m)
	words := strings.FieldsFunc(k.name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	if err != nil || len(words) == 0 {
		return metricTypes{}, false
	}
	if !k.untyped || m.Type == otlptranslator.MetricTypeUnknown {
		return prometheusTypes(name, shape{form: k.form, counter: k.counter}, false), true
	}

	// An untyped metric does not gain _total, even as a counter.
	if words[len(words)-1] != "total" {
		name = strings.TrimSuffix(name, "_total")
	}
	if k.counter {
		return metricTypes{main: prometheusPrefix + name + "/unknown:counter"}, true
	}
	counter, ok := nameKey{k.name, k.unit, sumForm, true, true}.translate()
	return metricTypes{main: prometheusPrefix + name + "/unknown", counter: counter.main}, ok
}

const (
	// maxNames is above the number of metrics that one process usually has.
	maxNames = 4096
	// maxCachedName is above the length of any name and unit that the service takes.
	maxCachedName = 1024
)

// prometheusNames caches translated names, since translating one costs more than
// mapping a data point.
type prometheusNames struct {
	mu    sync.Mutex
	known map[nameKey]metricTypes
}

func (n *prometheusNames) types(key nameKey) (metricTypes, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if types, ok := n.known[key]; ok {
		return types, true
	}
	types, ok := key.translate()
	if ok && len(key.name)+len(key.unit) <= maxCachedName {
		if n.known == nil || len(n.known) == maxNames {
			n.known = map[nameKey]metricTypes{}
		}
		// The strings may be slices of a much larger buffer.
		key.name, key.unit = strings.Clone(key.name), strings.Clone(key.unit)
		n.known[key] = types
	}
	return types, ok
}
