// Package descriptor holds what is known of each metric: its kind, value type, label
// keys and resource types. A [Set] has the metrics that the user listed. A [Store]
// adds those that are declared or written later, by project.
//
// The package only keeps records. Package check decides what breaks a rule.
package descriptor

import (
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"
)

// The kind and the value type of a metric for which they are not known.
const (
	UnsetKind      = metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED
	UnsetValueType = metric.MetricDescriptor_VALUE_TYPE_UNSPECIFIED
)

// Name identifies a metric.
type Name struct{ Project, Type string }

// Shape is the part of a descriptor that a written point reveals.
type Shape struct {
	Kind      metric.MetricDescriptor_MetricKind
	ValueType metric.MetricDescriptor_ValueType
	// Labels are the label keys, sorted.
	Labels []string
}

// Descriptor is what is known of one metric. It never changes once it is stored, so a
// caller may keep a pointer to it.
type Descriptor struct {
	Shape
	// ResourceTypes are the only resource types that the metric may be written to. If
	// it is empty, any type will do.
	ResourceTypes []string
	// Declared is set if someone listed the labels. Otherwise they come from writes.
	Declared bool
	// Generation tells a metric from a deleted one of the same type.
	Generation uint32

	// message has the fields that no rule reads. It may be nil.
	message *metric.MetricDescriptor
	// size is what message counts against MaxBytes.
	size int
	// learnedAt is when a write last changed the descriptor, in microseconds.
	learnedAt int64
}

// Unit returns the unit, if one was declared.
func (d *Descriptor) Unit() string { return d.message.GetUnit() }

// AllowsResource reports whether the metric may be written to a resource type.
func (d *Descriptor) AllowsResource(resourceType string) bool {
	return len(d.ResourceTypes) == 0 || slices.Contains(d.ResourceTypes, resourceType)
}

// MissingLabels returns those of the sorted keys that the descriptor does not have.
func (s *Shape) MissingLabels(keys []string) (missing []string) {
	if slices.Equal(keys, s.Labels) {
		return nil
	}
	for _, key := range keys {
		if _, found := slices.BinarySearch(s.Labels, key); !found {
			missing = append(missing, key)
		}
	}
	return missing
}

// ShapeOf returns the shape that md declares.
func ShapeOf(md *metric.MetricDescriptor) Shape {
	return Shape{Kind: md.MetricKind, ValueType: md.ValueType, Labels: sortedSet(appendKeys(nil, md))}
}

func fromMessage(md *metric.MetricDescriptor) Descriptor {
	return Descriptor{Shape: ShapeOf(md), ResourceTypes: md.MonitoredResourceTypes, Declared: true, message: md}
}

// toMessage returns the descriptor as the service would, in a new message.
func (d *Descriptor) toMessage(name Name) *metric.MetricDescriptor {
	md := &metric.MetricDescriptor{Type: name.Type}
	proto.Merge(md, d.message)
	md.Name = "projects/" + name.Project + "/metricDescriptors/" + name.Type
	md.MetricKind, md.ValueType = d.Kind, d.ValueType
	listed := ShapeOf(md)
	for _, key := range listed.MissingLabels(d.Labels) {
		md.Labels = append(md.Labels, &label.LabelDescriptor{Key: key})
	}
	return md
}

func appendKeys(keys []string, md *metric.MetricDescriptor) []string {
	for _, l := range md.Labels {
		keys = append(keys, l.GetKey())
	}
	return keys
}

// sortedSet sorts keys in place and removes repeats.
func sortedSet(keys []string) []string {
	slices.Sort(keys)
	return slices.Clip(slices.Compact(keys))
}

// union returns a new sorted set. It copies the strings of more, which may be slices
// of a much larger buffer.
func union(keys, more []string) []string {
	all := append(make([]string, 0, len(keys)+len(more)), keys...)
	for _, key := range more {
		all = append(all, strings.Clone(key))
	}
	return sortedSet(all)
}
