package validate_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

// same says that the lenient profile finds what the strict one does.
const same = "="

var seriesCases = []struct {
	name            string
	edit            edit
	strict, lenient string
}{
	{"valid", all(), "", same},

	{"no metric", func(ts *timeSeries) { ts.Metric = nil }, "series-incomplete", same},
	{"no points", func(ts *timeSeries) { ts.Points = nil }, "series-incomplete", same},
	{"nil point", func(ts *timeSeries) { ts.Points[0] = nil }, "series-incomplete", same},
	{"no interval", func(ts *timeSeries) { ts.Points[0].Interval = nil }, "series-incomplete", same},
	{"no end", func(ts *timeSeries) { ts.Points[0].Interval.EndTime = nil }, "series-incomplete", same},
	{"no value", valued(nil), "series-incomplete", same},
	{"empty value", valued(&monitoringpb.TypedValue{}), "series-incomplete", same},
	{"nil oneof", valued(&monitoringpb.TypedValue{Value: (*monitoringpb.TypedValue_Int64Value)(nil)}), "series-incomplete", same},
	{"nil distribution", valued(&monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_DistributionValue{}}), "series-incomplete", same},
	{"nil exemplar", spread(func(d *histogram) { d.Exemplars = append(d.Exemplars, nil) }), "series-incomplete", same},
	{"nanos out of range", func(ts *timeSeries) { ts.Points[0].Interval.EndTime.Nanos = -1 }, "series-incomplete", same},
	{"start before year 1", all(spans(cumulative, 1), func(ts *timeSeries) { ts.Points[0].Interval.StartTime.Seconds = math.MinInt64 }), "series-incomplete", same},
	{"two points", func(ts *timeSeries) { ts.Points = append(ts.Points, ts.Points[0]) }, "series-points", same},

	{"bad byte in a label value", label("k", "caf\xe9"), "invalid-utf8", same},
	{"bad byte in a label key", label("k\xff", "v"), "invalid-utf8", same},
	{"rune split between key and value", label("k\xc3", "\xa9"), "invalid-utf8", same},
	{"bad byte before a long string", all(label("a", "\xc3"), label("b"+strings.Repeat("x", 90), strings.Repeat("x", 133))), "invalid-utf8", same},
	{"bad byte in the type", typed("custom.googleapis.com/\xff"), "invalid-utf8", same},
	{"bad byte in the location", placed("location", "\xff"), "invalid-utf8", same},
	{"bad byte in the project", placed("project_id", "\xff"), "invalid-utf8", same},
	{"bad byte in the unit", func(ts *timeSeries) { ts.Unit = "\xb5s" }, "invalid-utf8", same},
	{"bad byte in the description", func(ts *timeSeries) { ts.Description = "\xff" }, "invalid-utf8", same},
	{"bad byte in a string value", all(agent, valued(fixture.String("\xff"))), "invalid-utf8", same},
	{"bad byte in user labels", func(ts *timeSeries) {
		ts.Metadata = &monitoredres.MonitoredResourceMetadata{UserLabels: map[string]string{"k": "\xff"}}
	}, "invalid-utf8", same},
	{"bad byte in system labels", func(ts *timeSeries) {
		list := structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{structpb.NewStringValue("\xff")}})
		ts.Metadata = &monitoredres.MonitoredResourceMetadata{SystemLabels: &structpb.Struct{Fields: map[string]*structpb.Value{"k": list}}}
	}, "invalid-utf8", same},
	{"bad byte in an attachment's type", spread(func(d *histogram) {
		d.Exemplars = []*distribution.Distribution_Exemplar{{Attachments: []*anypb.Any{{TypeUrl: "\xff"}}}}
	}), "invalid-utf8", same},

	{"empty type", typed(""), "metric-type-format", same},
	{"no domain", typed("shop/orders"), "metric-type-format", same},
	{"no path", typed("custom.googleapis.com/"), "metric-type-format", same},
	{"a URL", typed("https://custom.googleapis.com/a"), "metric-type-format", same},
	{"space in the type", typed("custom.googleapis.com/a b"), "metric-type-format", same},
	{"all legal punctuation", typed("custom.googleapis.com/a.b_c:d-e/f"), "", same},
	{"path element starts with _", typed("custom.googleapis.com/_a"), "metric-type-format?", same},
	{"type of 200", typeOfLength(200), "", same},
	{"type of 201", typeOfLength(201), "metric-type-length?", same},
	{"type of 512", typeOfLength(512), "metric-type-length?", same},
	{"type of 513", typeOfLength(513), "metric-type-length", same},
	{"foreign domain", typed("example.com/a"), "metric-domain-unsupported", same},
	{"lookalike domain", typed("custom.googleapis.com.example.com/a"), "metric-domain-unsupported", same},
	{"reserved domain", typed("compute.googleapis.com/a"), "metric-domain-reserved", same},
	{"reserved domain with no known refusal", typed("run.googleapis.com/a"), "metric-domain-reserved", "metric-domain-reserved?"},
	{"Pub/Sub's domain", typed("pubsub.googleapis.com/a"), "metric-domain-reserved", same},
	{"guest agent's path", typed("compute.googleapis.com/guest/system/uptime"), "", same},
	{"SAP agent's path", typed("compute.googleapis.com/workload_process/uptime"), "", same},
	{"lookalike path", typed("compute.googleapis.com/guests/a"), "metric-domain-reserved", same},
	{"container.googleapis.com", typed("container.googleapis.com/internal/addons/a"), "", same},
	{"kubernetes.io", typed("kubernetes.io/a"), "", same},
	{"istio.io", typed("istio.io/a"), "", same},
	{"knative.dev", typed("knative.dev/a"), "", same},

	{"custom delta", spans(delta, time.Minute), "metric-kind-unsupported", same},
	{"external delta", all(typed("external.googleapis.com/user/a"), spans(delta, time.Minute)), "metric-kind-unsupported", same},
	{"agent delta", all(agent, spans(delta, time.Minute)), "", same},
	{"Prometheus delta", all(prometheus, spans(delta, time.Minute)), "prometheus-delta", same},
	{"kind out of range", spans(9, time.Minute), "metric-kind-unsupported", same},
	{"gauge bool", boolean, "", same},
	{"cumulative bool", all(boolean, spans(cumulative, time.Minute)), "metric-kind-unsupported", same},
	{"delta bool", all(boolean, spans(delta, time.Minute)), "metric-kind-unsupported", same},
	{"custom string", valued(fixture.String("a")), "value-type-unsupported", same},
	{"value_type against the point", func(ts *timeSeries) { ts.ValueType = metric.MetricDescriptor_DOUBLE }, "value-type-mismatch", same},
	{"NaN", valued(fixture.Double(math.NaN())), "", same},

	{"upper-case key", label("Ab_1", "v"), "", same},
	{"empty key", label("", "v"), "label-key-format", same},
	{"key starts with a digit", label("1a", "v"), "label-key-format", same},
	{"hyphen in key", label("a-b", "v"), "label-key-format", same},
	{"dot and hyphen in key", label("a.b-c", "v"), "label-key-format", same},
	{"dot in key", label("a.b", "v"), "label-key-format", "label-key-format?"},
	{"key starts with _", label("_a", "v"), "label-key-format", "label-key-format?"},
	{"accent in key", label("é", "v"), "label-key-format", "label-key-format?"},
	{"key of prometheus_target", all(prometheus, label("job", "v")), "label-key-format?", same},
	{"key of 100", label(strings.Repeat("k", 100), "v"), "", same},
	{"key of 101", label(strings.Repeat("k", 101), "v"), "label-key-length", same},
	{"value of 1024", label("k", strings.Repeat("v", 1024)), "", same},
	{"value of 1025", label("k", strings.Repeat("v", 1025)), "label-value-length", same},
	{"value of 1024 wide characters", label("k", strings.Repeat("é", 1024)), "label-value-length?", same},
	{"value of 1025 wide characters", label("k", strings.Repeat("é", 1025)), "label-value-length", same},
	{"resource value of 1025", placed("job", strings.Repeat("v", 1025)), "label-value-length", same},
	{"string of 1024", all(agent, valued(fixture.String(strings.Repeat("v", 1024)))), "", same},
	{"string of 1025", valued(fixture.String(strings.Repeat("v", 1025))), "string-length", same},
	{"string of 1026 bytes", all(agent, valued(fixture.String(strings.Repeat("é", 513)))), "string-length?", same},
	{"30 labels", labels(30), "", same},
	{"31 labels", labels(31), "label-count", same},
	{"200 Prometheus labels", all(prometheus, labels(200)), "", same},
	{"201 Prometheus labels", all(prometheus, labels(201)), "label-count", same},

	{"custom with no resource", func(ts *timeSeries) { ts.Resource = nil }, "", same},
	{"workload with no resource", all(typed("workload.googleapis.com/a"), on("")), "resource-type", same},
	{"unknown resource", on("audited_resource"), "resource-type", "resource-type?"},
	{"built-in on an unknown resource", all(agent, on("spanner_instance", "any")), "", same},
	{"closed resource", on("pubsub_subscription", "subscription_id"), "resource-not-writable", same},
	{"unlisted resource", on("cloud_function", "function_name", "region"), "resource-not-writable", "resource-not-writable?"},
	{"Prometheus on another resource", typed("prometheus.googleapis.com/up/gauge"), "resource-not-writable?", same},
	{"Prometheus on a closed resource", all(prometheus, on("pubsub_subscription", "subscription_id")), "resource-not-writable", same},
	{"client library's resource", all(agent, on("bigtable_client_raw", "instance", "cluster", "table", "zone")), "", same},
	{"client library's resource lacks a label", all(agent, on("storage.googleapis.com/Client", "location", "api")), "resource-label-missing", same},
	{"custom on a client library's resource", on("bigtable_client_raw", "instance", "cluster", "table", "zone"), "resource-type", "resource-type?"},
	{"two labels missing", on("generic_node", "location"), "resource-label-missing", same},
	{"extra resource label", placed("zone", "nowhere"), "resource-label-unknown", same},
	{"empty location", placed("location", ""), "resource-location", same},
	{"path as location", placed("location", "projects/1/zones/us-east1-b"), "resource-location", same},
	{"word as location", placed("location", "noplace-9"), "resource-location", same},
	{"unlisted region", placed("location", "mars-north1"), "resource-location?", same},
	{"bare AWS zone", placed("location", "us-east-1a"), "resource-location?", same},
	{"zone", placed("location", "us-east1-1"), "", same},
	{"AWS region", placed("location", "aws:us-gov-west-1"), "", same},
	{"global", placed("location", "global"), "", same},
	{"global on prometheus_target", all(prometheus, placed("location", "global")), "resource-location?", same},
	{"own project", placed("project_id", fixture.Project), "", same},
	{"other project", placed("project_id", "other"), "resource-project", same},
	{"project number", placed("project_id", "123456"), "resource-project?", same},
	{"other container", all(on("cloudbuild.googleapis.com/Location", "location"), placed("resource_container", "projects/other")), "resource-project", same},

	{"gauge start equals end", spans(gauge, 0), "", same},
	{"gauge spans 1µs", spans(gauge, time.Microsecond), "gauge-interval", same},
	{"unset kind spans a minute", spans(0, time.Minute), "gauge-interval", same},
	{"built-in of unset kind spans a minute", all(agent, spans(0, time.Minute)), "", same},
	{"built-in of unset kind runs backwards", all(agent, spans(0, -time.Minute)), "interval-empty", same},
	{"cumulative spans 1µs", spans(cumulative, time.Microsecond), "", same},
	{"cumulative spans 999ns", all(endsIn(999), spans(cumulative, 999)), "interval-empty", same},
	{"cumulative has no start", func(ts *timeSeries) { ts.MetricKind = cumulative }, "interval-empty", same},
	{"5m ahead", endsIn(5 * time.Minute), "", same},
	{"past 5m ahead", endsIn(5*time.Minute + time.Microsecond), "point-future", same},
	{"milliseconds as seconds", func(ts *timeSeries) { ts.Points[0].Interval.EndTime.Seconds *= 1000 }, "point-future", same},
	{"largest time", func(ts *timeSeries) { ts.Points[0].Interval.EndTime.Seconds = math.MaxInt64 }, "point-future", same},
	{"smallest time", func(ts *timeSeries) { ts.Points[0].Interval.EndTime.Seconds = math.MinInt64 }, "point-past", same},
	{"24h old", endsIn(-24 * time.Hour), "", same},
	{"past 24h old", endsIn(-24*time.Hour - time.Microsecond), "point-past", "point-past?"},
	{"25h10s old", endsIn(-25*time.Hour - 10*time.Second), "point-past", "point-past?"},
	{"past 25h10s old", endsIn(-25*time.Hour - 10*time.Second - time.Microsecond), "point-past", same},

	{"histogram", spread(func(*histogram) {}), "", same},
	{"no bucket options", spread(func(d *histogram) { d.BucketOptions = nil }), "bucket-options", same},
	{"nil options oneof", spread(func(d *histogram) {
		d.BucketOptions.Options = (*distribution.Distribution_BucketOptions_LinearBuckets)(nil)
	}), "bucket-options", same},
	{"no bounds", spread(func(d *histogram) { d.BucketOptions = fixture.Bounds() }), "bucket-options", same},
	{"equal bounds", spread(func(d *histogram) { d.BucketOptions = fixture.Bounds(1, 1, 2) }), "bucket-options", same},
	{"NaN bound", spread(func(d *histogram) { d.BucketOptions = fixture.Bounds(1, math.NaN(), 2) }), "bucket-options", same},
	{"infinite bound", spread(func(d *histogram) { d.BucketOptions = fixture.Bounds(1, 2, math.Inf(1)) }), "bucket-options?", same},
	{"no finite buckets", linear(0, 1, 1), "bucket-options", same},
	{"no width", linear(2, 0, 4), "bucket-options", same},
	{"exponential", exponential(1.1, 0.1), "", same},
	{"no growth", exponential(1, 1), "bucket-options", same},
	{"no scale", exponential(2, 0), "bucket-options", same},
	{"200 buckets", linear(198, 1, 200), "", same},
	{"201 buckets", linear(199, 1, 201), "bucket-limit", "bucket-limit?"},
	{"200 finite buckets", linear(200, 1, 202), "bucket-limit", "bucket-limit?"},
	{"201 finite buckets, 200 counts", linear(201, 1, 200), "bucket-limit", "bucket-limit?"},
	{"201 finite buckets, 201 counts", linear(201, 1, 201), "bucket-limit", same},
	{"bucket count overflows", linear(math.MaxInt32, 1, 1), "bucket-limit", "bucket-limit?"},
	{"one count too many", linear(2, 1, 5), "bucket-counts", same},
	{"negative bucket", spread(func(d *histogram) { d.BucketCounts[3] = -1 }), "bucket-counts", same},
	{"sum differs", spread(func(d *histogram) { d.Count++ }), "bucket-sum", same},
	{"count left at zero", spread(func(d *histogram) { d.Count = 0 }), "bucket-sum", same},
	{"sum wraps round to the count", spread(func(d *histogram) { d.BucketCounts = []int64{math.MaxInt64, math.MaxInt64, 6} }), "bucket-sum", same},
	{"no counts", spread(func(d *histogram) { d.BucketCounts = nil }), "bucket-sum?", same},
	{"negative count", spread(func(d *histogram) { d.Count = -1 }), "distribution-stats", same},
	{"NaN mean", spread(func(d *histogram) { d.Mean = math.NaN() }), "distribution-stats", same},
	{"empty with a mean", spread(func(d *histogram) { d.Count, d.BucketCounts = 0, nil }), "distribution-stats", same},
	{"empty with a deviation", spread(func(d *histogram) { d.Count, d.BucketCounts, d.Mean = 0, nil, 0 }), "distribution-stats", same},
	{"negative deviation", spread(func(d *histogram) { d.SumOfSquaredDeviation = -1e-9 }), "distribution-stats?", same},
	{"exemplars in order", exemplars(1, 2), "", same},
	{"exemplars out of order", exemplars(1, 1, 3, 2), "exemplar-order", same},
	{"equal exemplars", exemplars(1, 1), "exemplar-order?", same},
	{"attachments of two types", attachments("a.com/A", "a.com/B"), "", same},
	{"attachments of one type", attachments("a.com/A", "a.com/B", "b.com/A"), "exemplar-attachments", same},
	{"range", spread(func(d *histogram) { d.Range = &distribution.Distribution_Range{Max: 1} }), "distribution-range?", same},

	{"three faults", all(label("a-b", "v"), placed("location", ""), endsIn(time.Hour)), "label-key-format resource-location point-future", same},
}

