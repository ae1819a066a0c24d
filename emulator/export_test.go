package emulator_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

const ovenType = "prometheus.googleapis.com/oven.heat/gauge"

func attributes(pairs ...string) (all []*commonpb.KeyValue) {
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, &commonpb.KeyValue{Key: pairs[i], Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: pairs[i+1]}}})
	}
	return all
}

// ovens returns a resource with a gauge of that many data points.
func ovens(instance string, end time.Time, points int) *metricspb.ResourceMetrics {
	gauge := &metricspb.Gauge{}
	for i := range points {
		gauge.DataPoints = append(gauge.DataPoints, &metricspb.NumberDataPoint{
			Attributes: attributes("oven.id", fmt.Sprint(i)), TimeUnixNano: uint64(end.UnixNano()), Value: &metricspb.NumberDataPoint_AsInt{AsInt: 220},
		})
	}
	return &metricspb.ResourceMetrics{
		Resource: &resourcepb.Resource{Attributes: attributes(
			"gcp.project_id", fixture.Project, "cloud.region", "us-central1", "service.name", "till", "service.instance.id", instance)},
		ScopeMetrics: []*metricspb.ScopeMetrics{{Metrics: []*metricspb.Metric{{Name: "oven.heat", Unit: "Cel", Data: &metricspb.Metric_Gauge{Gauge: gauge}}}}},
	}
}

// export returns the partial success, which is nil for a full one.
func (r *rig) export(resources ...*metricspb.ResourceMetrics) (*colmetricspb.ExportMetricsPartialSuccess, error) {
	resp, err := colmetricspb.NewMetricsServiceClient(r.ClientConn()).Export(r.t.Context(), &colmetricspb.ExportMetricsServiceRequest{ResourceMetrics: resources})
	return resp.GetPartialSuccess(), err
}

func (r *rig) mustExport(resources ...*metricspb.ResourceMetrics) {
	r.t.Helper()
	partial, err := r.export(resources...)
	require.NoError(r.t, err)
	require.Nil(r.t, partial)
}

func TestOTLPPayloads(t *testing.T) {
	// The Telemetry API's own words.
	wording := map[string]string{
		"project-missing":        `Resource is missing required attribute "gcp.project_id"`,
		"request-size":           "A maximum of 200 points can be written in a single request.",
		"resource-label-missing": `{"errors":[{"code":"INVALID_ARGUMENT","error_message":"prometheus_target resource type must have an instance specified","num_data_points":`,
		"resource-location":      `{"errors":[{"code":"INVALID_ARGUMENT","error_message":"write for resource failed: Unrecognized region or location.","num_data_points":`,
	}
	table, err := os.ReadFile(fixture.Testdata("otlp", "expected.tsv"))
	require.NoError(t, err)
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		columns := strings.Split(row, "\t")
		t.Run(columns[0], func(t *testing.T) {
			text, err := os.ReadFile(fixture.Testdata("otlp", columns[0]))
			require.NoError(t, err)
			resources, err := otlp.DecodeJSON(text)
			require.NoError(t, err)
			r := start(t, emulator.Config{})
			_, err = r.export(resources...)
			overGRPC := r.Stats()
			r.Reset()
			a := r.serveREST().do(http.MethodPost, "/v1/metrics", string(text), "Content-Type", "application/json")
			assert.Equal(t, overGRPC, r.Stats())

			if columns[1] == "-" {
				assert.NoError(t, err)
				assert.Equal(t, "{}", a.body)
				assert.Empty(t, r.Findings())
				return
			}
			assert.Equal(t, codes.InvalidArgument, status.Code(err))
			assert.True(t, strings.HasPrefix(status.Convert(err).Message(), wording[columns[1]]), err)
			assert.Equal(t, http.StatusBadRequest, a.code)
			assert.Equal(t, []validate.Rule{validate.Rule(columns[1])}, r.rules())
			assert.Positive(t, overGRPC.Refused)
			assert.Equal(t, overGRPC.Points, overGRPC.Refused)
			assert.Empty(t, r.Projects())
		})
	}
}

func TestOTLPReadsBack(t *testing.T) {
	r := start(t, emulator.Config{})
	r.mustExport(ovens("till-1", ago(10), 2))
	r.mustExport()
	assert.Equal(t, emulator.Stats{Requests: 2, Points: 2, Accepted: 2, Derived: 1, Stored: 3, Series: 3}, r.Stats())
	r.AssertAccepted(t, 2)

	req := levels(ago(60), now)
	req.Filter = `metric.type = "` + ovenType + `" AND metric.labels."oven.id" = "1"`
	found, err := r.list(req)
	require.NoError(t, err)
	require.Len(t, found, 1)
	assert.Equal(t, "Cel", found[0].GetUnit())
	assert.Equal(t, "prometheus_target", found[0].GetResource().GetType())
	assert.Equal(t, "till-1", found[0].GetResource().GetLabels()["instance"])
	assert.Equal(t, 220.0, found[0].GetPoints()[0].GetValue().GetDoubleValue())
}

