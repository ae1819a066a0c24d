package explain

import (
	"strings"

	"github.com/tsgate/tsgate/internal/rule"
)

// The settings here are those of the OpenTelemetry Collector's contrib distribution, v0.166.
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
	otlpRetry = `Retry for as long as an outage lasts, from a queue on disk that one consumer keeps in order:
extensions:
  file_storage: {directory: /var/lib/otelcol, create_directory: true}
exporters:
  EXPORTER:
    retry_on_failure: {enabled: true, max_elapsed_time: 0}
    sending_queue: {storage: file_storage, num_consumers: 1}
service:
  extensions: [file_storage] # beside any that are there
Or set its endpoint to ` + "`tsgate serve`" + `, which keeps the points on disk and retries them.
The relay's metric types differ from the Telemetry API's. ` + "`tsgate stats` compares them."

	largerQueue = `exporters:
  EXPORTER:
    sending_queue: {queue_size: 10000}
Or send through ` + "`tsgate serve`" + `, which answers once the points are on disk.`

	// By default the processor replaces each source's host with the Collector's, which merges their series.
	detectResource = `processors:
  resource_detection: {detectors: [env, gcp], override: false} # resourcedetection in older Collectors`
	oneWriter = "Give each source its own resource, and send each series through one Collector:\n" + detectResource + `
  k8s_attributes: {} # on Kubernetes only; k8sattributes in older Collectors`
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
  metrics_transform: # metricstransform in older Collectors
    transforms:
      - {include: METRIC, action: update, operations: [{action: aggregate_labels, label_set: [LABELS_TO_KEEP], aggregation_type: sum}]}` + metricName
	dropMetric = `Until the source is fixed, drop the metric:
processors:
  filter:
    metric_conditions: ['metric.name == "METRIC"'] # before v0.146, metrics: {metric: ['name == "METRIC"']}` + metricName
	renameMetric = `Write to a new metric type, which gets a new descriptor:
processors:
  metrics_transform: # metricstransform in older Collectors
    transforms: [{include: METRIC, action: update, new_name: NEW_NAME}]` + metricName
	metricName = "\nMETRIC is the name that the Collector receives, not the type that the reply shows."
	startTime  = `Give cumulative points a start time:
processors:
  metric_start_time: {strategy: subtract_initial_point} # metricstarttime in older Collectors`
	smallBatches = `processors:
  batch: {send_batch_size: 200, send_batch_max_size: 200}`

	// An insert keeps the value of a source that has one. An upsert would merge the sources' series.
	setProject = `processors:
  resource:
    attributes: [{key: gcp.project_id, value: PROJECT_ID, action: insert}]`
	setInstance = `Elsewhere, set service.instance.id in each source. If only one source lacks it:
processors:
  resource:
    attributes: [{key: service.instance.id, value: INSTANCE_ID, action: insert}]`
	// A zone wins over the region, so another cloud's zone has to go.
	setRegion = `Elsewhere:
processors:
  resource:
    attributes:
      - {key: cloud.region, value: us-central1, action: upsert}
      - {key: cloud.availability_zone, action: delete}`
	onGoogleCloud = "On Google Cloud:\n" + detectResource + "\n"
)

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
		return setProject
	case rule.ResourceLocation:
		return onGoogleCloud + setRegion
	case rule.ResourceLabelMissing:
		return onGoogleCloud + setInstance
	case rule.PointOrder, rule.StartOrder:
		return inOrder
	case rule.SamplingPeriod, rule.SeriesDuplicate, rule.SeriesPoints:
		text := "Keep each receiver's `collection_interval` or `scrape_interval` at 10s or more, and above the `batch` processor's `timeout`.\n" + oneWriter
		if otlp {
			return text
		}
		return text + keepAttributes
	case rule.IntervalEmpty:
		return startTime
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
