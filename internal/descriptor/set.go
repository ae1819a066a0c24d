package descriptor

import (
	"fmt"
	"math"
	"slices"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/series"
)

// listedGeneration is the Generation of every descriptor in a Set.
const listedGeneration = math.MaxUint32

// Set holds the descriptors that the user listed, which exist in every project. It
// never changes, so it is safe for concurrent use.
type Set struct {
	byType map[string]*Descriptor
	usage  Usage
}

// NewSet indexes the descriptors. A type may be listed twice, if its kind and value
// type agree.
//
// NewSet copies the fields that the rules read, and not the messages, which would cost
// ten times as much. Only [Store.Message], [Store.Messages] and [Store.Describe] read the
// messages again, so a user of those must pass messages that nobody will change.
func NewSet(all []*metric.MetricDescriptor) (*Set, error) {
	words := 0
	for _, md := range all {
		words += len(md.GetLabels()) + len(md.GetMonitoredResourceTypes())
	}
	// All the descriptors share these two allocations.
	descriptors, free := make([]Descriptor, len(all)), make([]string, words)

	set := &Set{byType: make(map[string]*Descriptor, len(all))}
	for i, md := range all {
		if md.GetType() == "" {
			return nil, fmt.Errorf("descriptor %d has no type", i)
		}
		keys := appendKeys(free[:0], md)
		resources := free[len(keys):][:len(md.MonitoredResourceTypes)]
		copy(resources, md.MonitoredResourceTypes)
		free = free[len(keys)+len(resources):]

		d := &descriptors[i]
		*d = Descriptor{
			Shape:         Shape{Kind: md.MetricKind, ValueType: md.ValueType, Labels: sortedSet(keys)},
			ResourceTypes: slices.Clip(resources), Declared: true, Generation: listedGeneration, message: md,
		}
		if err := set.add(md.Type, d); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (s *Set) add(metricType string, d *Descriptor) error {
	switch old := s.byType[metricType]; {
	case old == nil:
		s.usage.add(metricType, 1)
	case old.Kind != d.Kind || old.ValueType != d.ValueType:
		return fmt.Errorf("metric %s is declared as %s %s and as %s %s", series.Quote(metricType), old.Kind, old.ValueType, d.Kind, d.ValueType)
	case len(old.ResourceTypes) == 0 || len(d.ResourceTypes) == 0:
		d.Labels, d.ResourceTypes = union(old.Labels, d.Labels), nil
	default:
		d.Labels, d.ResourceTypes = union(old.Labels, d.Labels), union(old.ResourceTypes, d.ResourceTypes)
	}
	s.byType[metricType] = d
	return nil
}

// Get returns the descriptor of a metric type, or nil.
func (s *Set) Get(metricType string) *Descriptor { return s.byType[metricType] }
