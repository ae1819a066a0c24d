package emulator_test

import (
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestAWriteFillsOnlyTheEmptyUnitAndDescription(t *testing.T) {
	r := start(t, emulator.Config{})
	first, second := fixture.Gauge(1, now, 1), fixture.Gauge(2, now, 1)
	first.Unit = "ms"
	second.Unit, second.Description = "s", "Time in the oven"
	require.NoError(t, r.write(first, second))

	md, err := r.client.GetMetricDescriptor(t.Context(), &monitoringpb.GetMetricDescriptorRequest{Name: descriptorName(first)})
	require.NoError(t, err)
	assert.Equal(t, []string{"ms", "Time in the oven"}, []string{md.GetUnit(), md.GetDescription()})
	assert.Len(t, md.GetLabels(), len(first.GetMetric().GetLabels()))
	require.ErrorContains(t, r.write(first), "must be written in order", "the series is still remembered")
}

func TestAUnitDoesNotDeclareTheLabels(t *testing.T) {
	r := start(t, emulator.Config{})
	first, wider, fraction := fixture.Gauge(1, now, 1), fixture.Gauge(2, now, 1), fixture.Gauge(3, now, 1)
	first.Unit, first.Description = "ms", "Time in the oven"
	wider.Metric.Labels["rack"] = "top"
	fraction.ValueType, fraction.Points[0].Value = 0, fixture.Double(0.5)
	require.NoError(t, r.write(first))
	require.NoError(t, r.write(wider))
	require.Error(t, r.write(fraction))
	assert.Contains(t, r.Findings()[0].Message, "an earlier write made it INT64")
}

func TestAForeignDescriptorPageTokenIsRefused(t *testing.T) {
	a := start(t, emulator.Config{}).serveREST().do("GET", "/v3/projects/p/monitoredResourceDescriptors?pageToken=zzzz", "")
	_, message := a.failure(t)
	assert.Contains(t, message, "Field pageToken")
}

// This goes to the history itself, where descriptors share their text and cost no memory.
func TestDescriptorTextIsBounded(t *testing.T) {
	checker, err := check.New(check.Config{})
	require.NoError(t, err)
	history, text := checker.NewHistory(check.Live), strings.Repeat("x", 15<<20)
	name := func(i int) string { return fmt.Sprint("custom.googleapis.com/m", i) }
	declare := func(i int) []check.Finding {
		return history.Declare("p", &metric.MetricDescriptor{
			Type: name(i), MetricKind: metric.MetricDescriptor_GAUGE, ValueType: metric.MetricDescriptor_INT64, Description: text,
		})
	}
	const fit = 256 / 15
	for i := range fit {
		require.Empty(t, declare(i))
	}
	require.Empty(t, declare(0), "a redeclaration takes the old one's room")
	findings := declare(fit)
	require.Len(t, findings, 1)
	assert.Equal(t, rule.DescriptorQuota, findings[0].Rule)

	require.True(t, history.Delete("p", name(0)))
	assert.Empty(t, declare(fit))
}
