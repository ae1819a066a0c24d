package reply

// Sentences returns the service's commonest wording as it spaces it, including the
// punctuation between the pieces of a part. It shows whether a line break in a
// pasted reply took the place of a space.
func Sentences() []string {
	return []string{
		Preamble + ": ", storageFailed, "write for resource=", failedWith, "write for resource failed",
		separator + indexOpen, ": " + indexOpen, "} " + indexOpen, "; Field ", "Field " + indexOpen, "Field points[", "Field metric", "Field labels[",
		"] (metric.type=\"", "] (example metric.type=\"", "\", metric.labels={", "}, resource.type=\"", "\", resource.labels={",
		" had an invalid value: ", " had an invalid value of \"", " is not allowed: ", "Request was missing field " + indexOpen,
		descriptorsOpen + " {" + descriptorOpen, "), " + descriptorOpen, ", error: ", "When creating metric ",
		TelemetryOpen + `{"code":"`, `","error_message":"`, `","num_data_points":`, `"example_resource_attributes":{`,
		`"example_metric_name":"`, `"example_metric_attributes":{`,

		"] (example", "\"}): ", "] (metric", "prometheus_target resource",
		"in order. One or more", "encountered. Only one", "encountered. Please retry", "seconds. If internal", "A maximum of 200 TimeSeries",
		"Points must be written in order. One or more of the points specified had an older start time than the most recent point.",
		"Points must be written in order. One or more of the points specified had an older end time than the most recent point.",
		"One or more points were written more frequently than the maximum sampling period configured for the metric.",
		"configured for the metric. {Metric: ", ", Timestamps: {Youngest Existing: '", "', New: '",
		"Duplicate TimeSeries encountered. Only one point can be written per TimeSeries per request.",
		"Internal error encountered. Please retry after a few seconds.",
		"seconds. If internal errors persist, contact support at https://cloud.google.com/support/docs.",
		"Data points cannot be written more than ", " into the future.", " in the past", ". Your data point is ",
		"The start time must be before the end time (", "The start time must be equal to the end time (",
		") for the non-gauge metric '", ") for the gauge metric '", "The metric ", " has more than ", " characters long.",
		"The set of resource labels is incomplete. Missing labels: (", "the set of resource labels is incomplete, missing (",
		"Monitored resource (", ") has too many time series (", "Unknown metric: ", "Unrecognized resource label: ",
		". See https://", " for a list of writable resource types", "Distribution |explicit_buckets", "Distribution |bucket_options",
		"Permission monitoring.timeSeries.create denied (or the resource may not exist).", " not found",
		"Too many concurrent edits to the project configuration. Please try again.",
		"Request throttled. You have hit the per-project limit on metric definition or label definition changes per minute.",
		"authentication credential. Expected OAuth 2 access token", "authentication credentials. Expected OAuth 2 access token",
		"Token must be a short-lived token (60 minutes) and in a reasonable timeframe. Check your iat and exp values in the JWT claim.",
		"Monarch only accepted ", " points. Example error: New reset timestamp '", "context deadline exceeded",
		"stream terminated by RST_STREAM with error code: ",
	}
}
