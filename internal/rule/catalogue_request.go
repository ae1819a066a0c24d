package rule

import "google.golang.org/grpc/codes"

// requestRules are about a file, a declaration or the structure of a request.
var requestRules = []Rule{
	{
		ID:      PayloadSyntax,
		Summary: "The file is not a request",
		Cause:   "The text is malformed, or has a field that a request lacks, or a value of the wrong type.",
		Fix:     "Correct the text at the position shown.",
		Source:  reference, Code: codes.InvalidArgument, Scope: WholeRequest, Judge: Decoder, Required: true,
	},
	{
		ID:      PayloadForm,
		Summary: "The file is a dump, not a REST body",
		Cause:   "tsgate reads this form, but the REST endpoint would not take it as it stands.",
		Fix:     "Run `tsgate batch` on the file to get requests that the endpoint takes.",
		Source:  own, Code: codes.InvalidArgument, Scope: WholeRequest, Judge: Decoder, Advisory: true,
	},
	{
		ID:      RequestName,
		Summary: "The request names no project",
		Cause:   "`name` is not of the form `projects/ID`.",
		Fix:     "Set `name` to `projects/` followed by the project's id or number.",
		Source:  seen, Code: codes.InvalidArgument, Scope: WholeRequest, Blame: TheCaller,
	},
	{
		ID:      RequestEmpty,
		Summary: "The request has no series",
		Cause:   "`time_series` is empty, often because an exporter flushed with nothing to send.",
		Fix:     "Skip the call when there is nothing to write.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Scope: WholeRequest,
	},
	{
		ID:      RequestSize,
		Summary: "The request has too many series",
		Cause:   "A request may hold 200 series.",
		Fix:     "Split the request; `tsgate batch` and the writer do.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Scope: WholeRequest, Blame: ThePoint,
	},
	{
		ID:      ProjectMissing,
		Summary: "An OTLP resource names no project",
		Cause:   "Google's OTLP endpoint reads the project from the resource attribute `gcp.project_id` alone.",
		Fix:     "Set the resource attribute `gcp.project_id`, for example in OTEL_RESOURCE_ATTRIBUTES.",
		Source:  referenceAndSeen, Code: codes.InvalidArgument, Scope: WholeRequest,
	},
	{
		ID:      SummaryQuantiles,
		Summary: "An OTLP summary has too many quantiles",
		Cause:   "Google's OTLP endpoint takes 10 quantiles in a summary point.",
		Fix:     "Report at most 10 quantiles, or use a histogram.",
		Source:  reference, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      HistogramIncomplete,
		Summary: "A Prometheus histogram lacks some of its series",
		Cause:   "The service stores a histogram as one point. That needs `_sum`, `_count` and every `_bucket` of one scrape, `le=\"+Inf\"` included.",
		Fix:     "Keep or drop all the series of a histogram together, in relabelling and when senders divide the series.",
		Source:  own, Code: codes.InvalidArgument, Judge: Decoder, Required: true,
	},
	{
		ID:      DescriptorInvalid,
		Summary: "A metric descriptor cannot be created",
		Cause:   "The declaration has no kind or value type, lists a key twice, gives a workload metric a label that is not STRING, or is outside the user-defined domains.",
		Fix:     "Set `metric_kind` and `value_type`, list each key once as STRING, and use a type under `custom.googleapis.com/` or `workload.googleapis.com/`.",
		Source:  referenceAndSeen, Code: codes.InvalidArgument, Scope: WholeRequest, Blame: TheMetric,
	},
	{
		ID:      InvalidUTF8,
		Summary: "A string is not valid UTF-8",
		Cause:   "Protocol buffers carry only UTF-8, so the client fails the whole request before it is sent.",
		Fix:     "Replace the invalid bytes, and cut strings only on a character boundary.",
		Repair:  "Replaces each run of invalid bytes with U+FFFD. In a label, adds a hash of the old text.",
		Source:  seen, Code: codes.Internal, Scope: WholeRequest, Required: true,
	},
	{
		ID:      SeriesIncomplete,
		Summary: "A series lacks a part that it needs",
		Cause:   "The metric, point, value, interval or end time is missing or malformed, or an entry is nil.",
		Fix:     "Give each series a metric and a point, and each point a value and an end time.",
		Source:  seen, Code: codes.InvalidArgument, Blame: ThePoint, Required: true,
	},
	{
		ID:      SeriesPoints,
		Summary: "A series has more than one point",
		Cause:   "A request may hold one point of each series.",
		Fix:     "Send the points in separate requests, oldest first; `tsgate batch` and the writer do.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
	{
		ID:      SeriesDuplicate,
		Summary: "A series appears twice in a request",
		Cause:   "Two entries have the same metric, resource and labels, often because a label that told them apart was dropped.",
		Fix:     "Send each series once in a request, or add the label that tells the two apart.",
		Source:  guideAndSeen, Code: codes.InvalidArgument, Blame: ThePoint,
	},
}

// quotaRules are about a project's totals.
var quotaRules = []Rule{
	{
		ID:      SeriesCardinality,
		Summary: "A resource has too many active series",
		Cause:   "A resource may have 200,000 series written in 24 hours, or 1,000,000 under Prometheus. Labels that hold ids or times use them up.",
		Fix:     "Drop the labels that have the most values (`tsgate stats` finds them), or put the id in a `generic_task`'s `task_id`.",
		Source:  guideAndSeen, Code: codes.ResourceExhausted,
	},
	{
		ID:      DescriptorQuota,
		Summary: "The project has too many metric descriptors",
		Cause:   "A project may have 10,000 custom descriptors, and 25,000 workload, external and Prometheus ones.",
		Fix:     "Delete unused descriptors with `tsgate descriptors delete --unused-for 30d`, and keep what varies out of metric types.",
		Source:  guideAndSeen, Code: codes.ResourceExhausted, Scope: WholeRequest, Blame: TheMetric,
	},
	{
		ID:      DescriptorRate,
		Summary: "Metric descriptors are made too fast",
		Cause:   "A project may make 6,000 descriptors a minute.",
		Fix:     "Retry after a minute. Declare descriptors ahead of time, and keep what varies out of metric types.",
		Source:  guide, Code: codes.ResourceExhausted, Retryable: true,
	},
}
