package check_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// variedSeries returns a valid series of one of a few metrics, whose label keys, kind and
// value type sometimes differ from the metric's usual ones.
func variedSeries(random *rand.Rand, end time.Time) *monitoringpb.TimeSeries {
	ts := fixture.Gauge(0, end, 1)
	delete(ts.Resource.Labels, "project_id")
	// The last type gets a warning for its length, so it is never taken as passed.
	ts.Metric.Type = []string{"custom.googleapis.com/a", "custom.googleapis.com/b", "workload.googleapis.com/c",
		"custom.googleapis.com/" + strings.Repeat("d", rule.DocumentedMetricTypeLength)}[random.IntN(4)]
	ts.Metric.Labels = map[string]string{"id": fmt.Sprint(random.IntN(3))}
	switch random.IntN(16) {
	case 0, 1:
		ts.Metric.Labels[fmt.Sprint("key", random.IntN(4))] = "x"
	case 2:
		ts.Metric.Labels = nil
	case 3:
		ts.ValueType, ts.Points[0].Value = metric.MetricDescriptor_BOOL, &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_BoolValue{}}
	case 4:
		ts.MetricKind = metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED
	case 5:
		ts.MetricKind, ts.Points[0].Interval.StartTime = metric.MetricDescriptor_CUMULATIVE, fixture.Gauge(0, now.Add(-time.Hour), 1).Points[0].Interval.EndTime
	}
	return ts
}

func TestASamplesFamilyNeverChanges(t *testing.T) {
	c, random := newChecker(t, check.Config{}), rand.New(rand.NewPCG(1, 2))
	var s check.Scanner
	var want []check.Family
	var got []*check.Family
	for i := range 2000 {
		if i%50 == 0 {
			s.Reset(c, check.Target{Name: fixture.Name})
		}
		ts := variedSeries(random, now)
		require.True(t, s.Series(i, ts) && s.Point(0), s.Take())
		want = append(want, check.Family{Metric: ts.Metric.Type, Labels: slices.Sorted(maps.Keys(ts.Metric.Labels)), Domain: rule.DomainOf(ts.Metric.Type)})
		got = append(got, s.Sample().Family)
	}
	for i := range want {
		require.Equal(t, fmt.Sprint(want[i]), fmt.Sprint(*got[i]), "series %d", i)
	}
}

func TestAFamilysStringsAreCopies(t *testing.T) {
	var s check.Scanner
	s.Reset(newChecker(t, check.Config{}), check.Target{Name: fixture.Name})
	random := rand.New(rand.NewPCG(7, 8))
	for i := range 200 {
		ts := variedSeries(random, now)
		require.True(t, s.Series(i, ts) && s.Point(0))
		family := s.Sample().Family
		require.NotSame(t, unsafe.StringData(ts.Metric.Type), unsafe.StringData(family.Metric))
		for j, key := range slices.Sorted(maps.Keys(ts.Metric.Labels)) {
			require.NotSame(t, unsafe.StringData(key), unsafe.StringData(family.Labels[j]))
		}
	}
}

func TestSeriesOfAMetricShareTheirFamily(t *testing.T) {
	var s check.Scanner
	s.Reset(newChecker(t, check.Config{}), check.Target{Name: fixture.Name})
	families := map[*check.Family]bool{}
	distinct, random := map[string]bool{}, rand.New(rand.NewPCG(5, 6))
	for i := range 1000 {
		require.True(t, s.Series(i, variedSeries(random, now)) && s.Point(0))
		family := s.Sample().Family
		families[family], distinct[fmt.Sprint(*family)] = true, true
	}
	assert.Greater(t, len(distinct), 20)
	// A type that passes starts with a Family of no labels, which may later be made again.
	assert.InDelta(t, len(distinct), len(families), 3)
}

// A history remembers nothing useful of a Family that it sees only once.
func TestASharedFamilyIsJudgedAsANewOneIs(t *testing.T) {
	c, random := newChecker(t, check.Config{Limits: rule.Limits{Labels: 3}}), rand.New(rand.NewPCG(3, 4))
	remembering, forgetful := c.NewHistory(check.Confirmed), c.NewHistory(check.Confirmed)
	var s check.Scanner
	found := map[rule.ID]bool{}
	for i := range 5000 {
		// Descriptors expire about every 100 points.
		at, project := now.Add(time.Duration(i)*check.Trusted/100), fmt.Sprint("project-", random.IntN(5)/4)
		s.Reset(c, check.Target{Name: "projects/" + project, Received: at})
		ts := variedSeries(random, at)
		ts.Resource.Labels["task_id"] = fmt.Sprint(i) // so that no point is too soon
		require.True(t, s.Series(0, ts) && s.Point(0), s.Take())
		shared, own := *s.Sample(), *s.Sample()
		own.Family = new(*own.Family)

		result := remembering.Judge(project, &shared, at.UnixMicro())
		require.Equal(t, forgetful.Judge(project, &own, at.UnixMicro()), result, "point %d", i)
		if f := check.FirstError(result.Findings); f != nil {
			found[f.Rule] = true
			continue
		}
		require.Equal(t, forgetful.Store(project, &own, at.UnixMicro()), remembering.Store(project, &shared, at.UnixMicro()), "point %d", i)
	}
	assert.Subset(t, slices.Collect(maps.Keys(found)), []rule.ID{rule.MetricKindMismatch, rule.ValueTypeMismatch, rule.LabelCount})
}
