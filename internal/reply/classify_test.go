package reply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/testutil/replytest"
)

const (
	metricType     = "custom.googleapis.com/shop/level"
	inDistribution = "Field points[0].distributionValue had an invalid value: Distribution "
	inStart        = `Field points[0].interval.start_time had an invalid value of "2026-05-11T04:00:00-07:00": `
	inEnd          = `Field points[0].interval.end_time had an invalid value of "2026-05-11T04:00:00-07:00": `
	creating       = "When creating metric " + metricType + ": "
	tooOften       = "One or more points were written more frequently than the maximum sampling period configured for the metric."
	outOfOrder     = "Points must be written in order. One or more of the points specified had an older end time than the most recent point."
	internalFault  = "Internal error encountered. Please retry after a few seconds."
	badKey         = `Field metric.labels had an invalid value of "a-b": Label key contains invalid characters.`
)

// messages holds the service's texts, from Google's guide and from published
// replies, and the emulator's own where the service's are not known.
var messages = map[rule.ID][]string{
	rule.PayloadSyntax: {`Invalid JSON payload received. Unknown name "pionts" at 'time_series[0]': Cannot find field.`},
	rule.RequestName:   {"Name must begin with '{resource_container_type}/{resource_container_id}', got: projects/"},
	rule.RequestEmpty:  {"Request was missing field timeSeries", "Request was missing field timeSeries."},
	rule.RequestSize: {
		reply.TelemetryTooManyPoints,
		"The maximum number of TimeSeries objects per Create request is 200",
		"Field timeSeries had an invalid value: A maximum of 200 TimeSeries can be written in a single request.",
		"grpc: received message larger than max (5000000 vs. 4194304)",
		"grpc: trying to send message larger than max (5000000 vs. 4194304)",
		"Request payload size exceeds the limit: 10485760 bytes.",
	},
	rule.ProjectMissing:      {`Resource is missing required attribute "gcp.project_id"`},
	rule.SummaryQuantiles:    {"The summary has too many quantiles."},
	rule.DescriptorInvalid:   {`Field labels[2].valueType had an invalid value of "INT64": Metric labels for this user-defined metric are required to be of type 'STRING': workload.googleapis.com`},
	rule.ExemplarAttachments: {inDistribution + "exemplar has more than one attachment of the same type."},
	rule.AccessScope:         {"Request had insufficient authentication scopes."},
	rule.InvalidUTF8: {
		"grpc: error while marshaling: string field contains invalid UTF-8",
		"grpc: error unmarshalling request: string field contains invalid UTF-8",
		"grpc: error while marshaling: proto: field google.api.Metric.type contains invalid UTF-8",
	},
	rule.SeriesIncomplete: {
		"Field points[0].value had an invalid value: A point has an unrecognized value type.",
		reply.TelemetryNoValue + ".",
		"Request was missing field timeSeries[0].metric: The TimeSeries must contain a metric.",
		"Request was missing field points[0].interval.endTime: A point needs an end time.",
		"Request was missing field interval: A point needs an interval.",
		"Field points[0].interval.start_time had an invalid value: not a valid timestamp.",
	},
	rule.SeriesPoints:    {"Field points had an invalid value: Only one point can be written per TimeSeries per request"},
	rule.SeriesDuplicate: {"Duplicate TimeSeries encountered. Only one point can be written per TimeSeries per request"},
	rule.MetricTypeFormat: {
		"The metric type must be a URL-formatted string with a domain and non-empty path",
		`Field timeSeries[3].metric.type had an invalid value of "in the past": The metric type must be a URL-formatted string with a domain and non-empty path.`,
	},
	rule.MetricTypeLength:        {"The metric type is more than 512 characters long.", "The metric type is more than 64 characters long."},
	rule.MetricDomainUnsupported: {`user defined metrics are not supported on the metric domain "example.com"`},
	rule.MetricDomainReserved:    {"User does not have permission to write to metric compute.googleapis.com/instance/uptime."},
	rule.MetricKindUnsupported: {
		`Field metricDescriptor.metricKind had an invalid value of "DELTA": ` + creating + "the DELTA metric kind is not supported for external metrics.",
		creating + "the CUMULATIVE metric kind is not supported for BOOL metrics.",
	},
	rule.ValueTypeUnsupported: {`Field metricDescriptor.valueType had an invalid value of "STRING": ` + creating + "the value type is not supported for custom metrics."},
	rule.PrometheusDelta:      {"ingestion of prometheus delta metrics is not supported in this API"},
	rule.MetricKindMismatch: {
		"metric kind for metric must be GAUGE, but is CUMULATIVE",
		"Errors during metric descriptor creation: {(metric: " + metricType + ", error: The metric already exists.)}.",
	},
	rule.ValueTypeMismatch: {"value type for metric must be INT64, but is DOUBLE", "value type for metric conflicts with the existing value type (DOUBLE)"},
	rule.LabelKeyFormat:    {badKey},
	rule.LabelKeyLength:    {`Field labels[0].key had an invalid value of "k": ` + creating + " the label key is more than 100 characters long."},
	rule.LabelValueLength:  {`Field metric.labels had an invalid value of "k": Label value exceeds the maximum string size of 1024 characters`},
	rule.StringLength:      {"Field points[0].value had an invalid value: The metric value exceeds the maximum string size of 1024 characters"},
	rule.LabelCount: {
		"Field metric.labels had an invalid value: The metric " + metricType + " has more than 30 labels",
		"The new labels would cause the metric " + metricType + " to have over 30 labels.",
	},
	rule.LabelUnknown: {`unrecognized metric label "k"`, "Unrecognized metric label.", "unrecognized metric labels [k]"},
	rule.ResourceType: {`unrecognized resource type "shop"`, "missing resource type"},
	rule.ResourceNotWritable: {"metrics cannot be written to gcs_bucket, see " +
		"https://cloud.google.com/monitoring/custom-metrics/creating-metrics#which-resource for a list of writable resource types"},
	rule.ResourceLabelMissing: {
		"the set of resource labels is incomplete, missing (namespace)",
		"The set of resource labels is incomplete. Missing labels: (namespace task_id).",
	},
	rule.ResourceLabelUnknown: {"Unrecognized resource label: shelf"},
	rule.ResourceLocation:     {"Unavailable region or location", "write for resource failed: Unrecognized region or location."},
	rule.ResourceProject: {
		`Field resource.labels.project_id had an invalid value of "b": if present, must be the project number or ID in the request name (projects/a).`,
		`Field resource.labels.project_id had an invalid value of "b": if present, must be the resource container ID in the request name projects/a`,
	},
	rule.GaugeInterval: {inStart + "The start time must be equal to the end time (2026-05-11T05:00:00-07:00) for the gauge metric '" + metricType + "'."},
	rule.IntervalEmpty: {inStart + "The start time must be before the end time (2026-05-11T04:00:00-07:00) for the non-gauge metric '" + metricType + "'."},
	rule.PointFuture: {
		inEnd + "Data points cannot be written more than 5m into the future.",
		inEnd + "Data points cannot be written more than 5m into the future. Your data point is 6m1.5s after the present time, which is too far in the future.",
	},
	rule.PointPast: {
		inEnd + "Data points cannot be written more than approximately 24 hours in the past",
		inEnd + "Data points cannot be written more than 25h10s in the past.",
	},
	rule.PointOrder: {outOfOrder},
	rule.StartOrder: {"Points must be written in order. One or more of the points specified had an older start time than the most recent point."},
	rule.SamplingPeriod: {
		tooOften,
		tooOften + " {Metric: " + metricType + ", Timestamps: {Youngest Existing: '2026/05/11-04:00:00.000', New: '2026/05/11-04:00:01.000'}}",
	},
	rule.BucketOptions: {
		"Field points[0].value had an invalid value: Bucket options must be specified for Distribution metric",
		inDistribution + "|explicit_buckets.bounds| does not have at least one entry.",
		inDistribution + "|explicit_buckets.bounds| entry 1 has a value of 1 which is less than the value of entry 0 which is 1",
		inDistribution + "|explicit_buckets.bounds| has a non-finite entry.",
		inDistribution + "|bucket_options.linear_buckets| has a |width| of 0 which is not greater than 0.0.",
		inDistribution + "|bucket_options.exponential_buckets| has a non-finite |scale|.",
	},
	rule.BucketLimit: {"Field points[0].value had an invalid value: Distribution metric has too many buckets"},
	rule.BucketSum:   {inDistribution + "value has |bucket_counts| fields that sum to 3 which does not equal the |count| field value of 4."},
	rule.BucketCounts: {
		inDistribution + "value has 15 |bucket_counts| fields, which is more than the 14 buckets allowed by the bucketing options.",
		inDistribution + "bucket_counts(26) has a negative count.",
	},
	rule.DistributionStats: {
		inDistribution + "value with |count| of 0 has a non-zero |mean| value of 246.",
		inDistribution + "value with a non-finite |mean| of nan.",
		inDistribution + "value has a negative |count|",
	},
	rule.ExemplarOrder:     {inDistribution + "|bucket_options.exponential_buckets| has out-of-order/duplicate exemplars."},
	rule.DistributionRange: {"Field timeSeries[0].points[0].distributionValue.range is not allowed: Distribution range is not yet supported."},
	rule.SeriesCardinality: {
		"Monitored resource (till-7) has too many time series (custom metrics)",
		"Monitored resource has too many time series (custom metrics).",
	},
	rule.DescriptorQuota: {
		"Your Metric Descriptors quota has been exhausted",
		"Your metric descriptor quota has been exhausted: Limit for prometheus.googleapis.com/ is 25000.",
	},
	rule.DescriptorRate: {
		"Rate of metric descriptor creation exceeded",
		"Request throttled. You have hit the per-project limit on metric definition or label definition changes per minute.",
	},
	rule.RequestQuota: {
		"Your Metric Ingestion quota has been exhausted",
		"Quota exceeded for quota metric 'Time series ingestion requests' and limit 'Time series ingestion requests per minute' of service 'monitoring.googleapis.com'.",
	},
	rule.PointLate:       {"One or more points arrived late outside of its aggregation window"},
	rule.MetricUnknown:   {"Unknown metric: kubernetes.io/shop/level"},
	rule.Unauthenticated: {"Request is missing required authentication credential", "User is not authorized to access the project (or metric)"},
	rule.PermissionDenied: {
		"User does not have permission to see metric a.b/c.",
		"Permission monitoring.timeSeries.create denied on resource (or it may not exist)",
		"Permission monitoring.timeSeries.create denied (or the resource may not exist).",
	},
	rule.BillingDisabled: {"Billing check failed for project demo", "Billing account disabled"},
	rule.APIDisabled:     {"Cloud Monitoring API has not been used in project 123 before or it is disabled."},
	rule.ProjectNotFound: {"Project demo not found"},
	rule.URLNotFound:     {"The requested URL was not found on this server", "The requested URL <code>/v3/x</code> was not found on this server."},
	rule.ListFilter:      {"Field filter had an invalid value", `Field filter had an invalid value of "x": Unrecognized resource label: x`},
	rule.ListInterval:    {"Request was missing field interval.endTime", "Field interval.endTime had an invalid value"},
	rule.ServiceTransient: {
		internalFault,
		"The service is currently unavailable",
		"Deadline expired before operation could complete.",
		"Errors during metric descriptor creation: {(metric: " + metricType + ", error: Too many concurrent edits to the project configuration. Please try again.)}.",
	},
}

