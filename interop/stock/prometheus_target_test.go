package stock

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

const prometheusDomain = "prometheus.googleapis.com/"

// A shop is one run of a program that client_golang instruments.
type shop struct {
	registry *prometheus.Registry
	orders   *prometheus.CounterVec
	queue    prometheus.Gauge
	wait     *prometheus.HistogramVec
	size     prometheus.Summary
}

func newShop() *shop {
	s := &shop{registry: prometheus.NewRegistry()}
	s.registry.MustRegister(collectors.NewGoCollector())
	with := promauto.With(s.registry)
	s.orders = with.NewCounterVec(prometheus.CounterOpts{Name: "shop_orders_total"}, []string{"till"})
	s.queue = with.NewGauge(prometheus.GaugeOpts{Name: "shop_queue"})
	s.wait = with.NewHistogramVec(prometheus.HistogramOpts{Name: "shop_wait_seconds"}, []string{"till"})
	s.size = with.NewSummary(prometheus.SummaryOpts{Name: "shop_order_size", Objectives: map[float64]float64{0.5: 0.05, 1: 0}, MaxAge: time.Hour})
	s.serve(0)
	return s
}

// serve takes that many orders at each of 30 tills.
func (s *shop) serve(orders int) {
	for till := range 30 {
		counter, wait := s.orders.WithLabelValues(fmt.Sprint(till)), s.wait.WithLabelValues(fmt.Sprint(till))
		for i := range orders {
			counter.Inc()
			wait.Observe(math.Ldexp(1, (i+till)%14-9))
			s.size.Observe(float64(i))
		}
	}
	s.queue.Set(float64(100 - orders))
}

// A target serves the page of its current shop on loopback.
type target struct {
	address string
	shop    atomic.Pointer[shop]
	scrapes atomic.Int64
	ended   []*shop
}

func startTarget(t *testing.T, options promhttp.HandlerOpts) *target {
	tg := &target{}
	tg.shop.Store(newShop())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		promhttp.HandlerFor(tg.shop.Load().registry, options).ServeHTTP(w, r)
		tg.scrapes.Add(1)
	}))
	t.Cleanup(server.Close)
	tg.address = server.Listener.Addr().String()
	return tg
}

// serve takes orders, and waits until scrapes have seen them.
func (tg *target) serve(t *testing.T, orders int) {
	tg.shop.Load().serve(orders)
	from := tg.scrapes.Load()
	require.NoError(t, program.Poll(t.Context(), 100*time.Millisecond, func() (bool, error) { return tg.scrapes.Load() >= from+3, nil }))
}

func (tg *target) restart() { tg.ended = append(tg.ended, tg.shop.Swap(newShop())) }

func seriesName(name string, labels map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		name += " " + key + "=" + labels[key]
	}
	return name
}

// values returns what the shops have counted together, and the last one's gauges and quantiles.
// It also returns the metric types that each name should have.
func (tg *target) values(t *testing.T) (values map[string]float64, types map[string]string) {
	values, types = map[string]float64{}, map[string]string{}
	for _, s := range append(slices.Clone(tg.ended), tg.shop.Load()) {
		families, err := s.registry.Gather()
		require.NoError(t, err)
		for _, family := range families {
			name := family.GetName()
			if types[name] = strings.ToLower(family.GetType().String()); family.GetType() == dto.MetricType_SUMMARY {
				types[name+"_sum"], types[name+"_count"] = "summary:counter", "summary"
			}
			for _, m := range family.GetMetric() {
				if strings.HasPrefix(name, "shop_") {
					addValues(values, name, m)
				}
			}
		}
	}
	return values, types
}

func addValues(values map[string]float64, name string, m *dto.Metric) {
	labels := map[string]string{}
	for _, l := range m.GetLabel() {
		labels[l.GetName()] = l.GetValue()
	}
	switch {
	case m.Counter != nil:
		values[seriesName(name, labels)] += m.Counter.GetValue()
	case m.Gauge != nil:
		values[seriesName(name, labels)] = m.Gauge.GetValue()
	case m.Summary != nil:
		values[seriesName(name+"_sum", labels)] += m.Summary.GetSampleSum()
		values[seriesName(name+"_count", labels)] += float64(m.Summary.GetSampleCount())
		for _, q := range m.Summary.GetQuantile() {
			labels["quantile"] = fmt.Sprint(q.GetQuantile())
			values[seriesName(name, labels)] = q.GetValue()
		}
	case m.Histogram != nil:
		values[seriesName(name+"_sum", labels)] += m.Histogram.GetSampleSum()
		values[seriesName(name+"_count", labels)] += float64(m.Histogram.GetSampleCount())
		for _, b := range m.Histogram.GetBucket() {
			values[seriesName(name, labels)+fmt.Sprint(" le=", b.GetUpperBound())] += float64(b.GetCumulativeCount())
		}
	}
}

// storedValues reads the service as a query would: the last value of a gauge, and the sum of
// the last values of a counter's runs. It also returns the metric types of each name.
func storedValues(srv *emulator.Server) (values map[string]float64, types map[string][]string) {
	values, types = map[string]float64{}, map[string][]string{}
	for _, ts := range srv.Series(work.Project) {
		name, form, _ := strings.Cut(strings.TrimPrefix(ts.GetMetric().GetType(), prometheusDomain), "/")
		if !slices.Contains(types[name], form) {
			types[name] = append(types[name], form)
		}
		if form == "unknown:counter" {
			continue
		}
		labels, runs := ts.GetMetric().GetLabels(), map[time.Time]bool{}
		points := slices.Clone(ts.GetPoints())
		slices.SortFunc(points, func(a, b *monitoringpb.Point) int {
			return b.Interval.EndTime.AsTime().Compare(a.Interval.EndTime.AsTime())
		})
		if ts.GetMetricKind() == metric.MetricDescriptor_GAUGE {
			points = points[:1]
		}
		for _, p := range points {
			start := p.GetInterval().GetStartTime().AsTime()
			if runs[start] {
				continue
			}
			runs[start] = true
			d := p.GetValue().GetDistributionValue()
			if d == nil {
				values[seriesName(name, labels)] += p.GetValue().GetDoubleValue()
				continue
			}
			values[seriesName(name+"_sum", labels)] += d.GetMean() * float64(d.GetCount())
			values[seriesName(name+"_count", labels)] += float64(d.GetCount())
			var below int64
			for i, bound := range d.GetBucketOptions().GetExplicitBuckets().GetBounds() {
				if i < len(d.GetBucketCounts()) {
					below += d.GetBucketCounts()[i]
				}
				values[seriesName(name, labels)+fmt.Sprint(" le=", bound)] += float64(below)
			}
		}
	}
	return values, types
}

// differences lists the wanted values that the service does not have.
func differences(want, stored map[string]float64) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if got, ok := stored[name]; !ok || !(math.Abs(got-want[name]) <= 1e-9*math.Abs(want[name])) {
			lines = append(lines, fmt.Sprintf("%s: want %v, stored %v (%t)", name, want[name], got, ok))
		}
	}
	return lines
}

// awaitValues waits until the service has the wanted values.
func awaitValues(t *testing.T, srv *emulator.Server, want map[string]float64) {
	t.Helper()
	var wrong []string
	err := program.Poll(t.Context(), time.Second, func() (bool, error) {
		stored, _ := storedValues(srv)
		wrong = differences(want, stored)
		return len(wrong) == 0, nil
	})
	require.NoError(t, err, "%d of %d values differ, such as:\n%s", len(wrong), len(want), strings.Join(wrong[:min(len(wrong), 12)], "\n"))
}
