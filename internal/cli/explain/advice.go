package explain

import (
	"cmp"
	"strings"
	"time"

	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// advice is what to tell of one cause. The catalogue gives it for a write to
// timeSeries.create. A reply's words, or the kind of call, can show that another fix is needed.
type advice struct{ summary, cause, fix string }

// A variant replaces the catalogue's advice for a rule, where its own fields are not empty.
type variant struct {
	rule    rule.ID
	applies func(*Found, *reply.Part) bool
	advice
}

// variants are tried in order.
var variants = []variant{
	{rule.PermissionDenied, says("required permission to use project"), advice{
		"The caller may not use the quota project", "The call is billed to a quota project on which the caller lacks `serviceusage.services.use`.",
		"Grant the caller `roles/serviceusage.serviceUsageConsumer` on the project that the reply names.",
	}},
	{rule.PermissionDenied, during(Read), advice{
		"The caller may not read the project's metrics", "The caller lacks a permission such as `monitoring.timeSeries.list`, or the project or metric does not exist.",
		"Grant the caller `roles/monitoring.viewer` on the project, and check the project's id. The writer's role does not allow reading points.",
	}},
	{rule.PermissionDenied, during(Descriptor), advice{
		"The caller may not create metric descriptors", "The caller lacks `monitoring.metricDescriptors.create`, or the project does not exist.", "",
	}},
	{rule.PermissionDenied, viaOTLP, advice{
		"", "The caller may not write through the Telemetry API, or the project does not exist.",
		"Grant the caller `roles/telemetry.writer` on the project, and `roles/serviceusage.serviceUsageConsumer` on the quota project.",
	}},
	{rule.AccessScope, during(Read), advice{
		fix: "Give the VM, node pool or token the scope `https://www.googleapis.com/auth/monitoring.read` or `https://www.googleapis.com/auth/cloud-platform`.",
	}},
	{rule.APIDisabled, says("telemetry.googleapis.com", "Telemetry API"), advice{
		"The Telemetry API is not enabled", "", "Run `gcloud services enable telemetry.googleapis.com`.",
	}},
	{rule.Unauthenticated, says("short-lived token", "iat and exp"), advice{
		"The host's clock is wrong", "The token request is signed with the host's time, and Google refuses one that is far from its own.",
		"Synchronize the host's clock, for example with NTP. A new key would not help.",
	}},
	{rule.Unauthenticated, says("Invalid JWT Signature"), advice{
		"", "The service account's key was deleted, disabled or has expired.", "Create a new key, or use the workload's own identity.",
	}},
	{rule.RequestQuota, during(Read), advice{fix: "Query less often, or for several series at once, or ask for a higher quota."}},
	{rule.MetricUnknown, during(Read), advice{
		cause: "The project has no metric of this type. A new metric can take a few minutes to appear.",
		fix:   "Check the type's spelling and case, and query the project that the metric is written to.",
	}},
	{rule.ServiceTransient, during(Read), advice{cause: "The call timed out, lost its connection or met an internal fault.", fix: "Retry with backoff."}},
	{rule.ServiceTransient, during(Descriptor), advice{
		cause: "The call timed out, met an internal fault, or collided with another change to the project's descriptors.",
		fix:   "Retry with backoff, and create descriptors from one process at a time.",
	}},
	{rule.ServiceTransient, says("http2 exception", "Header size exceeded", "metadata size exceeds"), advice{
		"The client could not read the reply", "A reply that names many series can pass the client's limit on headers, which hides the real error.",
		"Raise the channel's `maxInboundMetadataSize`, or send fewer series in a request, and explain the error that then appears.",
	}},
	{rule.BufferFull, says(queueFull), advice{
		"The Collector's sending queue was full", "Points came faster than the exporter sent them. They are lost unless their source sends them again.",
		"Fix the exporter's other errors first, since slow calls fill the queue. Then raise `sending_queue.queue_size`.",
	}},
	{rule.RequestSize, says("points can be written"), advice{
		"An OTLP export has more than 200 points", "The Telemetry API refuses the whole export. A cumulative exporter's exports only grow, so it then loses every one.",
		"Split exports at 200 points: in the Go SDK, set OTEL_METRIC_EXPORT_MAX_BATCH_SIZE=200. Or send through `tsgate serve`, which takes any number.",
	}},
	{rule.ResourceLabelMissing, says("must have an instance"), advice{
		"An OTLP resource names no instance", "The Telemetry API writes to `prometheus_target`, whose instance comes from the resource's attributes.",
		"Set the resource attribute `service.instance.id` to a value that no other process has, for example in OTEL_RESOURCE_ATTRIBUTES.",
	}},
	{rule.ResourceLocation, says("nternal error"), advice{
		"The location is empty", "The reply asks for a retry, but its series has an empty location, which the service has answered with an internal error.",
		"Give the resource a region or zone such as `us-central1`. In OpenTelemetry, set the resource attribute `cloud.region`.",
	}},
	{rule.Unclassified, cutShort, advice{
		"The log cuts the reply short", "The text ends before the cause, as when a pager cuts lines at the screen's edge.",
		"Explain the whole lines. For the journal, pipe `journalctl --no-pager --all` into `tsgate explain`.",
	}},
	{rule.ResourceLocation, viaOTLP, advice{
		"An OTLP resource names no valid location", "The Telemetry API takes the location from `location`, `cloud.availability_zone` or `cloud.region`, and refuses `global`.",
		"Set the resource attribute `cloud.region` to a region such as `us-central1`, for example in OTEL_RESOURCE_ATTRIBUTES.",
	}},
	{rule.SeriesIncomplete, says("unrecognized or unset value"), advice{
		"An OTLP point has no value", "Prometheus marks a series that has gone away with such a point.", "Drop staleness markers before the export. They hold no data.",
	}},
	{rule.SeriesIncomplete, says("unrecognized value type"), advice{
		"A point has no value", "None of the value's fields is set, as when a client is given an undefined value or a misspelled field.",
		"Set exactly one of `int64_value`, `double_value`, `bool_value` and `distribution_value` in each point.",
	}},
	{rule.ResourceLabelMissing, fromClientLibrary, clientLibraryAdvice},
	{rule.SamplingPeriod, fromClientLibrary, clientLibraryAdvice},
	{rule.SamplingPeriod, farApart, advice{
		"The points are closer than the metric's sampling period", "They are more than 5 seconds apart, so this metric has a longer period than the usual one.",
		"Export no more often than the metric's own period, often 60 seconds, from one writer. Mind the last flush at shutdown.",
	}},
}

var clientLibraryAdvice = advice{
	cause: "One of Google's client libraries writes this metric about itself. Your own metrics and requests are not affected.",
	fix:   "Upgrade that library, or turn off its built-in metrics.",
}

func adviceFor(f *Found, part *reply.Part) advice {
	r := part.Rule.Rule()
	a := advice{r.Summary, r.Cause, r.Fix}
	if f.Telemetry {
		a.fix = otlp.Fix(part.Rule)
	}
	for i := range variants {
		if v := &variants[i]; v.rule == part.Rule && v.applies(f, part) {
			return advice{cmp.Or(v.summary, a.summary), cmp.Or(v.cause, a.cause), cmp.Or(v.fix, a.fix)}
		}
	}
	return a
}

func says(phrases ...string) func(*Found, *reply.Part) bool {
	return func(_ *Found, part *reply.Part) bool { return containsAny(part.Reason, phrases...) }
}

func during(call Call) func(*Found, *reply.Part) bool {
	return func(f *Found, _ *reply.Part) bool { return f.Call == call }
}

func cutShort(f *Found, _ *reply.Part) bool { return hasAnySuffix(f.Message, ">", "...", "…") }

func viaOTLP(f *Found, part *reply.Part) bool {
	return f.Telemetry || isOTLPExporter(f.Exporter) && !f.Partial || containsAny(part.Reason, "telemetry.", reply.TelemetryGlobalLocation)
}

func fromClientLibrary(_ *Found, part *reply.Part) bool {
	metric := part.Metric()
	return containsAny(metric, ".googleapis.com/internal/client/", ".googleapis.com/client/") &&
		!hasAnyPrefix(metric, "custom.", "workload.", "external.", "prometheus.") && !farApart(nil, part)
}

// farApart reports whether a sampling error shows two times that the usual period allows.
func farApart(_ *Found, part *reply.Part) bool {
	const usualPeriod = 5 * time.Second
	quotedTime := func(after string) (time.Time, error) {
		_, text, _ := strings.Cut(part.Reason, after)
		text, _, _ = strings.Cut(text, "'")
		return time.Parse("2006/01/02-15:04:05", text)
	}
	if !strings.Contains(part.Reason, "Youngest Existing") {
		return false
	}
	existing, errExisting := quotedTime("Existing: '")
	added, errAdded := quotedTime("New: '")
	return errExisting == nil && errAdded == nil && added.Sub(existing) > usualPeriod
}
