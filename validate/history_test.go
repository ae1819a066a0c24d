package validate_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apilabel "google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

func TestSecondPoint(t *testing.T) {
	const micro = time.Microsecond
	counts := func(start, end time.Duration) edit { return all(endsIn(end), spans(cumulative, end-start)) }
	deltas := func(start, end time.Duration) edit { return all(agent, endsIn(end), spans(delta, end-start)) }
	later := endsIn(time.Minute)
	histogram := spread(func(*histogram) {})
	for _, c := range []struct {
		name            string
		first, second   edit
		strict, lenient string
	}{
		{"5s later", all(), endsIn(5 * time.Second), "", same},
		{"just under 5s", all(), endsIn(5*time.Second - micro), "sampling-period", "sampling-period?"},
		{"2.5s later", all(), endsIn(2500 * time.Millisecond), "sampling-period", "sampling-period?"},
		{"just under 2.5s", all(), endsIn(2500*time.Millisecond - micro), "sampling-period", same},
		{"older", all(), endsIn(-time.Minute), "point-order", same},
		{"same end, new value", all(), valued(fixture.Int(2)), "point-order", same},
		{"unchanged", all(), all(), "point-order", "point-order?"},
		{"unchanged histogram", histogram, histogram, "point-order", "point-order?"},
		{"histogram with a new exemplar", histogram, exemplars(1), "point-order", same},
		{"another series", all(), label("id", "1"), "", same},
		{"same start", counts(-time.Hour, 0), counts(-time.Hour, time.Minute), "", same},
		{"start moved back", counts(-time.Hour, 0), counts(-time.Hour-micro, time.Minute), "start-order", same},
		{"start inside", counts(-time.Hour, 0), counts(-time.Minute, time.Minute), "interval-overlap?", same},
		{"reset at the last end", counts(-time.Hour, 0), counts(0, time.Minute), "interval-overlap?", same},
		{"reset 1ms after", counts(-time.Hour, 0), counts(time.Millisecond, time.Minute), "", same},
		{"deltas touch", deltas(-time.Minute, 0), deltas(0, time.Minute), "", same},
		{"deltas overlap", deltas(-time.Minute, 0), deltas(-time.Second, time.Minute), "interval-overlap?", same},
		{"kind changes", all(), counts(0, time.Minute), "metric-kind-mismatch", same},
		{"unset kind made a gauge", spans(0, 0), counts(0, time.Minute), "metric-kind-mismatch", same},
		{"unset kind is the descriptor's", counts(-time.Hour, 0), all(later, spans(0, time.Hour+time.Minute)), "", same},
		{"unset kind needs the descriptor's start", counts(-time.Hour, 0), all(later, spans(0, 0)), "interval-empty", same},
		{"type changes", all(), all(later, valued(fixture.Double(1))), "value-type-mismatch", same},
		{"labels grow to 30", labels(29), label("new", "v"), "", same},
		{"labels grow to 31", labels(30), label("new", "v"), "label-count", same},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.lenient == same {
				c.lenient = c.strict
			}
			for lenient, want := range map[bool]string{false: c.strict, true: c.lenient} {
				h := newValidator(t, validate.Config{Lenient: lenient}).NewHistory()
				require.Empty(t, h.Apply(fixture.Request(edited(c.first))))
				assert.Equal(t, want, brief(h.Apply(fixture.Request(edited(c.second)))), "lenient: %t", lenient)
			}
		})
	}
}

func TestOrderFindingGivesBothTimesAndSuspectsSharing(t *testing.T) {
	for _, c := range []struct {
		resource edit
		shared   bool
	}{{all(), false}, {placed("namespace", ""), false}, {placed("task_id", ""), true}, {on("global"), true}} {
		h := newValidator(t, validate.Config{}).NewHistory()
		h.Apply(fixture.Request(edited(c.resource)))
		message := h.Apply(fixture.Request(edited(c.resource, endsIn(time.Second))))[0].Message
		assert.Contains(t, message, "2026-05-11T12:00:01Z is 1s after the series' last, 2026-05-11T12:00:00Z")
		if c.shared {
			assert.Contains(t, message, "two writers")
		} else {
			assert.NotContains(t, message, "two writers")
		}
	}
}

