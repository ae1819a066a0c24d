package batch_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func withDescriptors(n int) batch.Config {
	cfg := batch.Config{Validate: rules}
	for i := range n {
		cfg.Validate.Descriptors = append(cfg.Validate.Descriptors, &metric.MetricDescriptor{
			Type: fmt.Sprint("custom.googleapis.com/m", i), MetricKind: metric.MetricDescriptor_GAUGE, ValueType: metric.MetricDescriptor_INT64,
			Description: "How full the tray is.", Labels: []*label.LabelDescriptor{{Key: "shelf"}, {Key: "rack"}, {Key: "oven"}},
		})
	}
	return cfg
}

func TestACounterWithNoKindIsKeptIfItsMetricMayExist(t *testing.T) {
	counter := fixture.Counter(0, now.Add(-time.Hour), now, 1)
	counter.MetricKind = metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED
	assert.Equal(t, []string{"0.0 gauge-interval"}, lossesOf(split(t, fixture.Request(counter))))

	cfg := batch.Config{Validate: rules, Repair: batch.Repairable()}
	cfg.Validate.UnlistedMetrics = true
	plan, err := batch.Split(fixture.Request(counter), cfg)
	require.NoError(t, err)
	require.Len(t, seriesOf(plan), 1)
	assert.True(t, proto.Equal(counter, seriesOf(plan)[0]))
}

func TestSplitDoesNotCopyEachDescriptor(t *testing.T) {
	cfg := withDescriptors(6000)
	assert.Less(t, testing.AllocsPerRun(2, func() { _, _ = batch.Split(nil, cfg) }), 100.0)
}

func BenchmarkSplit(b *testing.B) {
	req := fixture.Request(fixture.Gauges(200, now)...)
	for _, n := range []int{0, 6000} {
		b.Run(fmt.Sprint("descriptors=", n), func(b *testing.B) {
			cfg := withDescriptors(n)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := batch.Split(req, cfg); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
