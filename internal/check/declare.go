package check

import (
	"fmt"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/rule"
)

// Declare creates a descriptor, or adds labels to the one that exists, as
// CreateMetricDescriptor does. It changes nothing if a finding is an error.
func (h *History) Declare(project string, md *metric.MetricDescriptor) []Finding {
	s := h.checker.scanDeclaration(md)
	if s.errors > 0 || md == nil {
		return s.takeForDeclaration()
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	h.advance(s.now)
	if old := h.descriptor(project, md.Type); old == nil {
		h.checkCreation(&s.reporter, project, &s.sample)
	} else {
		s.checkRedeclaration(old)
	}
	if s.errors == 0 && !h.descriptors.Declare(project, md, h.clock) {
		full := fmt.Sprintf("tsgate holds at most %d descriptors and %d MiB of them", descriptor.MaxDescriptors, descriptor.MaxBytes>>20)
		s.refuse(rule.DescriptorQuota, "metric_descriptor", full, "Your metric descriptor quota has been exhausted: "+full+".")
	}
	return s.takeForDeclaration()
}

// Assume records a declaration that the service took at an unknown time. It is not
// checked, and does not count toward the rate of new descriptors.
func (h *History) Assume(project string, md *metric.MetricDescriptor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.descriptors.Assume(project, md)
}

// Describe sets a descriptor's unit and description where they are empty, as a written
// series does, if there is room.
func (h *History) Describe(project, metricType, unit, description string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.descriptors.Describe(descriptor.Name{Project: project, Type: metricType}, unit, description)
}

// Descriptor returns a copy of a metric's descriptor, or nil.
func (h *History) Descriptor(project, metricType string) *metric.MetricDescriptor {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.descriptors.Message(descriptor.Name{Project: project, Type: metricType})
}

// Descriptors returns copies of a project's descriptors, ordered by type.
func (h *History) Descriptors(project string) []*metric.MetricDescriptor {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.descriptors.Messages(project)
}

// Delete removes a descriptor, and reports whether there was one. The metric's
// series start afresh.
func (h *History) Delete(project, metricType string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.descriptors.Delete(descriptor.Name{Project: project, Type: metricType})
}