func TestSeriesRules(t *testing.T) {
	strict, lenient := newValidator(t, validate.Config{}), newValidator(t, validate.Config{Lenient: true})
	for _, c := range seriesCases {
		t.Run(c.name, func(t *testing.T) {
			// Between valid neighbours, so that nothing remembered of one series excuses the next.
			req := fixture.Request(fixture.Counter(1, now.Add(-time.Hour), now, 1), edited(c.edit), fixture.Counter(2, now.Add(-time.Hour), now, 1))
			findings := strict.Request(req)
			assert.Equal(t, c.strict, brief(findings))
			assert.Equal(t, findings, strict.NewHistory().Apply(req))
			for _, f := range findings {
				assert.Equal(t, 1, f.Series)
				assert.NotEmpty(t, f.Field)
				assert.NotEmpty(t, f.Rule.Fix())
			}
			if c.lenient == same {
				c.lenient = c.strict
			}
			assert.Equal(t, c.lenient, brief(lenient.Request(req)))
		})
	}
}

// A scanner skips what the series before has proved. That must never hide a fault.
func TestFindingsDoNotDependOnTheSeriesBefore(t *testing.T) {
	v := newValidator(t, validate.Config{Disable: []validate.Rule{"series-duplicate"}})
	for _, before := range seriesCases {
		for _, c := range seriesCases {
			var got []validate.Finding
			for _, f := range v.Request(fixture.Request(edited(before.edit), edited(c.edit))) {
				if f.Series == 1 {
					got = append(got, f)
				}
			}
			require.Equal(t, c.strict, brief(got), "%s after %s", c.name, before.name)
		}
	}
}