func TestRefusalLeavesNoTrace(t *testing.T) {
	good := edited(valued(fixture.Double(1)))
	h := newValidator(t, validate.Config{Limits: validate.Limits{CustomDescriptors: 1, SeriesPerResource: 1}}).NewHistory()
	assert.Equal(t, "point-future", brief(h.Apply(fixture.Request(edited(endsIn(time.Hour))))))
	assert.Equal(t, "resource-project", brief(h.Apply(fixture.Request(edited(), edited(placed("project_id", "other"))))))
	assert.Empty(t, h.Apply(fixture.Request(good)))

	// The whole refusal puts back the point before, and the descriptor as it was.
	next := edited(endsIn(time.Minute), valued(fixture.Double(1)))
	assert.Equal(t, "metric-domain-reserved", brief(h.Apply(fixture.Request(next, edited(typed("compute.googleapis.com/a"))))))
	assert.Equal(t, "point-order", brief(h.Apply(fixture.Request(good))))
	assert.Empty(t, h.Apply(fixture.Request(next)))
}

func TestDeclaredDescriptors(t *testing.T) {
	declared := []*metric.MetricDescriptor{
		{Type: "custom.googleapis.com/shop/level", MetricKind: cumulative, ValueType: metric.MetricDescriptor_INT64, Labels: []*apilabel.LabelDescriptor{{Key: "id"}, {Key: "unused"}}},
		{Type: "agent.googleapis.com/agent/version", MetricKind: gauge},
	}
	counter := spans(0, time.Hour)
	for _, c := range []struct {
		edit            edit
		strict, lenient string
	}{
		{counter, "", ""},
		{all(), "metric-kind-mismatch", "metric-kind-mismatch"},
		{all(counter, valued(fixture.Double(1))), "value-type-mismatch", "value-type-mismatch"},
		{all(counter, label("new", "v")), "label-unknown", "label-unknown?"},
		{all(counter, label("new", "v"), endsIn(time.Hour)), "point-future label-unknown", "point-future label-unknown?"},
		{agent, "label-unknown", "label-unknown"},
	} {
		for lenient, want := range map[bool]string{false: c.strict, true: c.lenient} {
			v := newValidator(t, validate.Config{Descriptors: declared, Lenient: lenient})
			assert.Equal(t, want, brief(v.Request(fixture.Request(edited(c.edit)))))
			assert.Equal(t, want, brief(v.NewHistory().Apply(fixture.Request(edited(c.edit)))))
		}
	}
}

func TestDeclaredResourceTypes(t *testing.T) {
	declared := []*metric.MetricDescriptor{{
		Type: "custom.googleapis.com/shop/level", Labels: []*apilabel.LabelDescriptor{{Key: "id"}}, MonitoredResourceTypes: []string{"gce_instance", "global"},
	}}
	v := newValidator(t, validate.Config{Descriptors: declared, Lenient: true})
	for want, resources := range map[string][]edit{
		"":                      {on("global"), on(""), on("gce_instance", "instance_id", "zone")},
		"resource-not-writable": {all(), on("no_such_type"), on("cloud_function", "function_name", "region")},
	} {
		for _, resource := range resources {
			assert.Equal(t, want, brief(v.Request(fixture.Request(edited(resource)))))
			assert.Equal(t, want, brief(v.NewHistory().Apply(fixture.Request(edited(resource)))))
		}
	}
}

func TestUnlistedMetrics(t *testing.T) {
	v := newValidator(t, validate.Config{UnlistedMetrics: true, Limits: validate.Limits{CustomDescriptors: 1, DescriptorsPerMinute: 1}})
	req := fixture.Request(edited(spans(0, time.Minute)), edited(typed("custom.googleapis.com/b")))
	assert.Empty(t, v.Request(req))
	assert.Empty(t, v.NewHistory().Apply(req))
	assert.Equal(t, "interval-empty", brief(v.Request(fixture.Request(edited(spans(0, -time.Minute))))))
}

