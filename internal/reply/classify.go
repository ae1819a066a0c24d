package reply

import (
	"regexp"
	"strings"

	"github.com/tsgate/tsgate/internal/reply/phrase"
	"github.com/tsgate/tsgate/internal/rule"
)

// signature holds lower-case phrases, any of which marks a rule.
type signature struct {
	rule    rule.ID
	phrases []string
}

func marks(id rule.ID, phrases ...string) signature { return signature{id, phrases} }

// signatures are specific to one rule. The phrase that comes first in a reason
// wins, because what a reason echoes unquoted comes after its own words. Of two
// that start at one place, the longer wins.
var signatures = []signature{
	marks(rule.PayloadSyntax, "invalid json payload", "invalid value at '"),
	marks(rule.RequestName, "name must begin with", "field name had an invalid"),
	marks(rule.RequestSize, "timeseries can be written in a single request", "points can be written in a single request", "maximum number of timeseries",
		"message larger than max", "after decompression larger than max", "request payload size exceeds the limit"),
	marks(rule.ProjectMissing, "resource is missing required attribute"),
	marks(rule.SummaryQuantiles, "too many quantiles"),
	marks(rule.DescriptorInvalid, "metric labels for this user-defined metric are required", "request was missing field metricdescriptor",
		"descriptor does not have the", "duplicate label key"),
	marks(rule.ExemplarAttachments, "more than one attachment of the same type"),
	marks(rule.InvalidUTF8, "invalid utf-8"),
	marks(rule.SeriesIncomplete, "request was missing field", "value: not a valid timestamp",
		"point has an unrecognized value type", "point had an unrecognized or unset value"),
	marks(rule.SeriesPoints, "only one point can be written"),
	marks(rule.SeriesDuplicate, "duplicate timeseries"),
	marks(rule.MetricTypeFormat, "must be a url-formatted string"),
	marks(rule.MetricTypeLength, "metric type is more than"),
	marks(rule.MetricDomainUnsupported, "not supported on the metric domain"),
	marks(rule.MetricDomainReserved, "permission to write to metric"),
	marks(rule.MetricKindUnsupported, "metric kind is not supported"),
	marks(rule.ValueTypeUnsupported, "value type is not supported"),
	marks(rule.PrometheusDelta, "prometheus delta metrics"),
	marks(rule.MetricKindMismatch, "metric kind for metric", "the metric already exists"),
	marks(rule.ValueTypeMismatch, "value type for metric"),
	marks(rule.LabelKeyFormat, "label key contains invalid"),
	marks(rule.LabelKeyLength, "label key is more than"),
	marks(rule.LabelValueLength, "label value exceeds"),
	marks(rule.StringLength, "metric value exceeds"),
	marks(rule.LabelCount, "new labels would cause"),
	marks(rule.LabelUnknown, "unrecognized metric label"),
	marks(rule.ResourceType, "unrecognized resource type", "missing resource type", "unrecognized resource name"),
	marks(rule.ResourceNotWritable, "metrics cannot be written to"),
	marks(rule.ResourceLabelMissing, "resource labels is incomplete", "resource type must have an instance specified"),
	marks(rule.ResourceLabelUnknown, "unrecognized resource label"),
	marks(rule.ResourceLocation, "unrecognized region or location", "unavailable region or location", "zone label cannot be set to"),
	marks(rule.ResourceProject, "must be the project number or id", "must be the resource container id"),
	marks(rule.GaugeInterval, "start time must be equal to"),
	marks(rule.IntervalEmpty, "start time must be before"),
	marks(rule.PointOrder, "older end time"),
	marks(rule.StartOrder, "older start time", "older than existing reset timestamp"),
	marks(rule.SamplingPeriod, "written more frequently than"),
	marks(rule.BucketOptions, "bucket options must be specified"),
	marks(rule.BucketLimit, "metric has too many buckets"),
	marks(rule.BucketSum, "fields that sum to"),
	marks(rule.BucketCounts, "buckets allowed by", "has a negative count"),
	marks(rule.DistributionStats, "non-zero |", "non-finite |mean|", "non-finite |sum_of", "negative |count|", "negative |sum_of"),
	marks(rule.ExemplarOrder, "duplicate exemplars", "out-of-order exemplars"),
	marks(rule.DistributionRange, "distribution range is not"),
	marks(rule.SeriesCardinality, "has too many time series"),
	marks(rule.DescriptorQuota, "descriptor quota has been exhausted", "descriptors quota has been exhausted"),
	marks(rule.DescriptorRate, "rate of metric descriptor creation", "definition changes per minute"),
	marks(rule.RequestQuota, "ingestion quota has been exhausted", "quota exceeded for quota metric", "resource has been exhausted"),
	marks(rule.PointLate, "outside of its aggregation window"),
	marks(rule.MetricUnknown, "unknown metric:", "cannot find metric(s) that match"),
	marks(rule.Unauthenticated, "missing required authentication credential", "invalid authentication credentials",
		"not authorized to access the project", "invalid_grant", "invalid jwt"),
	marks(rule.PermissionDenied, "permission monitoring.", "permission 'monitoring.", "caller does not have permission",
		"permission to see metric", "permission telemetry.", "permission 'telemetry.", "required permission to use project"),
	marks(rule.AccessScope, "insufficient authentication scopes"),
	marks(rule.BillingDisabled, "billing check failed", "billing account disabled", "requires billing to be enabled"),
	marks(rule.APIDisabled, "api has not been used in project"),
	marks(rule.URLNotFound, "was not found on this server", "received from server: 404", "unknown service google.monitoring"),
	marks(rule.ListFilter, "field filter had an invalid", "supplied filter does not specify", "provided filter matches more than one"),
	marks(rule.ListInterval, "field interval.endtime had", "field interval.starttime had", "field interval had"),
	marks(rule.ServiceTransient, "internal error encountered", "an internal error occurred", "service is currently unavailable",
		"deadline expired before", "too many concurrent edits", "authentication backend unavailable"),
	marks(rule.BufferFull, "writer's buffer is full"),
	marks(rule.RetriesSpent, "writer's retry budget is spent"),
	marks(rule.WriterClosed, "writer closed before"),
	marks(rule.SpoolLost, "writer's spool could not keep"),
	marks(rule.SharedSeries, "writers of a counter cannot be told apart"),
	marks(rule.SeriesLimit, "table of totals is full"),
	marks(rule.UnitMismatch, "unit differs from its metric"),
}