func TestEachRefusalReadsBackAsItsRule(t *testing.T) {
	checker := check.Of(newValidator(t, validate.Config{}))
	for _, c := range seriesCases {
		if f := check.FirstError(checker.Request(fixture.Request(edited(c.edit)))); f != nil {
			assert.Equal(t, f.Rule, reply.Parse(f.Reply.Code, f.Reply.Text, nil, 1).Parts[0].Rule, "%s: %s", c.name, f.Reply.Text)
		}
	}
}

func TestRequestRules(t *testing.T) {
	named := func(name string) *monitoringpb.CreateTimeSeriesRequest {
		return &monitoringpb.CreateTimeSeriesRequest{Name: name, TimeSeries: fixture.Gauges(1, now)}
	}
	global := func(ts *timeSeries) { ts.Resource = nil }
	for name, c := range map[string]struct {
		req  *monitoringpb.CreateTimeSeriesRequest
		want string
	}{
		"nil":                          {nil, "request-name request-empty"},
		"nil series":                   {fixture.Request(nil), "series-incomplete"},
		"empty":                        {fixture.Request(), "request-empty"},
		"200 series":                   {fixture.Request(fixture.Gauges(200, now)...), ""},
		"201 series":                   {fixture.Request(fixture.Gauges(201, now)...), "request-size"},
		"bare id":                      {named("demo"), "request-name"},
		"no id":                        {named("projects/"), "request-name"},
		"too long a path":              {named("projects/demo/timeSeries"), "request-name"},
		"bad byte in the name":         {named("projects/\xff"), "invalid-utf8"},
		"domain-scoped id":             {named("projects/example.com:shop"), ""},
		"duplicate":                    {fixture.Request(edited(), edited(endsIn(time.Minute))), "series-duplicate"},
		"duplicate states its project": {fixture.Request(edited(), edited(placed("project_id", fixture.Project))), "series-duplicate"},
		"duplicate states global":      {fixture.Request(edited(global), edited(on("global"))), "series-duplicate"},
		"label moved":                  {fixture.Request(edited(label("a", "bc")), edited(label("ab", "c"))), ""},
		"empty, then absent":           {fixture.Request(edited(label("a", "")), edited()), "series-duplicate?"},
		"absent, then empty":           {fixture.Request(edited(), edited(label("a", ""))), "series-duplicate?"},
	} {
		assert.Equal(t, c.want, brief(newValidator(t, validate.Config{}).Request(c.req)), name)
	}
}