// fill applies n valid series, which each must pass.
func fill(t *testing.T, h *validate.History, n int, series func(i int) *timeSeries) {
	t.Helper()
	for i := 0; i < n; {
		req := fixture.Request()
		for ; i < n && len(req.TimeSeries) < 200; i++ {
			req.TimeSeries = append(req.TimeSeries, series(i))
		}
		require.Empty(t, h.Apply(req))
	}
}

func TestCardinality(t *testing.T) {
	clock := now
	h := newValidator(t, validate.Config{Now: func() time.Time { return clock }}).NewHistory()
	apply := func(ts *timeSeries) string { return brief(h.Apply(fixture.Request(ts))) }
	fill(t, h, 200_000, func(i int) *timeSeries { return fixture.Gauge(i, now, 1) })

	assert.Equal(t, "series-cardinality", apply(fixture.Gauge(-1, now, 1)))
	assert.Empty(t, apply(fixture.Gauge(0, now.Add(time.Minute), 1)), "an active series")
	assert.Empty(t, apply(edited(placed("task_id", "other"))), "another resource")
	assert.Empty(t, apply(edited(typed("workload.googleapis.com/a"))), "another domain")
	clock = now.Add(24 * time.Hour)
	assert.Equal(t, "series-cardinality", apply(fixture.Gauge(-1, clock, 1)))
	clock = clock.Add(time.Microsecond)
	assert.Empty(t, apply(fixture.Gauge(-1, clock, 1)))
}

func TestCardinalityOfPrometheusAndGlobal(t *testing.T) {
	h := newValidator(t, validate.Config{Limits: validate.Limits{SeriesPerResource: 1, PrometheusSeriesPerResource: 2}}).NewHistory()
	other := label("id", "other")
	assert.Empty(t, h.Apply(fixture.Request(edited(prometheus), edited(prometheus, other))))
	assert.Equal(t, "series-cardinality", brief(h.Apply(fixture.Request(edited(prometheus, label("id", "third"))))))
	assert.Empty(t, h.Apply(fixture.Request(edited(on("global")), edited(on("global"), typed("custom.googleapis.com/b")))))
	assert.Equal(t, "series-cardinality", brief(h.Apply(fixture.Request(edited(on("global"), other)))))
}

func TestDescriptorLimits(t *testing.T) {
	clock := now
	h := newValidator(t, validate.Config{Now: func() time.Time { return clock }}).NewHistory()
	made := 0
	next := func(domain string) func(int) *timeSeries {
		return func(int) *timeSeries {
			made++
			return edited(typed(fmt.Sprintf("%s.googleapis.com/m%d", domain, made)))
		}
	}
	fill(t, h, 6000, next("custom"))
	assert.Equal(t, "descriptor-rate", brief(h.Apply(fixture.Request(next("custom")(0)))))
	clock = clock.Add(time.Minute)
	fill(t, h, 4000, next("custom"))
	assert.Equal(t, "descriptor-quota", brief(h.Apply(fixture.Request(next("custom")(0)))))

	for range 5 {
		clock = clock.Add(time.Minute)
		fill(t, h, 2500, next("workload"))
		fill(t, h, 2500, next("external"))
	}
	assert.Equal(t, "descriptor-quota", brief(h.Apply(fixture.Request(edited(prometheus)))))
	elsewhere := fixture.Request(edited(prometheus))
	elsewhere.Name = "projects/other"
	assert.Empty(t, h.Apply(elsewhere))
}

func TestHistoryForgetsTheOldestWhenFull(t *testing.T) {
	h := newValidator(t, validate.Config{HistorySize: 2}).NewHistory()
	gauges := fixture.Gauges(3, now)
	require.Empty(t, h.Apply(fixture.Request(gauges...)))
	assert.Equal(t, "point-order point-order", brief(h.Apply(fixture.Request(gauges[1:]...))))
	assert.Empty(t, h.Apply(fixture.Request(gauges[0])))
}

func TestOfConcurrentDuplicatesOneIsTaken(t *testing.T) {
	h := newValidator(t, validate.Config{}).NewHistory()
	var taken atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for id := range 100 {
				if h.Apply(fixture.Request(fixture.Gauge(id, now, 1))) == nil {
					taken.Add(1)
				}
			}
		})
	}
	wg.Wait()
	assert.EqualValues(t, 100, taken.Load())
}
