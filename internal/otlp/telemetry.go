package otlp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// The Telemetry API's own limits.
const (
	maxResources = 200
	maxQuantiles = 10

	telemetryNamePattern = "[a-zA-Z][a-zA-Z0-9_:./-]*"
	telemetryKeyPattern  = "[a-zA-Z_][a-zA-Z0-9_.]*"
)

const (
	// A cumulative export gets a warning once it has nearPercent of the most points allowed.
	nearPercent = 80

	splitFix = "set OTEL_METRIC_EXPORT_MAX_BATCH_SIZE=%[1]d (in Go, or use WithMaxExportBatchSize(%[1]d)), or send_batch_max_size: %[1]d in a Collector's batch processor"
)

// ownDomains are the prefixes of names that the Telemetry API takes as metric types.
var ownDomains = []string{workloadPrefix, "custom.googleapis.com/", "agent.googleapis.com/"}

// styleOf returns the mapping that applies to a metric.
func (m Mapping) styleOf(name string) Mapping {
	if m == Telemetry && slices.ContainsFunc(ownDomains, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		return GoogleCloud
	}
	return m
}

func isTelemetryName(name string) bool {
	return name != "" && isLetter(name[0]) && holdsOnly(name, "_:./-")
}
func isTelemetryKey(key string) bool {
	return key != "" && (isLetter(key[0]) || key[0] == '_') && holdsOnly(key, "_.")
}

// holdsOnly reports whether s is made of ASCII letters, digits and the given punctuation.
func holdsOnly(s, punctuation string) bool {
	for i := range len(s) {
		if c := s[i]; !isLetter(c) && !isDigit(c) && strings.IndexByte(punctuation, c) < 0 {
			return false
		}
	}
	return true
}

func badKey(key string) string {
	return fmt.Sprintf("the attribute key %s does not match %s", series.Quote(key), telemetryKeyPattern)
}

// applies reports whether the user has left a rule on.
func (w *walker) applies(id rule.ID) bool { return !w.cfg.Checker.Disabled(id) }

// telemetryTakesMetric refuses the current metric's points if their resource or their
// kind is at fault.
func (w *walker) telemetryTakesMetric() bool {
	if w.targetFault == None && !w.cfg.Preview {
		w.checkTarget()
	}
	switch {
	case w.targetFault != None:
		w.result.Findings[w.targetFault].Points += w.shape.points
		w.result.Counts.Refused += w.shape.points
	case w.shape.delta && !w.shape.counter:
		w.refuse(rule.MetricKindUnsupported, w.at, w.shape.points,
			"the Telemetry API takes no delta sum that is not monotonic; export up-down counters as cumulative")
	default:
		return true
	}
	return false
}

// checkTarget checks the instance and then the location, as the service does. The
// service names only the first fault, so the message names the second too.
func (w *walker) checkTarget() {
	const noLocation = "no attribute gives a location; set " + cloudRegion + " or " + cloudZone + " to a Google Cloud region or zone"
	at, labels := w.at.resource(), w.monitored.message.Labels
	switch location := labels["location"]; {
	case labels["instance"] == "" && w.applies(rule.ResourceLabelMissing):
		message := "no attribute gives an instance; set " + serviceInstance + " to a value that no other process has"
		if location == "" {
			message += ". Also, " + noLocation
		}
		w.refuse(rule.ResourceLabelMissing, at, 0, message).Reply.Text = reply.TelemetryNoInstance
	case !w.applies(rule.ResourceLocation):
		return
	case location == "":
		w.refuse(rule.ResourceLocation, at, 0, noLocation).Reply.Text = reply.TelemetryNoLocation
	case location == "global":
		key, _ := w.resource.attributes.first(locationKeys, false)
		w.refuse(rule.ResourceLocation, at.attribute(w.resource.locate(key)), 0,
			`the location is "global", which the Telemetry API refuses; set `+key+" to a Google Cloud region or zone").Reply.Text = reply.TelemetryGlobalLocation
	default:
		return
	}
	w.targetFault = len(w.result.Findings) - 1
}

func (w *walker) telemetryTakesPoint(p *point) bool {
	for i, kv := range p.attributes {
		if !isTelemetryKey(kv.GetKey()) && w.applies(rule.LabelKeyFormat) {
			w.refuse(rule.LabelKeyFormat, w.at.attribute(i), 1, badKey(kv.GetKey())+"; rename the attribute")
			return false
		}
	}
	if len(p.quantiles) > maxQuantiles && w.applies(rule.SummaryQuantiles) {
		w.refuse(rule.SummaryQuantiles, w.at, 1, fmt.Sprintf("the summary has %d quantiles; the limit is %d", len(p.quantiles), maxQuantiles))
		return false
	}
	return true
}

// TooManyPoints is the message for an export that is over the Telemetry API's limit.
func TooManyPoints(points, limit int) string {
	return fmt.Sprintf("the export has %d data points; the limit is %d, and all are lost. To split exports, ", points, limit) + fmt.Sprintf(splitFix, limit)
}

// limitExport checks the export's size, and drops its series if it is refused as a whole.
func (w *walker) limitExport() {
	r, limit := w.result, w.cfg.Checker.Limits().SeriesPerRequest
	var f *Finding
	switch points := r.Counts.Points; {
	case !w.applies(rule.RequestSize):
	case points > limit:
		f = w.refuse(rule.RequestSize, wholeExport, 0, TooManyPoints(points, limit))
		f.Reply.Text = reply.TelemetryTooManyPoints
	case len(r.export) > maxResources:
		f = w.refuse(rule.RequestSize, wholeExport, 0, fmt.Sprintf("the export has %d resources; the limit is %d", len(r.export), maxResources))
	case w.cumulative && points*100 >= limit*nearPercent:
		w.warn(rule.RequestSize, wholeExport, fmt.Sprintf("the export has %d data points, and a cumulative export grows with each new set of attributes. "+
			"Past %d, every export is lost. To split exports, ", points, limit)+fmt.Sprintf(splitFix, limit))
	}
	if f != nil {
		f.Reply.Scope, r.Refused = rule.WholeRequest, true
	}
	if r.Refused {
		first := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Reply.Scope == rule.WholeRequest })
		r.Findings[first].Points += r.Counts.Points - r.Counts.Refused
		r.RefuseAll()
	}
}