func TestFindingIsComplete(t *testing.T) {
	req := fixture.Request(edited(), edited(label("path", strings.Repeat("/", 1030))), edited())
	before := proto.Clone(req)
	findings := newValidator(t, validate.Config{}).Request(req)
	assert.Equal(t, []validate.Finding{{
		Rule: "label-value-length", Severity: validate.Error, Series: 1, Field: `metric.labels["path"]`,
		Message: `custom.googleapis.com/shop/level{id="0", path="////////////////////////////////…"}: the value of label "path" has 1030 characters; the limit is 1024`,
	}, {
		Rule: "series-duplicate", Severity: validate.Error, Series: 2, Field: "metric",
		Message: `custom.googleapis.com/shop/level{id="0"}: the series has the same metric, resource and labels as series 0`,
	}}, findings)
	assert.True(t, proto.Equal(before, req))
}

func TestAnAbsurdTimeIsShownAsGiven(t *testing.T) {
	for seconds, want := range map[int64]string{
		1778500800000:       "the end time of 1778500800000 seconds since 1970 is over 292 years ahead of now",
		1778500800000000000: "the end time of 1778500800000000000 seconds since 1970 is over 292 years ahead of now",
		-62135596800:        "the end time 0001-01-01T00:00:00Z is over 292 years before now", // a zero time.Time
	} {
		ts := edited(func(ts *timeSeries) { ts.Points[0].Interval.EndTime.Seconds = seconds })
		findings := newValidator(t, validate.Config{}).Request(fixture.Request(ts))
		require.Len(t, findings, 1)
		assert.Contains(t, findings[0].Message, want)
	}
}

