package emulator_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func (r *rig) declare(name string) {
	_, err := r.client.CreateMetricDescriptor(r.t.Context(), &monitoringpb.CreateMetricDescriptorRequest{Name: fixture.Name, MetricDescriptor: descriptor(name)})
	require.NoError(r.t, err)
}

func TestAQueryOfAnUnknownMetricIsNotFound(t *testing.T) {
	r := stocked(t)
	r.declare("declared")
	for filter, want := range map[string]codes.Code{
		`metric.type = "custom.googleapis.com/shop/Level"`:                              codes.NotFound,
		`metric.type = one_of("workload.googleapis.com/a", "b") metric.labels.id = "1"`: codes.NotFound,
		`metric.type = "custom.googleapis.com/shop/declared"`:                           codes.OK,
		`metric.type = "compute.googleapis.com/instance/uptime"`:                        codes.OK,
		`metric.type = "` + level + `" AND metric.labels.id = "none"`:                   codes.OK,
		`metric.type = "` + level + `" AND project = "other"`:                           codes.OK,
	} {
		req := levels(ago(60), now)
		req.Filter = filter
		found, err := r.list(req)
		assert.Empty(t, found, filter)
		if assert.Equal(t, want, status.Code(err), filter) && err != nil {
			assert.Contains(t, named(reply.FromError(err, 0)), "metric-unknown")
		}
	}

	req := levels(ago(60), now)
	req.Name = "projects/other"
	_, err := r.list(req)
	assert.Equal(t, codes.NotFound, status.Code(err), "each project has its own metrics")
}

func TestAQueryGivesTheDescriptorsUnit(t *testing.T) {
	r := start(t, emulator.Config{})
	r.declare("level")
	ts := fixture.Gauge(1, now, 1)
	ts.Points[0].Value.Value = &monitoringpb.TypedValue_DoubleValue{}
	require.NoError(t, r.write(ts))
	resp, err := monitoringpb.NewMetricServiceClient(r.ClientConn()).ListTimeSeries(t.Context(), levels(ago(60), now))
	require.NoError(t, err)
	assert.Equal(t, []string{"By", "By", "By"}, []string{resp.GetUnit(), resp.GetTimeSeries()[0].GetUnit(), r.Series(fixture.Project)[0].GetUnit()})
}

func TestAQueryReadsMoreSeriesThanOneStepHolds(t *testing.T) {
	r := start(t, emulator.Config{})
	for id := range 600 {
		require.NoError(t, r.write(fixture.Gauge(id, now, int64(id))))
	}
	req := levels(ago(60), now)
	req.Filter, req.PageSize = req.Filter+" metric.labels.id >= 99.5", 270
	found, err := r.list(req)
	require.NoError(t, err)
	require.Len(t, found, 500)
	for i, ts := range found {
		assert.EqualValues(t, 100+i, ts.GetPoints()[0].GetValue().GetInt64Value())
	}
}

// The filter needs many minutes for these series. If it held the lock, the writes would
// not end, and if it outlived its call, Close would not.
func TestASlowFilterDelaysNoWriteAndEndsWithItsCall(t *testing.T) {
	r := start(t, emulator.Config{})
	var all []*monitoringpb.TimeSeries
	for id := range 200 {
		all = append(all, fixture.Gauge(id, now, 1))
		all[id].Metric.Labels["note"] = strings.Repeat("a", 1000)
	}
	require.NoError(t, r.write(all...))

	req := levels(ago(60), now)
	req.Filter += ` metric.labels.note = monitoring.regex.full_match("` + strings.Repeat("(a*){1000}", 20) + `")`
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	ended := make(chan error)
	go func() {
		_, err := monitoringpb.NewMetricServiceClient(r.ClientConn()).ListTimeSeries(ctx, req)
		ended <- err
	}()
	for id := 200; ctx.Err() == nil; id++ {
		require.NoError(t, r.write(fixture.Gauge(id, now, 1)))
	}
	assert.Equal(t, codes.DeadlineExceeded, status.Code(<-ended))
	assert.NoError(t, r.Close())
}