var signatureSet = newSignatureSet(signatures)

func newSignatureSet(all []signature) *phrase.Set[rule.ID] {
	rules := map[string]rule.ID{}
	for _, s := range all {
		for _, text := range s.phrases {
			rules[text] = s.rule
		}
	}
	return phrase.NewSet(rules)
}

// loose patterns are tried in order when no signature is found.
var loose = []struct {
	rule rule.ID
	// needs is in every match, and is much quicker to look for than the pattern.
	needs   string
	pattern *regexp.Regexp
}{
	{rule.PointFuture, "into the future", regexp.MustCompile(`cannot be written more than .*? into the future`)},
	{rule.PointPast, "in the past", regexp.MustCompile(`cannot be written more than .*? in the past`)},
	{rule.LabelCount, "has more than", regexp.MustCompile(`has more than \S+ labels`)},
	{rule.MetricTypeLength, "characters long", regexp.MustCompile(`more than 512 characters long|\btype had an invalid.* characters long`)},
	{rule.ExemplarOrder, " exemplar", regexp.MustCompile(`distribution.* exemplar`)},
	{rule.BucketOptions, "bucket", regexp.MustCompile(`\|(?:bucket_options|(?:explicit|linear|exponential)_buckets)`)},
	{rule.PointOrder, "in order", regexp.MustCompile(`points must be written in order`)},
	{rule.ProjectNotFound, "not found", regexp.MustCompile(`^project (?:\S+ )?(?:was |is )?not found`)},
}

// missingFields are the fields of a request, as against those of a series.
var missingFields = map[string]rule.ID{
	"timeseries":       rule.RequestEmpty,
	"name":             rule.RequestName,
	"filter":           rule.ListFilter,
	"interval":         rule.ListInterval,
	"interval.endtime": rule.ListInterval,
}

// classify returns the rule that a reason's own words give.
func classify(masked string) rule.ID {
	if field, ok := cutPrefixFold(masked, "request was missing field "); ok {
		field = strings.ToLower(field)
		if strings.HasPrefix(field, "timeseries:") {
			return rule.RequestEmpty
		}
		if id, ok := missingFields[strings.TrimSuffix(field, ".")]; ok {
			return id
		}
	}
	if m, ok := signatureSet.First(masked); ok {
		return m.Value
	}
	text := strings.ToLower(masked)
	for _, l := range loose {
		if strings.Contains(text, l.needs) && l.pattern.MatchString(text) {
			return l.rule
		}
	}
	return rule.Unclassified
}