func TestConfig(t *testing.T) {
	reserved := fixture.Request(edited(typed("spanner.googleapis.com/client/a")))
	assert.Empty(t, newValidator(t, validate.Config{Service: true}).Request(reserved))
	assert.Equal(t, "metric-domain-unsupported", brief(newValidator(t, validate.Config{Service: true}).Request(fixture.Request(edited()))))
	assert.Empty(t, newValidator(t, validate.Config{Disable: []validate.Rule{"metric-domain-reserved"}}).Request(reserved))

	wide := fixture.Request(edited(labels(31)))
	assert.Empty(t, newValidator(t, validate.Config{Limits: validate.Limits{Labels: 31}}).Request(wide))
	assert.Equal(t, "label-value-length", brief(newValidator(t, validate.Config{Limits: validate.Limits{LabelValueLength: 11}}).
		Request(fixture.Request(edited(label("k", "twelve chars"))))))

	for want, cfg := range map[string]validate.Config{
		"no rule has the id": {Disable: []validate.Rule{"point-odrer"}},
		"cannot be disabled": {Disable: []validate.Rule{"invalid-utf8"}},
		"limit is negative":  {Limits: validate.Limits{Buckets: -1}},
		"size is negative":   {HistorySize: -1},
		"has no type":        {Descriptors: []*metric.MetricDescriptor{nil}},
		"is declared as":     {Descriptors: []*metric.MetricDescriptor{{Type: "a/b", MetricKind: gauge}, {Type: "a/b", MetricKind: delta}}},
	} {
		_, err := validate.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}
