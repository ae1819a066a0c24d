package record

import (
	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
)

// A Change is what the descriptor calls between two writes did to one metric: they
// deleted it, declared it, or both in that order. It holds only what the rules read.
type Change struct {
	Project string `json:"project"`
	Type    string `json:"type"`
	Deleted bool   `json:"deleted,omitempty"`

	MetricKind    string   `json:"metricKind,omitempty"`
	ValueType     string   `json:"valueType,omitempty"`
	Labels        []string `json:"labels,omitempty"`
	ResourceTypes []string `json:"resourceTypes,omitempty"`
}

// Declare notes that the metric now has the given descriptor.
func (c *Change) Declare(md *metric.MetricDescriptor) {
	c.MetricKind, c.ValueType, c.Labels = md.GetMetricKind().String(), md.GetValueType().String(), nil
	c.ResourceTypes = md.GetMonitoredResourceTypes()
	for _, l := range md.GetLabels() {
		c.Labels = append(c.Labels, l.GetKey())
	}
}

// Declared returns the descriptor that was declared, or nil.
func (c *Change) Declared() *metric.MetricDescriptor {
	if c.MetricKind == "" {
		return nil
	}
	md := &metric.MetricDescriptor{
		Type:       c.Type,
		MetricKind: metric.MetricDescriptor_MetricKind(metric.MetricDescriptor_MetricKind_value[c.MetricKind]),
		ValueType:  metric.MetricDescriptor_ValueType(metric.MetricDescriptor_ValueType_value[c.ValueType]),

		MonitoredResourceTypes: c.ResourceTypes,
	}
	for _, key := range c.Labels {
		md.Labels = append(md.Labels, &label.LabelDescriptor{Key: key})
	}
	return md
}
