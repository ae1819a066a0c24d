package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/rule"
)

// Declare creates a descriptor, or adds labels to the one that exists, as
// CreateMetricDescriptor does. It changes nothing if a finding is an error.
func (h *History) Declare(project string, md *metric.MetricDescriptor) []Finding {
	var s Scanner
	s.Reset(h.checker, Target{Unnamed: true})
	if md == nil {
		s.missing("metricDescriptor", "The request must contain a descriptor.")
		return s.Take()
	}
	next := declaredBy(md)
	next.learned = s.now
	s.sample = Sample{Metric: md.Type, Domain: rule.DomainOf(md.Type), Labels: next.labels, Kind: md.MetricKind, ValueType: md.ValueType, End: s.now}
	s.checkMetricType()
	s.checkLabelKeys()
	s.checkKind(md.MetricKind)
	s.checkValueType()
	if md.MetricKind == unsetKind {
		s.missing("metricDescriptor.metricKind", "The descriptor must have a metric kind.")
	}
	if md.ValueType == unsetValueType {
		s.missing("metricDescriptor.valueType", "The descriptor must have a value type.")
	}
	if s.errors > 0 {
		return s.Take()
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if old := h.descriptor(project, md.Type, s.now); old == nil {
		h.checkCreation(&s.reporter, project, &s.sample, s.now)
	} else {
		s.checkRedeclaration(old)
		next.labels, next.generation = union(old.labels, next.labels), old.generation
	}
	if s.errors == 0 && !h.keep(metricName{project, md.Type}, next, proto.CloneOf(md), s.now) {
		full := fmt.Sprintf("tsgate holds at most %d descriptors and %d MiB of them", maxDescriptors, maxDeclaredBytes>>20)
		s.refuse(rule.DescriptorQuota, "metric_descriptor", full, "Your metric descriptor quota has been exhausted: "+full+".")
	}
	return s.Take()
}

// Assume notes a declaration that the service is known to have taken, at a time that is
// not known. So it is not judged, and does not count toward the rate of new descriptors.
func (h *History) Assume(project string, md *metric.MetricDescriptor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := declaredBy(md)
	if old := h.descriptor(project, md.Type, 0); old != nil {
		next.generation = old.generation
	}
	before := h.usageOf(project)
	h.keep(metricName{project, md.Type}, next, md, before.since)
	if after, charged := h.projects[project]; charged {
		after.created = before.created
		h.projects[project] = after
	}
}

// keep stores d with md as its text, and reports whether there was room.
func (h *History) keep(name metricName, d descriptor, md *metric.MetricDescriptor, now int64) bool {
	d.text, d.size = md, proto.Size(md)
	total := h.declaredBytes + d.size
	old, found := h.descriptors[name]
	if old != nil {
		total -= old.size
	}
	if !found && len(h.descriptors) >= maxDescriptors || total > maxDeclaredBytes {
		return false
	}
	h.declaredBytes = total
	h.replace(name, d, now)
	return true
}

// Describe fills in a descriptor's unit and description where they are empty, as a
// written series does, if there is room.
func (h *History) Describe(project, metricType, unit, description string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.descriptor(project, metricType, 0)
	if d == nil {
		return
	}
	unit, description = cmp.Or(d.text.GetUnit(), unit), cmp.Or(d.text.GetDescription(), description)
	if unit == d.text.GetUnit() && description == d.text.GetDescription() {
		return
	}
	md := &metric.MetricDescriptor{}
	proto.Merge(md, d.text)
	md.Unit, md.Description = unit, description
	h.keep(metricName{project, metricType}, *d, md, d.learned)
}

func (s *Scanner) checkRedeclaration(old *descriptor) {
	sample := &s.sample
	id := rule.ValueTypeMismatch
	if cmp.Or(old.kind, sample.Kind) != sample.Kind {
		id = rule.MetricKindMismatch
	} else if cmp.Or(old.valueType, sample.ValueType) == sample.ValueType {
		s.checkGatheredLabels(sample, old, old.lacks(sample.Labels))
		return
	}
	s.refuse(id, "metric_descriptor",
		fmt.Sprintf("%s is declared as %s %s, but exists as %s %s", sample.Metric, sample.Kind, sample.ValueType, old.kind, old.valueType),
		"Errors during metric descriptor creation: {(metric: "+sample.Metric+", error: The metric already exists.)}.").Code = codes.AlreadyExists
}

// Descriptor returns a copy of a metric's descriptor, or nil.
func (h *History) Descriptor(project, metricType string) *metric.MetricDescriptor {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.export(project, metricType)
}

// Descriptors returns copies of a project's descriptors, ordered by type.
func (h *History) Descriptors(project string) []*metric.MetricDescriptor {
	h.mu.Lock()
	defer h.mu.Unlock()
	types := slices.Collect(maps.Keys(h.checker.declared))
	for name := range h.descriptors {
		if name.project == project {
			types = append(types, name.metricType)
		}
	}
	slices.Sort(types)
	var all []*metric.MetricDescriptor
	for _, metricType := range slices.Compact(types) {
		if md := h.export(project, metricType); md != nil {
			all = append(all, md)
		}
	}
	return all
}

func (h *History) export(project, metricType string) *metric.MetricDescriptor {
	d := h.descriptor(project, metricType, 0)
	if d == nil {
		return nil
	}
	md := &metric.MetricDescriptor{Type: metricType}
	proto.Merge(md, d.text)
	md.Name = "projects/" + project + "/metricDescriptors/" + metricType
	md.MetricKind, md.ValueType = d.kind, d.valueType
	for _, key := range (&descriptor{labels: keysOf(md)}).lacks(d.labels) {
		md.Labels = append(md.Labels, &label.LabelDescriptor{Key: key})
	}
	return md
}

// Delete removes a descriptor, and reports whether there was one. The metric's
// series start afresh.
func (h *History) Delete(project, metricType string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	name := metricName{project, metricType}
	if !h.exists(name) {
		return false
	}
	h.declaredBytes -= h.descriptor(project, metricType, 0).size
	restore(h.descriptors, name, nil, h.checker.declared[metricType] != nil)
	if domain := rule.DomainOf(metricType); domain.UserDefined() {
		u := h.usageOf(project)
		*u.of(domain)--
		h.projects[project] = u
	}
	return true
}