func TestEveryMessageHasItsRule(t *testing.T) {
	for id, texts := range messages {
		for _, text := range texts {
			// The words decide, whatever the code.
			for _, code := range []codes.Code{codes.InvalidArgument, codes.Internal, codes.ResourceExhausted, codes.Unknown} {
				got := reply.Parse(code, text, nil, 0)
				assert.Len(t, got.Parts, 1, text)
				assert.Equal(t, id, got.Parts[0].Rule, text)
				assert.Equal(t, id.Rule().Retryable, got.Parts[0].Retryable, text)
				assert.False(t, got.Partial || got.Cut, text)
			}
			refusal := reply.Refusal{Series: []int{1}, Example: fixture.Gauge(1, fixture.Now(), 1), Code: id.Rule().Code, Reason: text}
			got := reply.FromError(reply.PartialFailure(2, []reply.Refusal{refusal}).Err(), 2)
			assert.Equal(t, []replytest.Cause{cause(id, 1)}, replytest.Causes(got), text)
			assert.False(t, got.Cut, text)
		}
	}
}

func TestEveryRuleThatRefusesHasAMessage(t *testing.T) {
	for _, r := range rule.All() {
		// A histogram that is incomplete never becomes a request, so the service has no words for it.
		if !r.Advisory && r.Judge != rule.Writer && r.ID != rule.Unclassified && r.ID != rule.HistogramIncomplete {
			assert.NotEmpty(t, messages[r.ID], r.ID)
		}
	}
}

