package emulator_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/lint"
	"github.com/tsgate/tsgate/internal/cli/report"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

func TestRecordingHoldsWhatWasChecked(t *testing.T) {
	var recording bytes.Buffer
	r := start(t, emulator.Config{Record: &recording, Faults: []emulator.Fault{
		{Code: codes.Unavailable, Count: 1}, {Code: codes.Internal, Fraction: 0.25, Count: 1},
	}})
	all := fixture.Gauges(4, now)
	require.Error(t, r.write(all...))
	require.Error(t, r.write(all...))
	require.Error(t, r.client.CreateServiceTimeSeries(t.Context(), fixture.Request(all...)))
	require.NoError(t, r.Close())

	type summary struct {
		service bool
		series  int
	}
	var got []summary
	for text := range bytes.Lines(recording.Bytes()) {
		var line struct {
			Tsgate     struct{ Service bool }
			TimeSeries []json.RawMessage
		}
		require.NoError(t, json.Unmarshal(text, &line))
		got = append(got, summary{line.Tsgate.Service, len(line.TimeSeries)})
	}
	assert.Equal(t, []summary{{false, 3}, {true, 4}}, got)
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("disk full") }

func TestAFailedRecordingIsReported(t *testing.T) {
	srv, err := emulator.New(emulator.Config{Record: fullDisk{}})
	require.NoError(t, err)
	r := &rig{Server: srv, t: t}
	r.client = r.connect()
	require.NoError(t, r.write(fixture.Gauge(1, srv.Now(), 1)))
	assert.ErrorContains(t, srv.Close(), "request 0 is missing from the recording: disk full")
}

// linted is a lint.Reporter that keeps the rules of the errors.
type linted []validate.Rule

func (l *linted) Write(findings []report.Finding) error {
	for _, f := range findings {
		if f.Severity == rule.Error {
			*l = append(*l, validate.Rule(f.Rule))
		}
	}
	return nil
}

func (*linted) EndFile(_ string, err error) error { return err }

func (r *rig) declareAs(ts *monitoringpb.TimeSeries, valueType metric.MetricDescriptor_ValueType) {
	_, err := r.client.CreateMetricDescriptor(r.t.Context(), &monitoringpb.CreateMetricDescriptorRequest{
		Name: "projects/" + fixture.Project,
		MetricDescriptor: &metric.MetricDescriptor{
			Type: ts.GetMetric().GetType(), MetricKind: metric.MetricDescriptor_GAUGE, ValueType: valueType,
			Labels: []*label.LabelDescriptor{{Key: "id"}},
		},
	})
	require.NoError(r.t, err)
}

func descriptorName(ts *monitoringpb.TimeSeries) string {
	return "projects/" + fixture.Project + "/metricDescriptors/" + ts.GetMetric().GetType()
}

func TestLintFindsInARecordingWhatTheEmulatorDid(t *testing.T) {
	whole, fraction := fixture.Gauge(1, now, 1), fixture.Gauge(1, now, 1)
	fraction.ValueType, fraction.Points[0].Value = 0, fixture.Double(0.5)
	ofMetric := func(name string, end time.Time) *monitoringpb.TimeSeries {
		ts := fixture.Gauge(1, end, 1)
		ts.Metric.Type += "_" + name
		return ts
	}
	remove := func(r *rig) {
		require.NoError(r.t, r.client.DeleteMetricDescriptor(r.t.Context(), &monitoringpb.DeleteMetricDescriptorRequest{Name: descriptorName(whole)}))
	}
	for name, test := range map[string]struct {
		run  func(r *rig)
		want []validate.Rule
	}{
		"the clock moves": {func(r *rig) {
			later := fixture.Gauge(1, now.Add(time.Hour), 1)
			_ = r.write(later)
			r.Advance(time.Hour)
			_ = r.write(later)
		}, []validate.Rule{"point-future"}},
		"a reset": {func(r *rig) {
			_ = r.write(whole)
			r.declareAs(whole, metric.MetricDescriptor_INT64)
			r.Reset()
			_, _ = r.write(fraction), r.write(fraction)
		}, []validate.Rule{"point-order"}},
		"a deletion": {func(r *rig) {
			_ = r.write(whole)
			remove(r)
			_ = r.write(fraction)
		}, nil},
		"a new declaration": {func(r *rig) {
			_ = r.write(whole)
			remove(r)
			r.declareAs(whole, metric.MetricDescriptor_DOUBLE)
			_, _, _ = r.write(whole), r.write(whole), r.write(fraction)
		}, []validate.Rule{"value-type-mismatch", "value-type-mismatch"}},
		"no name": {func(r *rig) {
			for range 2 {
				_ = r.client.CreateTimeSeries(r.t.Context(), &monitoringpb.CreateTimeSeriesRequest{TimeSeries: []*monitoringpb.TimeSeries{whole}})
			}
		}, []validate.Rule{"request-name", "request-name"}},
		"new metrics that arrive slowly with one end time": {func(r *rig) {
			_, _ = r.write(ofMetric("a", now)), r.write(ofMetric("b", now))
			r.Advance(time.Minute)
			_ = r.write(ofMetric("c", now))
		}, nil},
		"new metrics that arrive at once with end times apart": {func(r *rig) {
			_ = r.write(ofMetric("a", ago(600)), ofMetric("b", ago(300)), ofMetric("c", now))
		}, []validate.Rule{"descriptor-rate"}},
		"slow declarations that one line carries": {func(r *rig) {
			for _, name := range []string{"a", "b", "c"} {
				r.declareAs(ofMetric(name, now), metric.MetricDescriptor_DOUBLE)
				r.Advance(time.Minute)
			}
			_ = r.write(ofMetric("c", now), ofMetric("d", now))
		}, []validate.Rule{"value-type-mismatch"}},
		"milliseconds for seconds": {func(r *rig) {
			wrong := fixture.Gauge(2, now, 1)
			wrong.Points[0].Interval = &monitoringpb.TimeInterval{EndTime: &timestamppb.Timestamp{Seconds: now.UnixMilli()}}
			_, _ = r.write(whole, wrong), r.write(whole)
		}, []validate.Rule{"point-future", "point-order"}},
		"an attachment of an unknown type": {func(r *rig) {
			ts := fixture.Histogram(1, ago(60), now)
			ts.Points[0].Value.GetDistributionValue().Exemplars = []*distribution.Distribution_Exemplar{
				{Timestamp: timestamppb.New(now), Attachments: []*anypb.Any{{TypeUrl: "example.com/Own", Value: []byte{8, 1}}}},
			}
			_, _ = r.write(ts), r.write(ts)
		}, []validate.Rule{"point-order"}},
	} {
		t.Run(name, func(t *testing.T) {
			var recording bytes.Buffer
			r := start(t, emulator.Config{Record: &recording, Validate: validate.Config{Limits: validate.Limits{DescriptorsPerMinute: 2}}})
			test.run(r)
			require.NoError(t, r.Close())
			assert.Equal(t, test.want, r.rules())

			checker, err := check.New(check.Config{Limits: rule.Limits{DescriptorsPerMinute: 2}})
			require.NoError(t, err)
			var found linted
			_, err = lint.Run(t.Context(), []string{"-"}, lint.Config{Checker: checker, Stdin: &recording}, &found)
			require.NoError(t, err)
			assert.Equal(t, linted(test.want), found)
		})
	}
}
