package otlp

import (
	"cmp"
	"fmt"

	"github.com/zeebo/xxh3"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// These bound the work that one resource or data point can cause. They are tsgate's own,
// and far above what the service takes as labels.
const (
	maxAttributes       = 1000
	maxWrittenQuantiles = 100
)

func tooManyAttributes(a attributes) string {
	return fmt.Sprintf("there are %d attributes; tsgate maps at most %d", len(a), maxAttributes)
}

// walker maps one export, from its resources down to its metrics.
type walker struct {
	cursor
	buffers
}

// cursor is where the walk is. It is cleared between exports.
type cursor struct {
	*Mapper
	result *Result
	// maxFinite is the most finite buckets that a distribution may have.
	maxFinite int
	// infos holds the keys of the info series that the export has given.
	infos map[series.Key]bool
	// cumulative is set if the export has a series that stays in every later export.
	cumulative bool

	at       Location
	resource *resource
	// scopeHash identifies the resource and the scope, metricHash the metric in them too, and
	// pointHash the data point's attributes as well. They cover what the series do not show.
	scopeHash, metricHash, pointHash uint64
	// targetFault is the index of the finding that refuses the resource's prometheus_target, or None.
	targetFault int
	scope       *commonpb.InstrumentationScope
	// newest is the latest end time among the scope's data points.
	newest int64

	metric *metricspb.Metric
	shape  shape
	types  metricTypes
	// style is the mapping of the current metric. Under Telemetry it depends on the name.
	style     Mapping
	monitored *monitored
	// renamed says which labels of the current data point got another key.
	renamed []repair.Change
	// widened is the last metric that was warned of a data point that starts at its end.
	widened Location
}

// buffers are reused by the next export.
type buffers struct {
	slots slots
	// added holds the labels that come from the resource and the scope.
	added []labelPair
	// addedFor is the style that added was made for, or "" at the start of a scope.
	addedFor Mapping
	keys     labelKeys
	identity series.Identity
}

type labelPair struct{ key, value string }

func (w *walker) begin(m *Mapper, r *Result) {
	w.cursor = cursor{Mapper: m, result: r, maxFinite: m.cfg.Checker.Limits().Buckets - 2}
}

// maxKeptSlots bounds the memory that a released Result keeps, to about 20 MB.
const maxKeptSlots = 20_000

func (w *walker) end() {
	r := w.result
	w.cursor, w.slots.used = cursor{}, 0
	if len(w.slots.all) > maxKeptSlots {
		w.buffers, r.Batch.Points, r.Origins = buffers{}, nil, nil
	}
}

func (w *walker) mapResource(index int, rm *metricspb.ResourceMetrics) {
	own := attributes(rm.GetResource().GetAttributes())
	w.at = Location{index, None, None, None, None}
	w.resource = &resource{attributes: own.withDefaults(w.defaults), own: len(own), owner: w.cfg.Owner, sibling: w.cfg.Sibling, region: w.cfg.Region}
	w.resource.fromSDK = w.cfg.FromSDK || own.has("telemetry.sdk.name") || own.has("telemetry.sdk.language")
	w.targetFault = None
	w.result.resources = append(w.result.resources, w.resource)
	points := CountPoints([]*metricspb.ResourceMetrics{rm})
	if points == 0 {
		return
	}
	w.result.Counts.Points += points
	if len(own) > maxAttributes {
		w.refuse(rule.LabelCount, w.at, points, tooManyAttributes(own))
		return
	}
	if !w.findProject(points) {
		return
	}
	all := w.resource.attributes
	w.resource.producer = &traffic.Producer{ID: all.hash(), Attributes: all.asMap(), SDK: w.resource.fromSDK}
	var newest int64
	for i, sm := range rm.GetScopeMetrics() {
		w.scope, w.addedFor, w.newest = sm.GetScope(), "", 0
		w.scopeHash = xxh3.HashStringSeed(w.scope.GetName(), xxh3.HashStringSeed(w.scope.GetVersion(), w.resource.producer.ID)) + attributes(w.scope.GetAttributes()).hash()
		for j, m := range sm.GetMetrics() {
			w.at = Location{index, i, j, None, None}
			w.mapMetric(m)
		}
		w.addScopeInfo(Location{index, i, None, None, None})
		newest = max(newest, w.newest)
	}
	w.addTargetInfo(w.at.resource(), newest)
}

// findProject refuses the resource's points if it has no project.
func (w *walker) findProject(points int) bool {
	r, key := w.resource, projectKey
	switch w.cfg.Mapping {
	case Telemetry:
		r.project = r.attributes.get(key)
	case GoSDK:
		r.project = w.cfg.Project
	default:
		if r.attributes.get(key) == "" {
			key = collectorProjectKey
		}
		r.project = cmp.Or(r.attributes.get(key), w.cfg.Project)
	}

	var f *Finding
	switch {
	case isProject(r.project):
		return true
	case w.cfg.Preview, r.project == "" && (w.cfg.ProjectOptional || w.cfg.Checker.Disabled(rule.ProjectMissing)):
		r.project = ""
		return true
	case r.project != "":
		f = w.refuse(rule.RequestName, w.at.attribute(r.locate(key)), points,
			fmt.Sprintf("%s is %s, and must be a project's id or number", key, series.Quote(r.project)))
	case w.cfg.Mapping == Telemetry:
		message := "no attribute names the project; set " + projectKey
		if r.attributes.has(collectorProjectKey) {
			message += ", since the Telemetry API does not read " + collectorProjectKey
		}
		f = w.refuse(rule.ProjectMissing, w.at.attribute(r.locate(key)), points, message)
		f.Reply.Text = reply.TelemetryNoProject
	default:
		f = w.refuse(rule.ProjectMissing, w.at, points, "no attribute names the project; set "+projectKey+", or give --project")
	}
	if w.cfg.Mapping == Telemetry {
		f.Reply.Scope, w.result.Refused = rule.WholeRequest, true
	}
	return false
}

func (w *walker) mapMetric(m *metricspb.Metric) {
	w.metric, w.shape = m, shapeOf(m)
	if w.shape.points == 0 {
		return
	}
	w.cumulative = w.cumulative || w.shape.form != gaugeForm && !w.shape.delta
	w.style = w.cfg.Mapping.styleOf(m.GetName())
	w.monitored = w.resource.monitoredFor(w.style)
	if w.style == Telemetry && !w.telemetryTakesMetric() {
		return
	}
	var named bool
	if w.types, named = w.typesOf(w.style, m, w.shape); !named {
		message := "the name gives no metric type; it needs a letter or a digit"
		if w.style == Telemetry {
			message = "the name does not match " + telemetryNamePattern + "; rename the instrument, or give it a view"
		}
		w.refuse(rule.MetricTypeFormat, w.at, w.shape.points, message)
		return
	}
	if w.addedFor != w.style {
		w.added, w.addedFor = addedLabels(w.added[:0], w.style, w.resource.attributes, w.scope), w.style
		if w.monitored.needsOwner {
			w.added = append(w.added, labelPair{ownerLabel, w.cfg.Owner})
		}
	}
	w.metricHash = xxh3.HashStringSeed(m.GetName(), xxh3.HashStringSeed(m.GetUnit(), w.scopeHash))
	for i := range w.shape.points {
		w.at.Point = i
		w.mapPoint()
	}
}

// addedLabels appends the metric labels that come from the resource and the scope.
func addedLabels(labels []labelPair, style Mapping, resource attributes, scope *commonpb.InstrumentationScope) []labelPair {
	add := func(key, value string) {
		if value != "" {
			labels = append(labels, labelPair{key, value})
		}
	}
	name, version := validText(scope.GetName()), validText(scope.GetVersion())
	switch style {
	case Telemetry:
		add("otel_scope_name", name)
		add("otel_scope_version", version)
	case ManagedPrometheus:
		if name != "" || version != "" {
			labels = append(labels, labelPair{"otel_scope_name", name}, labelPair{"otel_scope_version", version})
		}
	case GoogleCloud:
		add("instrumentation_source", name)
		add("instrumentation_version", version)
		fallthrough
	case GoSDK:
		add("service_name", resource.get(serviceName))
		add("service_namespace", resource.get(serviceNamespace))
		add("service_instance_id", resource.get(serviceInstance))
	}
	return labels
}

// refuse reports an error that costs some data points. The caller may adjust the
// finding's Reply.
func (w *walker) refuse(id rule.ID, at Location, points int, message string) *Finding {
	f := w.report(id, rule.Error, at, message)
	f.Points, f.Reply = points, check.Reply{Code: id.Rule().Code, Text: f.Message, Scope: rule.OneSeries}
	w.result.Counts.Refused += points
	return f
}

func (w *walker) warn(id rule.ID, at Location, message string) {
	if !w.cfg.Checker.Disabled(id) {
		w.report(id, rule.Warning, at, message)
	}
}

func (w *walker) report(id rule.ID, severity rule.Severity, at Location, message string) *Finding {
	r := w.result
	if at != wholeExport {
		message = r.subject(at) + ": " + message
	}
	r.Findings = append(r.Findings, Finding{Rule: id, Severity: severity, At: at, Field: r.field(at), Message: message})
	return &r.Findings[len(r.Findings)-1]
}
