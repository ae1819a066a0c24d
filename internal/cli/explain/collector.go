package explain

import (
	"strings"

	"github.com/tsgate/tsgate/internal/rule"
)

// The settings here are those of the OpenTelemetry Collector's contrib distribution.
// EXPORTER stands for the exporter's id.

// Google's two exporters have no retry_on_failure. The relay's ports here leave its
// default ones to the Collector's own OTLP receiver.
const (
	googleRetry = "This exporter does not retry, and a longer timeout alone does not help in an outage.\n" +
		"Run `tsgate serve --grpc 127.0.0.1:4319 --http 127.0.0.1:4320`, which keeps points on disk and retries them:" + `
exporters:
  EXPORTER:
    project: PROJECT_ID
    metric: {endpoint: "127.0.0.1:4319", use_insecure: true}`
	googleTimeout = `
Without the relay, raise the timeout from 12 s:
exporters:
  EXPORTER:
    timeout: 45s`
	googleLog = `
    metric:
      experimental_wal_config: {directory: /var/lib/otelcol} # retries UNAVAILABLE and DEADLINE_EXCEEDED only`
	otlpRetry = `Retry for as long as an outage lasts, from a queue in the file_storage extension:
exporters:
  EXPORTER:
    retry_on_failure: {enabled: true, max_elapsed_time: 0}
    sending_queue: {storage: file_storage}
Or set its endpoint to ` + "`tsgate serve`" + `, which keeps the points on disk and retries them.`

	largerQueue = `exporters:
  EXPORTER:
    sending_queue: {queue_size: 10000}
Or send through ` + "`tsgate serve`" + `, which answers once the points are on disk.`

	detectResource = `processors:
  resourcedetection: {detectors: [env, gcp]}`
	oneWriter = "Give each source its own resource, and send each series through one Collector:\n" + detectResource + `
  k8sattributes: {}`
	inOrder = oneWriter + `
To keep one Collector's requests in order:
exporters:
  EXPORTER:
    sending_queue: {num_consumers: 1}`
	keepAttributes = `
Copy the resource attributes that tell the sources apart into labels:
exporters:
  EXPORTER:
    metric:
      resource_filters: [{prefix: "k8s.pod.name"}]`
	dropLabel = `Remove the label, and add up the series that it told apart:
processors:
  metricstransform:
    transforms:
      - {include: METRIC, action: update, operations: [{action: aggregate_labels, label_set: [LABELS_TO_KEEP], aggregation_type: sum}]}`
	dropMetric = `Until the source is fixed, drop the metric:
processors:
  filter:
    metrics: {metric: ['name == "METRIC"']}`
	renameMetric = `Write to a new metric type, which gets a new descriptor:
processors:
  metricstransform:
    transforms: [{include: METRIC, action: update, new_name: NEW_NAME}]`
	smallBatches = `processors:
  batch: {send_batch_size: 200, send_batch_max_size: 200}`
)

func setAttribute(key, value string) string {
	return "processors:\n  resource:\n    attributes: [{key: " + key + ", value: " + value + ", action: upsert}]"
}

// settingsFor returns the Collector's settings that fix a cause, as lines of prose
// and YAML. It returns "" if the fix is not in the Collector.
func settingsFor(id rule.ID, call Call, exporter string) string {
	if call == Read || !mayReachGoogle(exporter) {
		return ""
	}
	return strings.ReplaceAll(settingsTemplate(id, call, exporterType(exporter)), "EXPORTER", exporter)
}

func settingsTemplate(id rule.ID, call Call, kind string) string {
	otlp := isOTLPExporter(kind)
	if call == Descriptor {
		if kind != "googlecloud" {
			return ""
		}
		return "Let the first write create the descriptor:\nexporters:\n  EXPORTER:\n    metric: {skip_create_descriptor: true}"
	}
	switch id {
	case rule.ServiceTransient, rule.RequestQuota, rule.DescriptorRate:
		switch {
		case otlp:
			return otlpRetry
		case id != rule.ServiceTransient:
			return googleRetry
		case kind == "googlecloud":
			return googleRetry + googleTimeout + googleLog
		}
		return googleRetry + googleTimeout
	case rule.BufferFull:
		return largerQueue
	case rule.RequestSize:
		return smallBatches
	case rule.ProjectMissing:
		return setAttribute("gcp.project_id", "PROJECT_ID")
	case rule.ResourceLocation:
		return "On Google Cloud:\n" + detectResource + "\nElsewhere:\n" + setAttribute("cloud.region", "us-central1")
	case rule.ResourceLabelMissing:
		return "On Google Cloud:\n" + detectResource + "\nElsewhere:\n" + setAttribute("service.instance.id", `"${env:HOSTNAME}"`)
	case rule.PointOrder, rule.StartOrder:
		return inOrder
	case rule.SamplingPeriod, rule.SeriesDuplicate, rule.SeriesPoints:
		text := "Keep each receiver's `collection_interval` or `scrape_interval` at 10s or more, and above the `batch` processor's `timeout`.\n" + oneWriter
		if otlp {
			return text
		}
		return text + keepAttributes
	case rule.IntervalEmpty:
		return "Give cumulative points a start time:\nprocessors:\n  metricstarttime: {strategy: subtract_initial_point}"
	case rule.SeriesCardinality, rule.LabelCount, rule.LabelValueLength, rule.LabelKeyLength:
		return dropLabel
	case rule.ValueTypeMismatch, rule.MetricKindMismatch:
		return renameMetric
	case rule.BucketOptions, rule.BucketLimit, rule.BucketSum, rule.BucketCounts, rule.DistributionStats, rule.DescriptorQuota:
		return dropMetric
	case rule.ProjectNotFound, rule.ResourceProject:
		if !otlp {
			return "exporters:\n  EXPORTER:\n    project: PROJECT_ID"
		}
	default:
	}
	return ""
}