func TestWordingReadsBack(t *testing.T) {
	for _, r := range rule.All() {
		if r.Judge != rule.Server && r.Judge != rule.Writer {
			continue
		}
		for _, subject := range []string{"", "demo-project", metricType} {
			text := reply.Wording(r.ID, subject)
			assert.Equal(t, r.ID, reply.Parse(codes.InvalidArgument, text, nil, 0).Parts[0].Rule, text)
		}
	}
	assert.Equal(t, "Project demo not found.", reply.Wording(rule.ProjectNotFound, "demo"))
}

func TestMetricsThatAReasonNames(t *testing.T) {
	for text, want := range map[string][]string{
		messages[rule.MetricKindUnsupported][0]: {metricType},
		messages[rule.MetricKindMismatch][1]:    {metricType},
		messages[rule.GaugeInterval][0]:         {metricType},
		messages[rule.SamplingPeriod][1]:        {metricType},
		messages[rule.LabelCount][0]:            {metricType},
		messages[rule.MetricDomainReserved][0]:  {"compute.googleapis.com/instance/uptime"},
		messages[rule.MetricUnknown][0]:         {"kubernetes.io/shop/level"},
		messages[rule.MetricTypeFormat][1]:      {"in the past"},
		messages[rule.ResourceNotWritable][0]:   nil,
		messages[rule.DescriptorQuota][1]:       nil,

		`Field labels[0].key had an invalid value of "metric a.b/c": When creating metric p.q/r:s:  the label key is more than 100 characters long.`: {"p.q/r:s"},
	} {
		assert.Equal(t, want, reply.Parse(codes.InvalidArgument, text, nil, 0).Parts[0].Metrics, text)
	}
}

func TestLikelyCode(t *testing.T) {
	for text, want := range map[string]codes.Code{
		tooOften:                           codes.FailedPrecondition,
		"context deadline exceeded":        codes.DeadlineExceeded,
		"read: connection reset by peer":   codes.Unavailable,
		messages[rule.ServiceTransient][3]: codes.Aborted,
		"hello":                            codes.Unknown,

		preamble + "timeSeries[0]: " + badKey + "; timeSeries[1]: " + internalFault: codes.Internal,
	} {
		got, known := reply.LikelyCode(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want != codes.Unknown, known, text)
	}
}

func cause(id rule.ID, series ...int) replytest.Cause {
	return replytest.Cause{Rule: id, Series: series, Retryable: id.Rule().Retryable}
}