func TestOTLPPartialSuccess(t *testing.T) {
	r := start(t, emulator.Config{})
	partial, err := r.export(ovens("till-1", now, 2), ovens("", now, 3))
	require.NoError(t, err)
	assert.EqualValues(t, 3, partial.GetRejectedDataPoints())
	assert.Contains(t, partial.GetErrorMessage(), `must have an instance specified","num_data_points":3`)
	assert.Equal(t, []int{2, 3}, []int{r.Stats().Accepted, r.Stats().Refused})

	require.Len(t, r.Findings(), 1)
	f := r.Findings()[0]
	assert.Equal(t, fixture.Project, f.Project)
	assert.Contains(t, f.Field, "resourceMetrics[1]")
	var page strings.Builder
	require.NoError(t, r.WriteReport(&page))
	assert.Contains(t, page.String(), "set service.instance.id")
	assert.Contains(t, page.String(), "OTEL_RESOURCE_ATTRIBUTES")
}

func TestTwoOTLPClientsOfOneSeriesAreNamed(t *testing.T) {
	r := start(t, emulator.Config{})
	r.mustExport(ovens("till-1", ago(1), 1))
	_, err := r.export(ovens("till-1", now, 1))
	require.ErrorContains(t, err, `"example_metric_name":"oven.heat"`)
	f := r.Findings()[0]
	assert.EqualValues(t, "sampling-period", f.Rule)
	assert.NotEmpty(t, f.OtherClient)
}

func TestFaultsApplyToOTLP(t *testing.T) {
	r := startWith(t, "unavailable,count=1,project="+fixture.Project, "internal,fraction=0.5,count=1,method=Export")
	_, err := r.export(ovens("till-1", now, 4))
	assert.Equal(t, codes.Unavailable, status.Code(err))
	assert.Equal(t, 4, r.Stats().Lost)

	partial, err := r.export(ovens("till-1", now, 4))
	require.NoError(t, err)
	assert.EqualValues(t, 2, partial.GetRejectedDataPoints())
	stats := r.Stats()
	assert.Equal(t, []int{2, 6, 2, 0}, []int{stats.Accepted, stats.Faulted, stats.Lost, stats.Errors})
}

func TestRequestQuotaAppliesToOTLP(t *testing.T) {
	r := start(t, emulator.Config{RequestsPerMinute: 1})
	r.mustExport(ovens("till-1", now, 1))
	_, err := r.export(ovens("till-2", now, 2))
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	assert.Equal(t, 2, r.Stats().Refused)
}

func TestAnExportersMappingStoresARetriedDelta(t *testing.T) {
	r := start(t, emulator.Config{
		OTLP:   emulator.OTLPConfig{Mapping: "googlecloud"},
		Faults: []emulator.Fault{{Code: codes.Unavailable, Count: 1}},
	})
	sent := ovens("till-1", now, 201)
	m := sent.ScopeMetrics[0].Metrics[0]
	points := m.GetGauge().GetDataPoints()
	for _, p := range points {
		p.StartTimeUnixNano = uint64(ago(60).UnixNano())
	}
	m.Data = &metricspb.Metric_Sum{Sum: &metricspb.Sum{
		DataPoints: points, IsMonotonic: true, AggregationTemporality: metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA,
	}}
	_, err := r.export(sent)
	require.Error(t, err)
	r.mustExport(sent)
	r.AssertAccepted(t, 201)
	r.AssertNothingLost(t)
	stored := r.Series(fixture.Project)[0]
	assert.Equal(t, "workload.googleapis.com/oven.heat", stored.GetMetric().GetType())
	assert.EqualValues(t, 220, stored.GetPoints()[0].GetValue().GetInt64Value())

	_, err = emulator.New(emulator.Config{OTLP: emulator.OTLPConfig{Mapping: "other"}})
	assert.ErrorContains(t, err, "googlemanagedprometheus")
}

func TestARecordingHoldsTheOTLPThatWasChecked(t *testing.T) {
	var recording bytes.Buffer
	r := start(t, emulator.Config{Record: &recording, Faults: []emulator.Fault{{Code: codes.Internal, Fraction: 0.25, Count: 1}}})
	_, err := r.export(ovens("till-1", now, 4))
	require.NoError(t, err)
	r.mustExport()
	require.NoError(t, r.Close())

	lines := strings.Split(strings.TrimSpace(recording.String()), "\n")
	require.Len(t, lines, 2)
	assert.Regexp(t, `^\{"tsgate":\{"version":2,.*\},"resourceMetrics":\[\]\}$`, lines[1])
	resources, err := otlp.DecodeJSON([]byte(lines[0]))
	require.NoError(t, err)
	var recorded, stored []string
	for _, p := range resources[0].GetScopeMetrics()[0].GetMetrics()[0].GetGauge().GetDataPoints() {
		recorded = append(recorded, p.GetAttributes()[0].GetValue().GetStringValue())
	}
	for _, ts := range r.Series(fixture.Project) {
		if ts.GetMetric().GetType() == ovenType {
			stored = append(stored, ts.GetMetric().GetLabels()["oven.id"])
		}
	}
	assert.Len(t, stored, 3)
	assert.Equal(t, stored, recorded)
}
