package otlp

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

func TestFindingsSpeakOTLP(t *testing.T) {
	const resource, metric = "resourceMetrics[0].resource", "resourceMetrics[0].scopeMetrics[0].metrics"
	long := strings.Repeat("x", 1025)
	three := func() *metricspb.Metric { return gaugeOf("g", manyPoints(3, 0)...) }
	upDown, stale := deltaOf(1, 10, 1), number(0, 10, 0)
	upDown.GetSum().IsMonotonic = false
	stale.Flags, stale.Value = 1, nil
	in := func(region string) attributes {
		return pairs(projectKey, "shop", serviceName, "till", serviceInstance, "1", cloudRegion, region)
	}

	tests := map[string]struct {
		mapping Mapping
		export  []*metricspb.ResourceMetrics
		// want has each finding's severity, rule, points and field. The rest is about the first.
		want           []string
		message, reply string
	}{
		"the Collector's key for the project": {Telemetry, exportOf(pairs(collectorProjectKey, "shop"), three()),
			[]string{"error project-missing 3 " + resource}, "does not read gcp.project.id", reply.TelemetryNoProject},
		"a malformed project": {GoogleCloud, exportOf(pairs(projectKey, "projects/shop"), three()),
			[]string{"error request-name 3 " + resource + ".attributes[0]"}, "gcp.project_id is", ""},
		"no instance and no location": {Telemetry, exportOf(pairs(projectKey, "shop"), three(), deltaOf(1, 10, 1)),
			[]string{"error resource-label-missing 4 " + resource}, "set service.instance.id", reply.TelemetryNoInstance},
		"global": {Telemetry, exportOf(in("global"), three()),
			[]string{"error resource-location 3 " + resource + ".attributes[3]"}, "set cloud.region", reply.TelemetryGlobalLocation},
		"no region": {Telemetry, exportOf(in("mars"), three()),
			[]string{"error resource-location 3 " + resource + ".attributes[3]"}, `change the resource attribute "cloud.region"`, reply.TelemetryNoLocation},
		"no location for delivery": {ManagedPrometheus, exportOf(pairs(projectKey, "shop", hostID, "h"), three()),
			[]string{"error resource-location 3 " + resource}, "no attribute gives a location; set cloud.availability_zone or cloud.region", ""},
		"a long service name": {GoogleCloud, exportOf(pairs(projectKey, "shop", serviceName, long), three()),
			[]string{"error label-value-length 3 " + resource + ".attributes[1]"}, `change the attribute "service.name"`, ""},
		"a long attribute in target_info": {Telemetry, exportOf(till("process.command_args", long), three()),
			[]string{"error label-value-length 0 " + resource + ".attributes[4]"}, "in target_info", ""},
		"a bad key in target_info": {Telemetry, exportOf(till("team-name", "a"), three()),
			[]string{"warning label-key-format 0 " + resource + ".attributes[4]"}, "target_info may be refused", ""},
		"a bad name": {Telemetry, exportOf(till(), named("température", three())),
			[]string{"error metric-type-format 3 " + metric + "[0]"}, "does not match", ""},
		"a bad name for delivery": {GoogleCloud, exportOf(till(), named("a b", three())),
			[]string{"error metric-type-format 3 " + metric + "[0]"}, "rename the instrument", ""},
		"a bad key": {Telemetry, exportOf(till(), gaugeOf("g", number(0, 10, 1, "_ok.key", "", "user-agent", ""))),
			[]string{"error label-key-format 1 " + metric + "[0].gauge.dataPoints[0].attributes[1]"}, `"user-agent"`, ""},
		"a long value": {GoogleCloud, exportOf(till(), gaugeOf("g", number(0, 10, 1, "a", "", "url.path", long))),
			[]string{"error label-value-length 1 " + metric + "[0].gauge.dataPoints[0].attributes[1]"}, `change the attribute "url.path"`, ""},
		"one name for two kinds": {GoogleCloud, exportOf(till(), three(), named("g", counterOf(asCumulative, number(1, 10, 1, "a", "1"), number(1, 10, 1, "a", "2")))),
			[]string{"error metric-kind-mismatch 2 " + metric + "[1]"}, "different names", ""},
		"an up-down delta": {Telemetry, exportOf(till(), upDown),
			[]string{"error metric-kind-unsupported 1 " + metric + "[0]"}, "not monotonic", ""},
		"quantiles": {Telemetry, exportOf(till(), summaryOf(1, 10, 11), named("ten", summaryOf(1, 10, 10))),
			[]string{"error summary-quantiles 1 " + metric + "[0].summary.dataPoints[0]"}, "11 quantiles", ""},
		"a staleness marker": {Telemetry, exportOf(till(), gaugeOf("g", stale)),
			[]string{"error series-incomplete 1 " + metric + "[0].gauge.dataPoints[0]"}, "staleness", reply.TelemetryNoValue},
		"no start": {Telemetry, exportOf(till(), summaryOf(0, 10, 2)),
			[]string{"error interval-empty 1 " + metric + "[0].summary.dataPoints[0]"}, "set startTimeUnixNano", ""},
		"an SDK's points that start at their end": {Telemetry, exportOf(till("telemetry.sdk.name", "opentelemetry"), counterOf(asCumulative, manyPoints(3, 10)...)),
			[]string{"warning interval-empty 0 " + metric + "[0]"}, "starts at its end", ""},
		"a huge resource": {GoogleCloud, exportOf(slices.Repeat(till(), 251), three()),
			[]string{"error label-count 3 " + resource}, "at most 1000", ""},
		"a huge data point": {GoogleCloud, exportOf(till(), gaugeOf("g", number(0, 10, 1, make([]string, 2002)...))),
			[]string{"error label-count 1 " + metric + "[0].gauge.dataPoints[0]"}, "at most 1000", ""},
		"a huge summary": {GoogleCloud, exportOf(till(), summaryOf(1, 10, 101), named("full", summaryOf(1, 10, 100))),
			[]string{"error summary-quantiles 1 " + metric + "[0].summary.dataPoints[0]"}, "at most 100", ""},
		"too old": {Telemetry, exportOf(till(), gaugeOf("g", number(0, -90000, 1))),
			[]string{"error point-past 1 " + metric + "[0].gauge.dataPoints[0]"}, `metric "g": the end time`, ""},
		"twice": {Telemetry, exportOf(till(), gaugeOf("g", number(0, 10, 1), number(0, 10, 2), number(0, 20, 2))),
			[]string{"error series-duplicate 1 " + metric + "[0].gauge.dataPoints[1]"}, "same series", ""},
		"too often": {Telemetry, exportOf(till(), gaugeOf("g", number(0, 10, 1), number(0, 12, 2))),
			[]string{"error sampling-period 1 " + metric + "[0].gauge.dataPoints[1]"}, "OTEL_METRIC_EXPORT_INTERVAL to 5000", ""},
		"too many buckets": {Telemetry, exportOf(till(), exponentialOf(asCumulative, 1, 10, 3, 0, make([]uint64, 300)...)),
			[]string{"error bucket-limit 1 " + metric + "[0].exponentialHistogram.dataPoints[0]"}, "fewer buckets", ""},
		"near 200": {Telemetry, exportOf(till(), counterOf(asCumulative, manyPoints(160, 1)...)),
			[]string{"warning request-size 0 resourceMetrics"}, "OTEL_METRIC_EXPORT_MAX_BATCH_SIZE=200", ""},
		"over 200": {Telemetry, exportOf(till(), counterOf(asDelta, manyPoints(201, 1)...)),
			[]string{"error request-size 201 resourceMetrics"}, "OTEL_METRIC_EXPORT_MAX_BATCH_SIZE=200", reply.TelemetryTooManyPoints},
		"over 200 resources": {Telemetry, slices.Repeat(exportOf(till()), 201),
			[]string{"error request-size 0 resourceMetrics"}, "201 resources", ""},
		"200 deltas":            {mapping: Telemetry, export: exportOf(till(), counterOf(asDelta, manyPoints(200, 1)...))},
		"over 200 for delivery": {mapping: GoogleCloud, export: exportOf(till(), counterOf(asCumulative, manyPoints(201, 1)...))},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			r := newMapper(t, Config{Mapping: test.mapping}).Map(test.export)
			findings := newJudge(t).check(r)
			requireAccounted(t, r, findings)
			var got []string
			for _, f := range findings {
				got = append(got, fmt.Sprint(f.Severity, " ", f.Rule, " ", f.Points, " ", f.Field))
			}
			require.Equal(t, test.want, got)
			if len(findings) > 0 {
				assert.Contains(t, findings[0].Message, test.message)
				assert.Contains(t, findings[0].Reply.Text, test.reply)
			}
		})
	}
}

func TestASplitExportIsNoErrorForTheTelemetryAPI(t *testing.T) {
	m, judge := newMapper(t, Config{Mapping: Telemetry}), newJudge(t)
	for _, name := range []string{"first", "second"} {
		for _, f := range judge.check(m.Map(exportOf(till(), gaugeOf(name, number(0, 10, 1))))) {
			assert.Equal(t, rule.Warning, f.Severity, f.Message)
		}
	}
}

func TestRestateNeedsNoField(t *testing.T) {
	r := newMapper(t, Config{Mapping: GoogleCloud}).Map(exportOf(till(), gaugeOf("g", number(0, 10, 1, "a", "b"))))
	f := r.Restate(check.Finding{Rule: rule.ResourceLocation, Severity: rule.Error, Message: "bad"})
	assert.Equal(t, Location{0, None, None, None, 1}, f.At)
	f = r.Restate(check.Finding{Rule: rule.PointPast, Severity: rule.Error, Message: "old"})
	assert.Equal(t, `metric "g" {a="b"}: old`, f.Message)
	assert.Equal(t, map[string]string{"a": "b"}, r.PointAttributes(f.At))
	assert.Equal(t, "till", r.ResourceAttributes(f.At)[serviceName])
}
